// The parts of the rank rule that need no factorisation. Every kind of fit uses them to see that its rank is in no
// doubt, and leaves any other case to solve/rank.hpp. Shared by host and device.
#pragma once

#include "base/views.hpp"

namespace linreg {

/// The relative error that the rank rule allows for in a value of X: a few roundings to its type.
constexpr double rounding_of(const MatrixView& x) {
  return 2 * (x.type == ElementType::f32 ? FLT_EPSILON : DBL_EPSILON);
}

/// The rule for one column, from its lengths about its centre and about zero.
LINREG_HOST_DEVICE inline bool is_constant(double norm, double size, double tolerance) {
  return norm <= tolerance * size;
}

/// Whether no change of this norm can lower the rank of a matrix: by Weyl's inequality, it must be under the least
/// singular value, which is 1 / `inverse_norm`. That estimate may be four times too low. NaN rules out nothing.
LINREG_HOST_DEVICE inline bool rules_out_dependence(double inverse_norm, double perturbation) {
  return 4 * inverse_norm * perturbation < 1;
}

}  // namespace linreg
