// The fit of an X that is too large for a factor: conjugate gradients on the normal equations (Hestenes and Stiefel,
// 1952), with a diagonal preconditioner and one fused pass for each step.
#pragma once

#include <linreg/fit.hpp>
#include <optional>

#include "data/passes.hpp"

namespace linreg {

/// As `kContractError`, for such a fit.
inline constexpr double kIterationError = 1e-10;

/// The solution of least norm, with no rank or condition. Throws Error if it has not converged after so many steps.
Result solve_by_iteration(Passes& passes, const Options& options, Index most_steps);

/// The coefficients that a factor would give, under the same contract, where the ridge outweighs the columns' rounding
/// and proves their error within so many steps. Otherwise nothing.
std::optional<Result> try_ridge_by_iteration(Passes& passes, const Options& options, Index most_steps);

}  // namespace linreg
