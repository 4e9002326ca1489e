// The Gram matrix of a sparse X. Each row adds its outer product to a packed triangle, so the pass is bound by the
// cache misses of those additions.
#include <utility>

#include "cpu/passes.hpp"
#include "cpu/prefetch.hpp"
#include "cpu/sparse_frames.hpp"
#include "cpu/sparse_passes.hpp"

namespace linreg::cpu {
namespace {

/// Running sums must be short, and which cells of the triangle get many terms is not known. So one row in 128 carries
/// the cells that it touches into their compensated totals, which gives every cell runs of 128 terms on average.
/// Fibonacci hashing (Knuth, volume 3, section 6.4) spreads those rows evenly over any periodic pattern in X.
bool carries(Index row) {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return static_cast<std::uint64_t>(row) * kGoldenRatio >> 57 == 0;
}

/// Calls `f(cell, product)` for the lower triangle of a sorted row's outer product. The products of the last `trailing`
/// entries with each other are not wanted.
template <class F>
void for_each_product(std::span<const Entry> z, Index trailing, F f) {
  const Index leading = std::ssize(z) - trailing;
  for (Index a = 0; a < std::ssize(z); ++a) {
    const auto [column, own] = z[a];
    const Index start = row_start(column);
    for (const Entry& other : z.first(std::min(a, leading))) f(start + other.column, own * other.value);
    f(start + column, own * own);
  }
}

Sums sum_triangle(const SparseLines& x, const Rows& rows, const Frame& frame, Index leading) {
  const Index trailing = std::min(rows.y.cols, rows.columns() - leading);
  const Index cells = row_start(rows.columns());
  return sum_rows(x, cells, steps_of_pairs(x, rows), [&](Range share, DoubleDouble* totals) {
    const std::shared_ptr<double[]> storage = allocate(cells);
    double* const running = storage.get();
    std::fill_n(running, cells, 0);
    const auto carry = [=](Index cell, double product) {
      add(totals[cell], {std::exchange(running[cell], 0) + product});
    };
    for_each_framed_row(x, share, rows, frame, [=](Index row, double s, std::span<Entry> z) {
      weigh_and_sort(s, z);
      if (carries(row)) return for_each_product(z, trailing, carry);
      for_each_product(z, trailing, [=](Index cell, double product) { running[cell] += product; });
    });
    for (Index cell = 0; cell < cells; ++cell) carry(cell, 0);
  });
}

/// Each column's sum, and then its sum of squares.
Sums sum_columns(const SparseLines& x, const Rows& rows, const Frame& frame) {
  return sum_rows(x, 2 * rows.columns(), steps_of(x, rows), [&](Range share, DoubleDouble* both) {
    for_each_framed_row(x, share, rows, frame, [both](Index /*row*/, double s, std::span<Entry> z) {
      for (const Entry& entry : z) prefetch(address_of(both + 2 * entry.column));
      for (const auto [column, value] : z) {
        const double weighted = (s < 0 ? kUnknown : s) * value;
        add(both[2 * column], {weighted});
        add(both[2 * column + 1], {weighted * value});
      }
    });
  });
}

}  // namespace

void gram(const SparseLines& x, const Rows& rows, const Frame& frame, const MatrixRef& answer) {
  const Index m = rows.columns();
  const Index leading = answer.cols - 1;
  if (leading == 1) {
    const Sums sums = sum_columns(x, rows, frame);
    for (Index i = 0; i < 2 * m; ++i) answer(i / 2, i % 2) = rounded(sums.data()[i]);
    return;
  }
  const Sums sums = sum_triangle(x, rows, frame, leading);
  for (Index i = 0; i < m; ++i) {
    const DoubleDouble* const row = sums.data() + row_start(i);
    for (Index j = 0; j < std::min(leading, i + 1); ++j) answer(i, j) = rounded(row[j]);
    answer(i, leading) = rounded(row[i]);
  }
}

}  // namespace linreg::cpu
