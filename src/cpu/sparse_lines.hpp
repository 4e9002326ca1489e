// The ways in which the host walks over a sparse X.
#pragma once

#include <functional>

#include "backend/sparse_matrix.hpp"
#include "base/parallel.hpp"

namespace linreg::cpu {

struct Entry {
  Index column;
  double value;
};

/// Leaves the halves to overlap, so that a sum's next term waits for one addition only.
inline void add(DoubleDouble& total, DoubleDouble value) {
  const DoubleDouble sum = two_sum(total.high, value.high);
  total = {sum.high, total.low + (sum.low + value.low)};
}

/// Calls `f` with pointers to the values and the indices, in their own types.
template <class F>
void with_arrays(const Lines& x, F f) {
  const auto with_values = [&](const auto* values) {
    x.index_size == sizeof(Index) ? f(values, static_cast<const Index*>(x.indices))
                                  : f(values, static_cast<const std::int32_t*>(x.indices));
  };
  x.type == ElementType::f32 ? with_values(static_cast<const float*>(x.values))
                             : with_values(static_cast<const double*>(x.values));
}

/// The run of entries that each column of CSC has in a block of rows. The columns must be sorted, unless the first
/// block has all rows.
class ColumnRuns {
 public:
  ColumnRuns(const Lines& x, Index first_row);

  /// Moves on to the block that ends before this row.
  void advance(Index end_row);

  std::vector<Index> from, to;

 private:
  const Lines& x_;
};

/// The first entry of a sorted line whose index is at least `index`, or else the line's end.
Index lower_bound(const Lines& x, Index line, Index index);

/// The lines of a sparse X whose structure has been checked, and the threads that share them.
class SparseLines {
 public:
  using Visit = std::function<void(Index row, std::span<const Entry> entries)>;

  /// Throws Error for a bad offset or index.
  SparseLines(const MatrixView& x, int threads);

  [[nodiscard]] const MatrixView& view() const { return view_; }
  [[nodiscard]] Index entries() const { return entries_; }
  [[nodiscard]] int threads() const { return threads_; }
  /// Whether the indices of each line ascend strictly.
  [[nodiscard]] bool is_sorted() const { return is_sorted_; }

  /// Turns to a CSR copy if X is CSC that is not sorted, whose rows cannot be had a block at a time.
  void prepare_rows();
  /// Likewise for any CSC, so that rows can be had in any order.
  void prepare_csr();
  /// As `prepare_rows`, and also for repeated indices in f32, whose values must be added up before they are multiplied,
  /// to be rounded as in a dense copy.
  void prepare_products();
  /// A row's entries are in no order, and have no repeated index. Those of CSC are transposed a block at a time.
  void for_each_row(Range range, const Visit& visit) const;

  /// So many rows have about `each` entries for each column, and so repay a sweep over the columns.
  [[nodiscard]] Index rows_with(Index each) const;

  /// `work(share)` for consecutive shares of the rows. A pass takes about so many `steps`, and each thread has `own`
  /// values to clear and to add up.
  template <class F>
  [[nodiscard]] auto map_shares(Range all, double steps, double own, F work) const {
    constexpr double kStepsPerThread = 32768;
    const double useful = std::min(steps / std::max(kStepsPerThread, own), static_cast<double>(all.count));
    const int parts = static_cast<int>(std::clamp(useful, 1.0, static_cast<double>(threads_)));
    const auto start = [&](Index part) { return all.count / parts * part + std::min(part, all.count % parts); };
    std::vector<decltype(work(all))> results(parts);
    for_each_part(parts, [&](int part) {
      results[part] = work(Range{all.first + start(part), start(part + 1) - start(part)});
    });
    return results;
  }
  /// The same for all rows, in a pass of a step for each entry and each row.
  template <class F>
  [[nodiscard]] auto map_shares(double own, F work) const {
    return map_shares({0, view_.rows}, static_cast<double>(entries_ + view_.rows), own, work);
  }

  /// A CSR copy of the chosen rows of CSR.
  [[nodiscard]] RowsCopy gather(std::span<const Index> chosen) const;

 private:
  /// Wraps `visit`, so that it gets each repeated index once, with the sum of its values.
  [[nodiscard]] Visit merging(const Visit& visit) const;
  /// A CSR copy of `count` rows, which `walk` visits in order.
  [[nodiscard]] RowsCopy copy(Index count, const std::function<void(const Visit&)>& walk) const;
  [[nodiscard]] bool has_repeats() const;
  void turn_to_copy();

  MatrixView view_;
  int threads_;
  Index entries_ = 0;
  bool is_sorted_ = true;
  bool may_repeat_ = false;
  std::shared_ptr<void> storage_;
};

}  // namespace linreg::cpu
