// What the compensated passes over a sparse X share: its rows in a frame, and each thread's sums over them.
#pragma once

#include "cpu/sparse_lines.hpp"

namespace linreg::cpu {

/// Calls `visit(row, s, z)` for the rows of a share that count, with the entries of their rows of Z in the frame.
void for_each_framed_row(const SparseLines& x, Range share, const Rows& rows, const Frame& frame,
                         const std::function<void(Index, double, std::span<Entry>)>& visit);

/// Sums that start at zero, on huge pages if they are many.
struct Sums {
  explicit Sums(Index size = 0);

  [[nodiscard]] DoubleDouble* data() const { return reinterpret_cast<DoubleDouble*>(storage.get()); }

  Index count;
  std::shared_ptr<double[]> storage;
};

/// Each thread calls `add_share(share, sums)` with sums of its own, for about so many `steps` in all.
Sums sum_rows(const SparseLines& x, Index count, double steps,
              const std::function<void(Range, DoubleDouble*)>& add_share);

/// Of a pass that takes each entry of Z once.
inline double steps_of(const SparseLines& x, const Rows& rows) {
  return static_cast<double>(x.entries() + rows.count() * (1 + rows.y.cols));
}

/// Of a pass that takes each pair of a row's entries.
inline double steps_of_pairs(const SparseLines& x, const Rows& rows) {
  return std::pow(steps_of(x, rows), 2) / static_cast<double>(2 * rows.count());
}

/// Where row i starts, in a lower triangle that is packed by rows.
constexpr Index row_start(Index i) { return i * (i + 1) / 2; }

/// Readies a row for its outer product: it takes the root of its weight, and is sorted by column. Most rows are sorted
/// already, and an insertion sort of any other takes fewer steps than that product.
inline void weigh_and_sort(double s, std::span<Entry> z) {
  const double root = std::sqrt(s);
  for (std::size_t next = 0; next < z.size(); ++next) {
    const Entry entry{z[next].column, root * z[next].value};
    std::size_t place = next;
    for (; place > 0 && z[place - 1].column > entry.column; --place) z[place] = z[place - 1];
    z[place] = entry;
  }
}

}  // namespace linreg::cpu
