#pragma once

#include "core/reduction.hpp"
#include "core/triangle.hpp"

namespace linreg {

/// An estimated error under this share of the largest term meets the contract's 1e-11, with room for a low estimate.
inline constexpr double kSafeError = 2e-13;

/// Whether passes over these rows take mere microseconds, so that every digit is worth having.
bool is_small(const Rows& rows);

/// A regression to refine, and the solver for its columns.
struct Refinement {
  Regression* regression;
  const Triangle* solver;
};

/// Corrects the regressions from their compensated gradients until they have converged. One pass serves a step of
/// all of them. `penalty` adds its ridge to each; it may be null.
void refine(Passes& passes, const Moments& moments, std::vector<Refinement> jobs, const Reduction* penalty);

}  // namespace linreg
