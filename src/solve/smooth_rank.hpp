// The rank of wide data whose pivots fall quickly and smoothly. Those of a few random combinations of its rows, and of
// its columns, fall in the same way at a fraction of the cost (Halko, Martinsson and Tropp, 2011).
#pragma once

#include <linreg/fit.hpp>

#include "solve/dual_rows.hpp"

namespace linreg {

/// The members of Result that X decides. Gives nothing for any other rows, whose rank must be exact. The rows must have
/// their Gram matrix.
std::optional<Result> find_smooth_rank(Passes& passes, const DualRows& rows);

}  // namespace linreg
