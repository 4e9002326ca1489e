// The rows B of wide data, from which its fits and its ridge search start.
#pragma once

#include "data/passes.hpp"
#include "solve/dual_equations.hpp"

namespace linreg {

struct RowFactor;

/// A copy of the rows that have weight, centred and weighted as unified::CentreAndReflect says. With an intercept, the
/// reflection clears one row, which is left out.
struct DualRows {
  /// Gives nothing for values or weights that are bad, out of range, or too uneven for a Gram matrix of rows.
  static std::optional<DualRows> of(Passes& passes, bool intercept);
  /// For a stream with no more rows than columns, the rows of its factor stand for B. They cannot be `unreflected`.
  static std::optional<DualRows> of_stream(Passes& passes, const RowFactor& factor, bool intercept);

  /// From a matrix with a row for each of B's, to one with a row for each that has weight.
  [[nodiscard]] DenseMatrix unreflected(const DenseMatrix& matrix) const;
  /// From combinations of the rows of B to the same ones of the centred rows of X that have weight.
  [[nodiscard]] Matrix on_given_rows(Matrix combinations, Backend& host) const;
  [[nodiscard]] ColumnSizes x_sizes() const { return sizes(Eigen::seqN(0, b.cols)); }
  [[nodiscard]] ColumnSizes y_sizes() const { return sizes(Eigen::seqN(b.cols, y.cols)); }
  /// The same, with the targets' largest magnitudes as their `typical` sizes wherever the rows still show them.
  [[nodiscard]] ColumnSizes y_sizes_with_peaks() const;
  /// Whether the lengths of the columns show the rounding of each row, because no few rows make up most of them.
  [[nodiscard]] bool are_even(Passes& passes) const;

  RowWeights weights;
  ColumnSizes sizes;  ///< Of the columns of [X Y].
  DenseMatrix b, y;
  DenseMatrix given_y{};  ///< Neither centred nor weighted.
  DenseMatrix gram{};     ///< B B^T, once someone has needed it.
};

/// B B^T. Below f64, `scale` is a power of two that brings the values near 1.
DenseMatrix row_products(const DenseMatrix& b, Precision precision = Precision::f64, double scale = 1);

/// As `set_reflector`.
Vector reflector_of(const Vector& roots);
/// Applies a reflection to the columns of a matrix.
void reflect(const Vector& reflector, const DenseMatrix& matrix);

}  // namespace linreg
