#include "solve/least_squares.hpp"

#include "data/checks.hpp"
#include "data/factor_passes.hpp"
#include "solve/closed_form.hpp"
#include "solve/iteration.hpp"
#include "solve/method.hpp"
#include "solve/rough_fit.hpp"
#include "solve/row_space.hpp"
#include "solve/wide_fit.hpp"

namespace linreg {
namespace {

/// An iteration gets the first of these numbers of steps where a factor can take over, and else the second.
constexpr Index kStepsBeforeFactor = 3000;
constexpr Index kStepsWithoutFactor = 30000;

}  // namespace

Result solve_least_squares(Passes& passes, const Options& options) {
  if (prefers_iteration(passes.rows(), options)) {
    const bool can_factor = fits_memory(2 * workspace_of_fit(passes.rows()));
    try {
      return solve_by_iteration(passes, options, can_factor ? kStepsBeforeFactor : kStepsWithoutFactor);
    } catch (const Error& error) {
      if (!can_factor || error.code() != ErrorCode::not_converged) throw;
    }
  } else if (const Index steps = steps_worth_a_factor(passes.rows(), options); steps > 0) {
    if (std::optional<Result> result = try_ridge_by_iteration(passes, options, steps)) return std::move(*result);
  }
  if (is_wide(passes.rows())) {
    if (std::optional<Result> result = fit_wide(passes, options, std::vector(passes.rows().y.cols, options.ridge)))
      return std::move(*result);
  }
  if (std::optional<Result> result = fit_from_rough_gram(passes, options)) return std::move(*result);
  ClosedForm form(passes, options, ClosedForm::Use::model);
  form.tolerance = options.tolerance;
  return form.result();
}

Result solve_stream(FactorPasses& passes, const Options& options) {
  if (const std::optional<RowSpace> space = RowSpace::of_stream(passes, passes.factor(), options)) {
    if (auto result = space->solve(std::vector(passes.rows().y.cols, options.ridge))) return std::move(*result);
  }
  return ClosedForm(passes, options).result();
}

}  // namespace linreg
