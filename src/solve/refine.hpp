#pragma once

#include "solve/minimum_norm.hpp"
#include "solve/triangular_factor.hpp"

namespace linreg {

/// Whether passes over these rows take mere microseconds, so that every digit is worth having.
bool is_small(const Rows& rows);

/// The most steps that a fit needs whose estimated error is this share of its largest term.
int steps_to_meet_contract(double error);

/// A regression to refine, and the solver for its columns.
struct Refinement {
  Regression* regression;
  const TriangularFactor* solver;
};

/// With `own_digits`, each coefficient gets the contract's digits of its own, with `every_digit` all that f64 has, and
/// with `double_double` all that the compensated gradient resolves.
enum class Goal { own_digits, every_digit, double_double };

/// Iterative refinement on the corrected semi-normal equations (Björck, 1987). It corrects the regressions from their
/// compensated gradients until they have converged. One pass serves a step of all of them. `penalty` adds its ridge to
/// each; it may be null.
void refine(Passes& passes, const Moments& moments, std::vector<Refinement> jobs, const MinimumNormMap* penalty,
            Goal goal);

}  // namespace linreg
