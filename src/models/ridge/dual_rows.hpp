#pragma once

#include "data/passes.hpp"
#include "models/ridge/shifted_solver.hpp"
#include "solve/dual_equations.hpp"

namespace linreg {

/// A copy of the rows that have weight, centred and weighted as unified::CentreAndReflect says, and their Gram matrix.
struct DualRows {
  /// Gives nothing for values or weights that are bad, out of range, or too uneven for a Gram matrix of rows.
  static std::optional<DualRows> of(Passes& passes, bool intercept);

  /// B (B^T V), which keeps the digits that K has lost.
  [[nodiscard]] GramProduct gram_product() const;
  /// From a matrix with a row for each of B's, to one with a row for each that has weight.
  [[nodiscard]] DenseMatrix unreflected(const DenseMatrix& matrix) const;

  RowWeights weights;
  ColumnSizes sizes;  ///< Of the columns of [X Y].
  DenseMatrix b, y, gram;
};

/// As `set_reflector`.
Vector reflector_of(const Vector& roots);
/// Applies a reflection to the columns of a matrix.
void reflect(const Vector& reflector, const DenseMatrix& matrix);

}  // namespace linreg
