// The folds of cross-validation, each reduced to a factor or a Gram matrix in one pass over all.
#pragma once

#include "data/by_label.hpp"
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

/// The same for their Gram matrices.
inline double workspace_of_fold_sums(Index folds, const Rows& rows) {
  return static_cast<double>((2 * folds + 12) * rows.predictors()) * static_cast<double>(rows.columns());
}

/// Passes::gram for each fold that has rows. The folds are the `ranges`, or the labels if there are none.
ByLabel<DenseMatrix> sum_folds(RowPasses& passes, std::span<const Range> ranges, const GramRequest& request);
/// The weighted sum of squared residuals of each model, over the fold of this label. The models are as in Projection.
/// The caller counts the reads of X.
std::vector<double> fold_residuals(RowPasses& passes, std::span<const Range> ranges, Index label, const Frame& frame,
                                   const DenseMatrix& models);

/// A factor for each range of rows if they are `apart`, or else one for all.
std::vector<RowFactor> factor_ranges(RowPasses& passes, std::span<const Range> ranges, bool apart);
/// A factor for each label, in ascending order.
std::vector<RowFactor> factor_labels(RowPasses& passes);
/// The label of each row, on the host.
Indices all_labels(RowPasses& passes);

/// What a ridge search asks of the other ranks.
std::span<const Responder> fold_passes();

}  // namespace linreg
