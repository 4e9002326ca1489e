// Elementwise unified kernels that prepare a Gram pass, and that turn its answer, `sums`, into centred moments.
#pragma once

#include "backend/rank_rule.hpp"
#include "backend/unified/elementwise.hpp"

namespace linreg::unified {

/// The median of this many rows is typically within a sixth of a standard deviation of the true one.
inline constexpr int kMedianRows = 63;

/// The shift for each column of Z: its median in a `sample` of [s X Y], among the rows that carry weight. A median is
/// one of the column's own values, so a constant column becomes exactly zero. A column with a bad value is not shifted.
struct Medians {
  MatrixRef sample, out;

  /// A row that is this much lighter than the heaviest hardly moves the weighted mean, so it has no say.
  static constexpr double kLightestShare = 1e-3;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }

  LINREG_HOST_DEVICE void operator()(Index column, Index /*j*/) const {
    out[column] = 0;
    if (column == 0) return;
    double heaviest = 0;
    for (Index i = 0; i < sample.rows; ++i) heaviest = sample(i, 0) > heaviest ? sample(i, 0) : heaviest;
    double values[kMedianRows];
    int count = 0;
    for (Index i = 0; i < sample.rows; ++i) {
      if (!(::fabs(sample(i, column)) <= DBL_MAX)) return;
      if (sample(i, 0) > kLightestShare * heaviest) values[count++] = sample(i, column);
    }
    if (count > 0) out[column] = select(values, count, count / 2);
  }

  /// Hoare's FIND (1961), since std::nth_element does not run on a GPU.
  LINREG_HOST_DEVICE static double select(double* values, int count, int rank) {
    for (int left = 0, right = count - 1; left < right;) {
      const double pivot = values[rank];
      int i = left;
      int j = right;
      while (i <= j) {
        while (values[i] < pivot) ++i;
        while (pivot < values[j]) --j;
        if (i > j) break;
        const double held = values[i];
        values[i++] = values[j];
        values[j--] = held;
      }
      if (j < rank) left = i;
      if (rank < i) right = j;
    }
    return values[rank];
  }
};

/// The members of ColumnDigits, for each column of [X Y].
struct Digits {
  MatrixRef sample;
  double rows_for_each;
  MatrixRef out;

  [[nodiscard]] constexpr MatrixRef domain() const { return out.col(0); }
  LINREG_HOST_DEVICE void operator()(Index column, Index /*j*/) const {
    const ColumnDigits found = ColumnDigits::of(sample, 1 + column, rows_for_each);
    out(column, 0) = found.bits;
    out(column, 1) = found.largest_whole;
    out(column, 2) = found.exponents;
    out(column, 3) = found.count;
    out(column, 4) = found.long_count;
  }
};

/// For each column of Z, three values: its shift, its centre less that shift, and its length about that centre. The
/// centre is the mean with an intercept, and zero without. Column 0 has the sum of the weights as its last value.
struct ColumnMoments {
  MatrixRef sums, shift;
  bool intercept;
  MatrixRef out;

  [[nodiscard]] constexpr MatrixRef domain() const { return out.col(0); }
  LINREG_HOST_DEVICE void operator()(Index column, Index /*j*/) const {
    const double offset = intercept ? sums(column, 0) / sums(0, 0) : 0;
    const double squares = sums(column, sums.cols - 1) - offset * sums(column, 0);
    out(column, 0) = shift.data ? shift[column] : 0;
    out(column, 1) = offset;
    out(column, 2) = column == 0 ? sums(0, 0) : squares < 0 ? 0 : ::sqrt(squares);
  }
};

/// The selected entries of the centred Gram matrix of [X Y], whose columns are here numbered from 0, times their
/// factors. The columns are counted from `first_col`.
struct CentredGram {
  MatrixRef sums;
  MatrixRef offsets;  ///< As ColumnMoments gives them.
  MatrixRef out;
  Selection rows{}, cols{};
  Index first_col = 0;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  constexpr void operator()(Index i, Index j) const {
    const Index row = 1 + rows.index(i);
    const Index col = 1 + first_col + cols.index(j);
    const Index low = row < col ? row : col;
    const Index high = row < col ? col : row;
    out(i, j) = (sums(high, low) - offsets[low] * sums(high, 0)) * (rows.factor(i) * cols.factor(j));
  }
};

}  // namespace linreg::unified
