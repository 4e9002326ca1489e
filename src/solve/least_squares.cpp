#include "solve/least_squares.hpp"

#include "data/factor_passes.hpp"
#include "solve/closed_form.hpp"
#include "solve/row_space.hpp"

namespace linreg {

Result solve_least_squares(Passes& passes, const Options& options) {
  if (const std::optional<RowSpace> space = RowSpace::of_any_rank(passes, options)) {
    if (auto result = space->solve(std::vector(passes.rows().y.cols, options.ridge))) return std::move(*result);
  }
  return ClosedForm(passes, options).result();
}

Result solve_stream(FactorPasses& passes, const Options& options) {
  if (const std::optional<RowSpace> space = RowSpace::of_stream(passes, passes.factor(), options)) {
    if (auto result = space->solve(std::vector(passes.rows().y.cols, options.ridge))) return std::move(*result);
  }
  return ClosedForm(passes, options).result();
}

}  // namespace linreg
