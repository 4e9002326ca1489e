#pragma once

#include "models/penalties/dual_newton.hpp"

namespace linreg::penalties {

/// Whether a sparse design has so many free coefficients in `v` that their factor costs more than sweeps would.
bool suits_coordinate_descent(const Design& design, const Terms& terms, const Vector& v);

/// Cyclic coordinate descent on the columns in use (Friedman, Hastie and Tibshirani, 2010), down to the rounding of the
/// slopes. It gives nothing if that would cost more than a factor, or if the free columns are not well conditioned.
/// All terms must rest at zero. It adds its sweeps to `steps`.
std::optional<Solution> solve_by_coordinates(const Design& design, Index target, const Terms& terms, Vector start,
                                             Index& steps);

}  // namespace linreg::penalties
