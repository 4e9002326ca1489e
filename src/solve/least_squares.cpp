#include "solve/least_squares.hpp"

#include "solve/closed_form.hpp"
#include "solve/row_space.hpp"

namespace linreg {

Result solve_least_squares(Passes& passes, const Options& options) {
  if (const std::optional<RowSpace> space = RowSpace::of(passes, options)) {
    if (auto result = space->solve(std::vector(passes.rows().y.cols, options.ridge))) return std::move(*result);
  }
  return ClosedForm(passes, options).result();
}

}  // namespace linreg
