// Refinement of a wide fit from the given rows, in compensated arithmetic, where steps in f64 cannot meet the contract.
//
// A step has two parts. Within the space of the rows, it is Newton's step from the exact gradient g. The fit must have
// no part outside that space, and the copy of the rows shows the space only to its own rounding. So w is compared with
// X^T a, summed exactly from the given rows, and what the difference has outside the space is taken away.
#pragma once

#include "solve/dual_rows.hpp"

namespace linreg {

struct DualRefinement {
  Passes& passes;
  bool intercept;
  const ColumnSizes& sizes;  ///< Of [X Y].
  const DualEquations& equations;
  const DenseMatrix& u;  ///< The Cholesky factor of B B^T.
  const Indices& rows;   ///< Those of X that have weight.
  /// From combinations of the rows of B to those of `rows`. It is empty if B lacks some of their space. There must
  /// then be a penalty, and g over that takes the place of w - X^T a.
  std::function<Matrix(const Matrix&)> on_rows;

  /// Refines the fits at these `places`, which are of those `targets`. Returns whether all met the contract. One that
  /// did not stays as it was.
  bool refine(DualFits& fits, const Indices& places, const Indices& targets) const;
};

}  // namespace linreg
