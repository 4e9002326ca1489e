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

/// The multiply-adds that a target takes for each value: in a gradient pass, with its overheads; and compensated.
inline constexpr double kPlainWork = 3;
inline constexpr double kCompensatedWork = 22;

/// Adds the slopes of the penalty to those of the fits, and gives them side by side.
Matrix with_penalty(const MinimumNormMap& penalty, std::span<Regression* const> fits, std::span<Slope> slopes);

/// What the rounding of a gradient in plain f64 leaves in any term of a fit whose residuals have these `squares`.
double error_of_plain_gradient(const Passes& passes, const Moments& moments, const TriangularFactor& solver,
                               const Regression& fit, double squares);

/// A step from a gradient in plain f64, for the jobs that it will bring within the `allowed` share of their largest
/// term, if they are enough to repay it. Those leave `jobs`, which must all have one solver.
void refine_plainly(Passes& passes, const Moments& moments, std::vector<Refinement>& jobs,
                    const MinimumNormMap& penalty, double allowed);

}  // namespace linreg
