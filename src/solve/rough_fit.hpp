// The ladder's cheapest rung, for wide rows: a Gram matrix in low precision, whose factor preconditions gradient passes
// in f64. It is mixed-precision iterative refinement (Higham and Pranesh, 2021).
#pragma once

#include <linreg/fit.hpp>

#include <optional>

#include "data/passes.hpp"

namespace linreg {

/// The fit of all targets. Nothing if the backend's rates promise no gain, or if the data is too hard for this rung, as
/// any bad or dependent data is. A sample of the rows usually tells that before any pass.
std::optional<Result> fit_from_rough_gram(Passes& passes, const Options& options);

}  // namespace linreg
