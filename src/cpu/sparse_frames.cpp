#include "cpu/sparse_frames.hpp"

#include "cpu/passes.hpp"

namespace linreg::cpu {

void for_each_framed_row(const SparseLines& x, Range share, const Rows& rows, const Frame& frame,
                         const std::function<void(Index, double, std::span<Entry>)>& visit) {
  const Index p = rows.predictors();
  // Each row starts with the predictors that have no zeros to skip: the ones, and those that are shifted.
  std::vector<Entry> filled{{0, 1}};
  std::vector<std::int32_t> places(p);  // Among those. A table of few bytes stays in the cache.
  for (Index j = 1; j < p; ++j) {
    if (frame.shift[j] == 0) continue;
    places[j] = static_cast<std::int32_t>(filled.size());
    filled.push_back({j, -frame.shift[j]});
  }
  const bool is_scaled = !std::all_of(&frame.scale[0], &frame.scale[p], [](double scale) { return scale == 1; });
  const bool is_shifted = filled.size() > 1;
  std::vector<Entry> z;
  x.for_each_row(share, [&](Index row, std::span<const Entry> entries) {
    const double s = rows.weighted() ? element(rows.weights, row, 0) : 1;
    if (rows.leaves_out(s) || (s == 0 && frame.checked)) return;
    z.resize(std::max(z.size(), filled.size() + entries.size() + rows.y.cols));
    Entry* next = z.data();
    for (const auto [column, value] : filled) *next++ = {column, value};
    for (const auto [column, value] : entries) {
      const Index j = 1 + column;
      const double scaled = is_scaled ? value * frame.scale[j] : value;
      if (is_shifted && places[j] != 0) {
        z[places[j]].value += scaled;
      } else {
        *next++ = {j, scaled};
      }
    }
    for (Index j = p; j < rows.columns(); ++j)
      *next++ = {j, element(rows.y, row, j - p) * frame.scale[j] - frame.shift[j]};
    visit(row, s * frame.weight_scale, std::span(z.data(), next));
  });
}

Sums::Sums(Index size) : count(size), storage(allocate(2 * size)) { std::fill_n(storage.get(), 2 * size, 0); }

Sums sum_rows(const SparseLines& x, Index count, double steps,
              const std::function<void(Range, DoubleDouble*)>& add_share) {
  const auto parts = x.map_shares({0, x.view().rows}, steps, 8 * static_cast<double>(count), [&](Range share) {
    Sums sums(count);
    add_share(share, sums.data());
    return sums;
  });
  const Index adders = std::ssize(parts);
  for_each_part(static_cast<int>(adders), [&](int adder) {
    for (Index part = 1; part < adders; ++part) {
      for (Index i = count * adder / adders; i < count * (adder + 1) / adders; ++i)
        parts[0].data()[i] += parts[part].data()[i];
    }
  });
  return parts[0];
}

}  // namespace linreg::cpu
