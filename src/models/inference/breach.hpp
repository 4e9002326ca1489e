// When a row, or zero, is taken to break a relation among the columns.
#pragma once

#include "backend/rank_rule.hpp"

namespace linreg {

/// A relation's constant under this share of its columns' spread is the factor's noise, with a margin of ten.
inline constexpr double kLeastConstantShare = 10 * kFactorNoise;
/// A new row breaks a relation if it misses it by more than its rounding and this share of the spread, which is R's
/// tolerance for dependence. The floor keeps the weight of a column of zeros finite.
inline constexpr double kLeastBreachShare = 1e-7;
inline constexpr double kLeastBreach = 1e-100;

}  // namespace linreg
