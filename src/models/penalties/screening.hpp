#pragma once

#include "models/penalties/dual_newton.hpp"
#include "models/penalties/path.hpp"

namespace linreg::penalties {

using Record = std::function<void(Index point, const Terms&, const Solution&)>;

/// The path of one target of a wide design, by batch screening (Qian and others, 2020). It solves several points on a
/// working set of columns, checks the optimality conditions of all of them on all columns in one pass, and keeps those
/// up to the first that fails. That pass also ranks the columns for the next working set. Returns the number of steps.
Index solve_screened(const Design& design, Index target, const Terms& terms, const std::vector<Strength>& wanted,
                     Vector start, const Workers& workers, const Record& take);

}  // namespace linreg::penalties
