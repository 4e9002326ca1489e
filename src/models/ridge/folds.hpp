// The folds of cross-validation, each reduced to a factor in one pass over all.
#pragma once

#include "data/row_factor.hpp"
#include "data/row_passes.hpp"

namespace linreg {

inline constexpr Index kMostFolds = 10'000;

/// Runs of consecutive rows, as in scikit-learn's KFold.
std::vector<Range> consecutive_folds(Index n, Index folds);

/// About how many doubles the folds' factors need, with so many of them being scored at once.
inline double workspace_of_folds(Index folds, Index side_by_side, Index columns) {
  return static_cast<double>(3 * folds + 12 * side_by_side) * std::pow(columns, 2);
}

/// A factor for each range of rows if they are `apart`, or else one for all.
std::vector<RowFactor> factor_ranges(RowPasses& passes, std::span<const Range> ranges, bool apart);
/// A factor for each label, in ascending order.
std::vector<RowFactor> factor_labels(RowPasses& passes);
/// The label of each row, on the host.
Indices all_labels(RowPasses& passes);

/// What these three ask of the other ranks.
std::span<const Responder> fold_passes();

}  // namespace linreg
