#pragma once

#include <linreg/fit.hpp>
#include <linreg/labels.hpp>

namespace linreg {

/// A list "for each column" is empty, or has one value for all columns, or d values, or d for each target in turn.
struct LassoOptions {
  /// The values of alpha, in any order. Empty: `path_length` of them, which fall in equal ratios from the least that
  /// leaves all penalised coefficients zero to `path_ratio` times that.
  std::vector<double> penalties{};
  /// The values of rho, each from 0 to 1. Empty: 1, which is the lasso. Several need folds to choose between them.
  std::vector<double> l1_ratios{};
  Index path_length = 100;
  double path_ratio = 1e-3;
  std::vector<double> penalty_factors{};  ///< f, for each column. Empty: 1. A factor of 0 leaves a column unpenalised.
  std::vector<double> lower{}, upper{};   ///< Bounds on w, for each column. They may be infinite.
  bool positive = false;                  ///< Bound all of w below by 0 as well.
  bool standardize = false;               ///< Penalise each coefficient times its column's standard deviation.
  Index folds = 0;                        ///< If not 0, validate on so many runs of consecutive rows ...
  Labels fold_labels{};                   ///< ... or on the folds that these give.
  bool keep_path = false;                 ///< With folds, return the model for every penalty too.
};

/// The fit at the best penalty if there were folds, and else at the least. There are no standard errors: those of
/// least squares do not hold for columns that the data has selected.
struct LassoResult : Model {
  double penalty = 0, l1_ratio = 1;  ///< Of this fit.
  /// For each target: by duality, the most that the objective can be above its minimum.
  std::vector<double> duality_gaps;
  std::vector<double> penalties;  ///< For each ratio in turn: as given, or descending.
  /// For each of the `penalties` in turn, as if those were further targets. With folds, only on request.
  Model path;
  std::vector<double> path_gaps;

  // With folds. Each list has an entry for each of the `penalties` in turn, and within that for each target.
  std::vector<double> fold_scores;   ///< For each fold that has weight: the weighted mean squared error of its rows.
  std::vector<double> scores;        ///< The mean over the folds. The best is the least on average over the targets.
  std::vector<double> score_errors;  ///< The standard error of that mean.
  /// The largest penalty, at the best ratio, that scores within one standard error of the best; and its fit.
  double penalty_1se = 0;
  Model model_1se;
  bool at_edge = false;  ///< The best penalty is the least, and not 0; or the largest, and leaves something to shrink.

  Index steps = 0;   ///< How many Newton steps the fits to all rows took.
  Index passes = 0;  ///< How often X was read.
  DeviceKind device = DeviceKind::cpu;
};

/// The lasso and the elastic net, with scikit-learn's scaling. For each column of y by itself, it minimises
///
///   sum_i s_i (x_i . w + b - y_i)^2 / (2 sum_i s_i) + alpha sum_j f_j (rho |w_j| + (1 - rho) w_j^2 / 2).
///
/// Zeros are exact, and the optimality conditions hold to 1e-10. Where several fits are equally good, as with repeated
/// columns, it gives one of them. With more rows than columns, all penalties and folds together read well-conditioned
/// data once. With fewer, no d x d matrix is formed. `options.ridge` must be 0. Throws Error as `fit` does, for bounds
/// that cross, and if it does not converge.
[[nodiscard]] LINREG_API LassoResult fit_lasso(const MatrixView& x, const MatrixView& y, const Options& options = {},
                                               const LassoOptions& lasso = {});

}  // namespace linreg
