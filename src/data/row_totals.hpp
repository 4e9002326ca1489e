#pragma once

#include "backend/algebra.hpp"

namespace linreg {

/// What is known of some rows of [X Y] besides their factor R, in the caller's units.
struct RowTotals {
  WeightTotals totals{};
  DoubleDouble weight{};
  DoubleDoubles mean{};
  std::vector<ColumnDigits> digits{};  ///< For each column, from a few rows of each chunk.

  [[nodiscard]] Index columns() const { return std::ssize(mean); }
  [[nodiscard]] bool empty() const { return totals.rows == 0; }

  /// Moves the mean and the weight to those of both sets of rows. Writes the gap between the two means to `gap`, as the
  /// one row that R must gain besides the other rows' own (Chan, Golub and LeVeque, 1979).
  void pool_means(const DoubleDoubles& other_mean, DoubleDouble other_weight, Vector& gap);
  /// The same, with the rest of the totals.
  void pool(const RowTotals& other, Vector& gap);

  /// A bound on the length of any column about zero, from one on its length about the mean.
  [[nodiscard]] double size(double centred_length) const;
};

/// Sums and lengths stay this far inside the range of f64.
inline constexpr double kLargestTotal = 1e300;
inline constexpr double kSmallestTotal = 1e-300;

/// Throws Error unless rows of this weight and size can be held.
void check_totals(double weight, double size);

/// Householder QR loses the digits of light rows beside heavy ones, which Givens rotations keep. Up to this ratio of
/// their weights or sizes, it loses too few to matter.
inline constexpr double kMostImbalance = 1e4;

/// From the size of each column in two sets of rows.
bool are_balanced(const Vector& sizes, const Vector& other_sizes);

/// R of the Householder QR factorisation of these blocks, one above another. `sizes` are those of the columns.
DenseMatrix qr_of_stacked(Backend& backend, std::initializer_list<MatrixRef> blocks, const Vector& sizes);

}  // namespace linreg
