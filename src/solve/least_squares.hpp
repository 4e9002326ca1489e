#pragma once

#include <linreg/fit.hpp>

#include "data/passes.hpp"

namespace linreg {

/// The fit of all targets, through the Gram matrix of the columns or that of the rows, whichever is smaller.
Result solve_least_squares(Passes& passes, const Options& options);

class FactorPasses;

/// The same, for rows of which only a factor is left.
Result solve_stream(FactorPasses& passes, const Options& options);

}  // namespace linreg
