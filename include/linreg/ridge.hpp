#pragma once

#include <linreg/fit.hpp>
#include <linreg/labels.hpp>

namespace linreg {

/// How to score a penalty. Each score estimates the weighted mean squared error on new rows.
enum class Validation {
  generalized,    ///< (RSS / sum of weights) / (1 - effective parameters / n)^2. No further pass.
  k_fold,         ///< Each fold is predicted from the others. No further pass.
  leave_one_out,  ///< Each row is predicted from the others, exactly. One further pass; penalties must be positive.
  /// As `k_fold`, but a score is 1 - R^2, averaged over the folds, as in scikit-learn. In a fold where a target is
  /// constant, that is 0 if it is predicted exactly, and else 1.
  k_fold_r_squared,
  none,  ///< No search and no scores: `penalties` has the penalty of each target.
};

struct RidgeOptions {
  /// The penalties to try, in any order. Empty: 50 that span the scales of X.
  std::vector<double> penalties{};
  Validation validation = Validation::generalized;
  Index folds = 5;           ///< For k_fold: runs of consecutive rows, as in scikit-learn's KFold ...
  Labels fold_labels{};      ///< ... unless these give each row's fold.
  bool per_target = false;   ///< Choose a penalty for each target, and not the one that is best on average.
  bool standardize = false;  ///< Penalise each coefficient times its column's standard deviation.
  bool keep_path = false;    ///< Return the model for every penalty.
};

/// The fit at the best penalty.
struct RidgeResult : Result {
  std::vector<double> penalties;  ///< As given.
  std::vector<double> scores;     ///< For each penalty, one for each target.
  std::vector<double> chosen;     ///< The penalty of each target.
  bool at_edge = false;           ///< A chosen penalty is the largest, or the smallest and not 0: widen the grid.
  /// For k_fold, in the order of the folds' labels: each fold's own `scores`, and the variance of each target in it.
  std::vector<double> fold_scores, fold_variances;
  Model path;  ///< On request: for each penalty in turn, as if those were further targets.
};

/// Ridge at any number of penalties, from one pass and one decomposition (or one for each fold), and the best of
/// them. `options.ridge` must be 0. Throws Error as `fit` does.
[[nodiscard]] LINREG_API RidgeResult fit_ridge(const MatrixView& x, const MatrixView& y, const Options& options = {},
                                               const RidgeOptions& ridge = {});

}  // namespace linreg
