// The fit of data with no more rows than columns, through the Gram matrix of its rows.
//
// A ridge that keeps the dual equations well conditioned gives the coefficients whatever the rank is, so they come
// first. The rows are then reduced only as far as the rank needs, or with a tolerance not at all.
#pragma once

#include <linreg/fit.hpp>

#include "data/passes.hpp"

namespace linreg {

/// With a penalty for each target, in place of the options' ridge. Nothing if the data is not wide, or needs
/// ClosedForm.
std::optional<Result> fit_wide(Passes& passes, const Options& options, std::span<const double> penalties);

}  // namespace linreg
