#pragma once

#include "solve/minimum_norm.hpp"
#include "solve/triangular_factor.hpp"

namespace linreg {

/// Whether passes over these rows take mere microseconds, so that every digit is worth having.
bool is_small(const Rows& rows);

/// A regression to refine, and the solver for its columns.
struct Refinement {
  Regression* regression;
  const TriangularFactor* solver;
};

/// Iterative refinement on the corrected semi-normal equations (Björck, 1987). It corrects the regressions from their
/// compensated gradients until they have converged. One pass serves a step of all of them. `penalty` adds its ridge to
/// each; it may be null.
void refine(Passes& passes, const Moments& moments, std::vector<Refinement> jobs, const MinimumNormMap* penalty);

}  // namespace linreg
