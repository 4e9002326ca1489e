// The errors of many fits, measured by a pass whose cost hardly grows with their number.
//
// The estimate that comes with a factor needs a wide margin, and so sends many accurate fits to refinement. A step of
// that is H^-1 g, for the fit's gradient g. Its product with a vector z is v . g, where v = H^-1 z serves all targets,
// and needs only the products of X v with the columns and the targets. Random z give the length of each fit's own step
// (Kenney and Laub, 1994), which no term's error exceeds.
#pragma once

#include "solve/refine.hpp"

namespace linreg {

/// Removes the jobs that are within the `allowed` share of their largest term already, if enough of them may be to
/// repay two passes. The jobs must all have one solver, and the `penalty` no links.
void measure_errors(Passes& passes, const Moments& moments, std::vector<Refinement>& jobs,
                    const MinimumNormMap& penalty, double allowed);

}  // namespace linreg
