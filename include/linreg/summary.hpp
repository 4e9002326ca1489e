/// The statistics of a fit. docs/statistics.md has the conventions. NaN marks whatever cannot be estimated, and
/// `Summary::reasons` says why.
#pragma once

#include <linreg/fit.hpp>
#include <linreg/labels.hpp>
#include <linreg/reasons.hpp>

namespace linreg {

enum class Covariance {
  classical,  ///< Independent noise whose variance is inversely proportional to the weight.
  hc0,        ///< White's, for any variances.
  hc1,        ///< hc0 times n / (n - p).
  hc2,        ///< Squared residuals over 1 - leverage.
  hc3,        ///< Squared residuals over (1 - leverage)^2.
  cluster,    ///< Any correlation within clusters, times G / (G - 1) * (n - 1) / (n - p) for G clusters.
  hac,        ///< Newey and West's, for rows in the order of time: Bartlett's weights, times n / (n - p).
};

struct SummaryOptions {
  Covariance covariance = Covariance::classical;
  Labels clusters{};         ///< For Covariance::cluster, and only for that.
  double confidence = 0.95;  ///< Of the intervals. Above 0 and below 1.
  /// For two-way clusters, beside `clusters`. G is then the smaller number of clusters.
  Labels second_clusters{};
  /// For Covariance::hac, and only for that: from 0 to n - 1. The default is floor(4 (n / 100)^(2/9)). Lags count the
  /// rows of positive weight, and with a team they run through the ranks in order.
  std::optional<Index> lags{};
  bool durbin_watson = false;  ///< Spend a pass on that statistic. Covariance::hac gives it anyway.
};

/// What `covariance`, `intervals` and `diagnose` need of a fit. For a row z = [1, x - centre], let q = z basis. Then
/// q . q times the row's weight is its leverage, and the variance of its fitted value is unit^2 q middle q^T.
struct Uncertainty {
  std::vector<double> centre;   ///< d values.
  std::vector<double> basis;    ///< Column-major, with d + 1 rows.
  std::vector<double> units;    ///< For each target.
  std::vector<double> middles;  ///< A square matrix for each target; none means the identity.
  /// Empty at full rank. Otherwise, a row for which |z . outside| > 1 breaks a dependency that held in the data.
  std::vector<double> outside;
};

struct Summary : Result {
  Index rows = 0;          ///< Of positive weight.
  double df_residual = 0;  ///< rows - rank, less 1 for an intercept. After decay, Satterthwaite's.
  Covariance covariance = Covariance::classical;

  // One value for each target. Without a constant, R^2 and F measure the target about zero.
  std::vector<double> residual_squares;  ///< The weighted sum.
  std::vector<double> noise_variance, residual_std;
  std::vector<double> log_likelihood, aic, bic;
  std::vector<double> r_squared, adjusted_r_squared;
  std::vector<double> f_statistic, f_p_value;  ///< Of all terms but the constant being zero.

  // One value for each coefficient and intercept. All are NaN under ridge, and for a column in an exact dependency.
  Model std_errors, t_values, p_values, lower, upper;

  std::vector<double> variance_inflation;  ///< For each column.
  Uncertainty uncertainty;

  /// Of Student's t in tests and intervals, and of the denominator of F: G - 1 for G clusters, and otherwise
  /// `df_residual`. A summary that was stored without it keeps the 0, and with that the intervals of version 0.1.
  double df_test = 0;
  double mean_weight = 1;         ///< Of the rows of positive weight, as they were given.
  bool has_constant = false;      ///< Whether there is an intercept, or the columns span a constant.
  Index rows_of_weight_zero = 0;  ///< With those that a mask left out.
  Index reasons = 0;              ///< Why some statistics are NaN: a sum of Reasons, for `explain`.
  double confidence = 0.95;       ///< Of `lower` and `upper`.

  Index lags = 0;                      ///< Of Covariance::hac.
  std::vector<double> cluster_counts;  ///< Of Covariance::cluster: how many clusters have weight, in each way.
  std::vector<double> durbin_watson;   ///< For each target, of its weighted residuals; or empty.

  /// With absorbed categories, for each target: the share that X explains of what the categories leave.
  std::vector<double> within_r_squared{};
  Index singletons = 0;  ///< Rows that are alone in an absorbed level. They are not among `rows`.
};

/// `fit`, with its statistics. Classical ones take no further pass unless X is ill-conditioned, the fit nearly exact,
/// or a constant among the columns; the others take one. Throws Error as `fit` does.
[[nodiscard]] LINREG_API Summary summarize(const MatrixView& x, const MatrixView& y, const Options& options = {},
                                           const SummaryOptions& summary = {});

/// The covariance matrix of one target's estimates: d + 1 rows and columns, the intercept last.
[[nodiscard]] LINREG_API std::vector<double> covariance(const Summary& summary, Index target = 0);

enum class Interval {
  confidence,  ///< For the mean of y at x.
  prediction,  ///< For one new y.
};

/// Writes an interval for each row of X to `out`, which is n x 2k: the lower and upper bound of each target in turn.
/// A prediction interval depends on the new row's weight, which is `summary.mean_weight` unless `weights` are given.
/// Those are n x 1 and positive.
LINREG_API void intervals(const MatrixView& x, const Summary& summary, Interval kind, double confidence,
                          const OutputView& out, const Device& device = {},
                          const std::optional<MatrixView>& weights = {});

/// Writes the residuals y - Xw - b and then the leverage of each row to `out`, which is n x (k + 1). Of the options,
/// it takes the weights, the mask and the device; it is never collective. A row that the mask leaves out has residuals
/// of NaN and a leverage of 0.
LINREG_API void diagnose(const MatrixView& x, const MatrixView& y, const Summary& summary, const OutputView& out,
                         const Options& options = {});

}  // namespace linreg
