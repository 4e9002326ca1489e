#include "models/inference/summary.hpp"

#include <numbers>

#include "backend/small_fit.hpp"
#include "base/huge_pages.hpp"
#include "data/absorbed_rows.hpp"
#include "data/checks.hpp"
#include "models/inference/breach.hpp"
#include "models/inference/decay.hpp"
#include "models/inference/distributions.hpp"
#include "models/inference/sandwich.hpp"
#include "models/inference/serial.hpp"
#include "solve/cholesky_qr.hpp"
#include "solve/closed_form.hpp"
#include "solve/rank.hpp"

namespace linreg {
namespace {

/// The inverse of a Cholesky factor loses the digits of the Gram matrix's condition, and QR's only half of them. Past
/// this condition, Cholesky is too coarse for standard errors.
constexpr double kMostConditionForCholesky = 1e5;

/// Rows whose decay was not recorded move no statistic once they count for less than this share of one row.
constexpr double kNegligibleRows = 1e-9;

/// Whether all weights are the same, which is when their arithmetic and geometric means are.
bool are_even(const WeightTotals& totals, double log_of_sum) {
  constexpr double kRoundingOfLogs = 1e-9;
  const auto n = static_cast<double>(totals.rows);
  return std::abs(log_of_sum - std::log(n) - totals.log_weights / n) < kRoundingOfLogs;
}

/// All in the frame's units, until a value goes into the Summary.
class Statistics {
 public:
  Statistics(Passes& passes, const Evidence& evidence, const Options& options, const SummaryOptions& wanted)
      : form_(passes, options, ClosedForm::Use::result),
        moments_(form_.moments),
        evidence_(evidence),
        options_(options),
        wanted_(wanted),
        d_(moments_.features) {
    static_cast<Result&>(out_) = form_.result();
    totals_ = passes.weight_totals();
    out_.rows = totals_.rows;
    out_.rows_of_weight_zero = evidence.given_rows - totals_.rows;
    out_.covariance = wanted.covariance;
    out_.confidence = wanted.confidence;
    out_.has_constant = options.intercept;
    count_degrees_of_freedom();
    squares_ = form_.residual_squares();
    find_basis();
    find_estimable();
    note(Reason::no_intercept, !options.intercept);
    note(Reason::dependent_columns, out_.rank < d_);
  }

  /// Whether a fit without an intercept comes near enough to a column of ones for the rank rule to be asked.
  [[nodiscard]] bool may_span_constant() const { return may_span_constant_; }

  [[nodiscard]] Index rank() const { return out_.rank; }
  /// Of each target about its centre, in the caller's units.
  [[nodiscard]] Vector total_squares() const {
    return Vector::NullaryExpr(moments_.targets(),
                               [&](Index t) { return std::pow(moments_.norm[d_ + t] * unit_of(t), 2); });
  }

  Summary finish() {
    if (wanted_.covariance != Covariance::classical) find_middles();
    if (wanted_.durbin_watson || wanted_.covariance == Covariance::hac) find_durbin_watson();
    if (evidence_.decay != nullptr) allow_for_decay(*evidence_.decay);
    if (!std::isnan(out_.df_test)) explained_ = factor().times(slopes_of(form_.fits));
    for (Index t = 0; t < moments_.targets(); ++t) describe_fit(t);
    describe_coefficients();
    for (Index j = 0; j < d_; ++j) {
      out_.variance_inflation.push_back(estimable_[1 + j] ? plain_squares_[1 + j] * moments_.norm[j] * moments_.norm[j]
                                                          : kUnknown);
    }
    Uncertainty& uncertainty = out_.uncertainty;
    for (Index j = 0; j < d_; ++j) uncertainty.centre.push_back(moments_.frame.shift[1 + j] / moments_.scale(j));
    uncertainty.basis = to_vector(scales().asDiagonal() * basis() * std::sqrt(moments_.frame.weight_scale));
    out_.passes = form_.passes.count();
    return std::move(out_);
  }

 private:
  /// Returns whether it `applies`.
  bool note(Reason reason, bool applies = true) {
    if (applies) out_.reasons |= static_cast<Index>(reason);
    return applies;
  }

  /// From the length of a weighted target in the frame to that in the caller's units.
  [[nodiscard]] double unit_of(Index t) const {
    return 1 / moments_.scale(d_ + t) / std::sqrt(moments_.frame.weight_scale);
  }

  void count_degrees_of_freedom() {
    const auto n = static_cast<double>(out_.rows);
    parameters_ = static_cast<double>(out_.rank) + (options_.intercept ? 1 : 0);
    if (evidence_.absorbed != nullptr) parameters_ += static_cast<double>(evidence_.absorbed->parameters());
    const double log_of_sum = std::log(moments_.weight) - std::log(moments_.frame.weight_scale);
    // Rows that all weigh the same have the same errors, whether that came from weights or from decay.
    note(Reason::unrecorded_decay, evidence_.unrecorded_rows > kNegligibleRows && !are_even(totals_, log_of_sum));
    out_.df_residual = note(Reason::penalised, options_.ridge > 0) ? kUnknown : n - parameters_;
    note(Reason::no_residual_df, out_.df_residual <= 0);
    out_.df_test = divisor_ = out_.df_residual > 0 ? out_.df_residual : kUnknown;
    total_divisor_ = n - (options_.intercept ? 1 : 0);
    out_.mean_weight = moments_.weight / n / moments_.frame.weight_scale;
  }

  [[nodiscard]] Eigen::Map<Matrix, 0, Eigen::OuterStride<>> basis() const { return map_of(basis_on_host_); }
  [[nodiscard]] Eigen::Map<const Vector> scales() const { return {moments_.frame.scale.data(), 1 + d_}; }

  /// The matrix that makes the columns [1, X - shift] orthonormal.
  [[nodiscard]] DenseMatrix basis_of(const TriangularFactor& factor) const {
    Backend& backend = form_.passes.backend();
    const DenseMatrix inverse = inverse_of_upper(backend.hold(factor.u()));
    backend.run(unified::Gather{inverse, inverse, Selected(backend, Vector(factor.norm().cwiseInverse()))});
    return form_.on_rows(inverse, factor.columns());
  }

  void find_basis() {
    const TriangularFactor& kept = form_.basis.kept;
    if (kept.gram_condition() == TriangularFactor::kFromGram &&
        kept.inverse_norm() > std::sqrt(kMostConditionForCholesky))
      qr_factor_ = reorthogonalise(form_.passes, moments_, kept.columns());
    basis_on_host_ = fetch(basis_ = basis_of(factor()));
    plain_squares_ = row_squares(basis());
    if (!options_.intercept) {
      const Vector sums = moments_.sums.column_sums().head(1 + d_);
      const double unexplained = 1 - (basis().transpose() * sums).squaredNorm() / moments_.weight;
      may_span_constant_ = may_be_constant(unexplained - kRoundoff * out_.condition, options_.rank_tolerance);
    }
    if (options_.ridge > 0 && out_.rank > 0) basis_on_host_ = fetch(basis_ = basis_of(form_.with_penalty(factor())));
  }

  [[nodiscard]] const TriangularFactor& factor() const { return qr_factor_ ? *qr_factor_ : form_.basis.kept; }

  /// A coefficient is known only if no relation among the columns involves it; the intercept, if none has a constant.
  void find_estimable() {
    estimable_.assign(1 + d_, true);
    estimable_[0] = options_.intercept && evidence_.absorbed == nullptr;
    if (out_.rank == d_) return;
    const double rounding = 8 * std::max(kSuspectRoundings * form_.basis.rounding, options_.rank_tolerance);
    Vector outside = Vector::Zero(1 + d_);
    double count = 0;
    const auto add = [&](const ColumnDependency& link) {
      double size = moments_.typical(link.column);
      double spread = moments_.norm[link.column];
      DoubleDouble at_shift = link.constant - DoubleDouble{moments_.frame.shift[1 + link.column]};
      const Indices& kept = form_.basis.kept.columns();
      for (std::size_t i = 0; i < link.t.size(); ++i) {
        const Index j = kept[link.support[i]];
        estimable_[1 + j] = false;
        size += std::abs(link.t[i].high) * moments_.typical(j);
        spread += std::abs(link.t[i].high) * moments_.norm[j];
        at_shift += link.t[i] * moments_.frame.shift[1 + j];
      }
      estimable_[1 + link.column] = false;
      spread /= std::sqrt(moments_.weight);
      if (std::abs(link.constant.high) > rounding * size + kLeastConstantShare * spread) estimable_[0] = false;
      // One combination of all relations, with weights that no simple pattern in a row can cancel.
      const double weight = (1.5 + std::sin(++count)) / (rounding * size + kLeastBreachShare * spread + kLeastBreach);
      outside[0] += weight * rounded(at_shift);
      outside[1 + link.column] -= weight;
      for (std::size_t i = 0; i < link.t.size(); ++i) outside[1 + kept[link.support[i]]] += weight * link.t[i].high;
    };
    for (const ColumnDependency& link : form_.basis.links) add(link);
    for (const Index j : form_.basis.constants) add({j, {}, {}, moments_.centre(j)});
    out_.uncertainty.outside = to_vector(outside.cwiseProduct(scales()) / (2.5 * std::sqrt(count)));
  }

  /// For a further pass over the rows, which `purpose` needs.
  [[nodiscard]] Projection projection_for(const char* purpose) const {
    if (evidence_.rows == nullptr)
      fail(ErrorCode::invalid_argument, purpose, " the rows, and an accumulator has only their sums");
    std::vector<double> models;
    for (const Regression& fit : form_.fits) fit.append_dense(moments_, models);
    Backend& backend = evidence_.rows->backend();
    return {moments_.frame, moments_.targets(), basis_, upload(backend, Matrix::Ones(basis_.cols, 1)),
            upload(backend, Matrix::Map(models.data(), 1 + d_, moments_.targets()))};
  }

  void find_durbin_watson() {
    if (differences_.empty()) {
      const Projection projection = projection_for("the Durbin-Watson statistic needs");
      differences_ = serial_sums(*evidence_.rows, projection, std::nullopt).differences;
    }
    for (Index t = 0; t < moments_.targets(); ++t) {
      const bool is_exact = out_.df_residual <= 0 || note(Reason::exact_fit, squares_[t] == 0);
      out_.durbin_watson.push_back(is_exact ? kUnknown : differences_[t] / squares_[t]);
    }
  }

  void find_middles() {
    const Projection projection = projection_for("robust errors need");
    Sandwich sandwich(*evidence_.rows, projection, wanted_, static_cast<double>(out_.rows), divisor_,
                      evidence_.absorbed);
    out_.lags = sandwich.lags;
    out_.cluster_counts = sandwich.cluster_counts;
    differences_ = std::move(sandwich.differences);
    out_.uncertainty.middles = std::move(sandwich.middles);
    out_.df_test = sandwich.df;
    if (std::isnan(divisor_) || note(Reason::one_cluster, std::isnan(sandwich.df))) return;
    note(Reason::full_leverage, middle(0).hasNaN());
    note(Reason::few_clusters, out_.cluster_counts.size() == 1 && sandwich.df < static_cast<double>(out_.rank));
  }

  void allow_for_decay(const DecayRecord& record) {
    note(Reason::decayed);
    newest_ = record.newest;
    out_.mean_weight = moments_.weight / record.sum / moments_.frame.weight_scale / newest_;
    if (std::isnan(divisor_)) return;
    const DecayedErrors errors(record, moments_, basis_on_host_, out_.df_residual, form_.passes.host());
    divisor_ = errors.divisor;
    total_divisor_ = record.sum - errors.middle(0, 0);
    out_.df_test = errors.df;
    out_.df_residual = note(Reason::no_residual_df, std::isnan(errors.df)) ? 0 : errors.df;
    Uncertainty& uncertainty = out_.uncertainty;
    for (const double squares : squares_) {
      std::ranges::copy(to_vector(errors.middle * (squares / divisor_)), std::back_inserter(uncertainty.middles));
    }
    for (const Index j : errors.faded) {
      note(Reason::faded_column);
      estimable_[1 + j] = false;
      // A new row in which the column is not zero has no interval.
      uncertainty.outside.resize(1 + d_);
      uncertainty.outside[1 + j] = std::sqrt(kLargestTotal) * (1.5 + std::sin(j));
    }
  }

  [[nodiscard]] Eigen::Map<const Matrix> middle(Index t) const {
    return {&out_.uncertainty.middles[t * basis_.cols * basis_.cols], basis_.cols, basis_.cols};
  }
  [[nodiscard]] bool has_middles() const { return !out_.uncertainty.middles.empty(); }

  /// Wald's statistic for all coefficients, over their number.
  double f_statistic(Index t) {
    const Index r = out_.rank;
    if (note(Reason::no_features, r == 0) || std::isnan(out_.df_test)) return kUnknown;
    for (const Reason reason : {Reason::few_clusters, Reason::full_leverage, Reason::faded_column}) {
      if (has_reason(out_.reasons, reason)) return kUnknown;
    }
    // The covariance of the fit in the orthonormal basis is the middle.
    const Vector explained = explained_.col(t);
    if (!has_middles()) return explained.squaredNorm() / static_cast<double>(r) / (squares_[t] / divisor_);
    // A pivot under this share of the largest variance is rounding, and the middle is then singular. Decay makes some
    // variances tiny and leaves them accurate, so there each pivot is measured against its own.
    constexpr double kLeastPivot = 1e-12;
    const DenseMatrix root = cholesky(upload(form_.passes.backend(), middle(t).bottomRightCorner(r, r)));
    const Vector solved = solve_normal_equations(root, explained);
    const Eigen::ArrayXd pivots = to_host(root.share(root.diagonal())).array().square();
    Eigen::ArrayXd variances = middle(t).diagonal().tail(r);
    if (evidence_.decay == nullptr) variances = middle(t).diagonal().maxCoeff();
    const bool singular = note(Reason::singular_covariance, !(pivots > kLeastPivot * variances).all());
    return singular ? kUnknown : explained.dot(solved) / static_cast<double>(r);
  }

  void describe_likelihood(Index t, double unit) {
    const auto n = static_cast<double>(out_.rows);
    const double log_variance = std::log(2 * std::numbers::pi * squares_[t] / n) + 2 * std::log(unit);
    // A fit that must pass through every row has a likelihood without bound, and rounding would only disguise that.
    const bool unknown = out_.df_residual <= 0 || has_reason(out_.reasons, Reason::decayed);
    const double likelihood = unknown ? kUnknown : (totals_.log_weights - n * (log_variance + 1)) / 2;
    const double parameters = std::isnan(divisor_) ? kUnknown : parameters_;
    out_.log_likelihood.push_back(likelihood);
    out_.aic.push_back(2 * parameters - 2 * likelihood);
    out_.bic.push_back(std::log(n) * parameters - 2 * likelihood);
  }

  void describe_fit(Index t) {
    const double unit = unit_of(t);
    const double total = moments_.norm[d_ + t] * moments_.norm[d_ + t];
    if (d_ == 0) squares_[t] = total;  // So that R^2 is 0 to the last digit.
    const double unexplained = note(Reason::constant_target, !(total > 0)) ? kUnknown : squares_[t] / total;
    const double variance = squares_[t] / divisor_ / newest_;
    out_.residual_squares.push_back(squares_[t] * unit * unit);
    out_.noise_variance.push_back(variance * unit * unit);
    out_.residual_std.push_back(std::sqrt(variance) * unit);
    describe_likelihood(t, unit);
    out_.r_squared.push_back(1 - unexplained);
    out_.adjusted_r_squared.push_back(1 - total_divisor_ / divisor_ * unexplained);
    out_.f_statistic.push_back(f_statistic(t));
    out_.f_p_value.push_back(f_tail(out_.f_statistic.back(), static_cast<double>(out_.rank), out_.df_test));
    out_.uncertainty.units.push_back(has_middles() ? unit : out_.residual_std.back());
  }

  void describe_coefficients() {
    // Each estimate is a row of the basis times the fit in that basis. The intercept is the value at x = 0.
    const Eigen::RowVectorXd at_zero =
        basis().row(0) - Vector::Map(&moments_.frame.shift[1], d_).transpose() * basis().bottomRows(d_);
    Vector lengths = plain_squares_.cwiseSqrt();  // There are no errors under a ridge.
    lengths[0] = at_zero.stableNorm();
    Matrix rows;
    if (has_middles()) {
      (rows = basis()).row(0) = at_zero;
      rows.array().colwise() /= lengths.array();
    }
    const double steps = critical_value(out_, wanted_.confidence);
    for (Model* model : estimate_models(out_)) model->coefficients = room_for(d_ * moments_.targets());
    for (Index t = 0; t < moments_.targets(); ++t) {
      Vector variances = Vector::Constant(1 + d_, squares_[t] / divisor_);
      if (has_middles())
        variances = product_on_host(lend(form_.passes.backend(), rows), middle(t)).cwiseProduct(rows).rowwise().sum();
      // Only the middle of two-way clusters is a difference. In any other, a negative variance is a rounded zero.
      if (out_.cluster_counts.size() < 2) variances = variances.cwiseAbs();
      for (Index j = 0; j <= d_; ++j) note(Reason::negative_variance, estimable_[j] && variances[j] < 0);
      describe_estimates(t, variances.cwiseSqrt().cwiseProduct(lengths), steps);
    }
  }

  /// The intercept comes first among the `errors`. An interval reaches so many `steps` of them.
  void describe_estimates(Index t, const Vector& errors, double steps) {
    for (Index j = 0; j <= d_; ++j) {
      const double error = !estimable_[j] ? kUnknown : errors[j] * scales()[j] / moments_.scale(d_ + t);
      const double value = j == 0 ? out_.intercepts[t] : out_.coefficients[t * d_ + j - 1];
      const auto put = [&](Model& model, double entry) {
        (j == 0 ? model.intercepts : model.coefficients).push_back(entry);
      };
      note(Reason::exact_fit, value == 0 && error == 0);
      put(out_.std_errors, error);
      put(out_.t_values, value / error);
      put(out_.p_values, two_sided_p(value / error, out_.df_test));
      put(out_.lower, value - steps * error);
      put(out_.upper, value + steps * error);
    }
  }

  ClosedForm form_;
  const Moments& moments_;
  const Evidence& evidence_;
  const Options& options_;
  const SummaryOptions& wanted_;
  Index d_;
  Summary out_;
  WeightTotals totals_;
  double parameters_ = 0;
  /// What the residual and the total sum of squares are divided by, for a variance. Without decay they are the degrees
  /// of freedom. The first is NaN if there are none.
  double divisor_ = 0, total_divisor_ = 0;
  double newest_ = 1;  // As in DecayRecord.
  bool may_span_constant_ = false;
  Vector squares_;
  std::vector<double> differences_;  // As in SerialSums.
  /// The CholeskyQR factor, where the fit's own Cholesky factor is too coarse for standard errors.
  std::optional<TriangularFactor> qr_factor_;
  DenseMatrix basis_, basis_on_host_;
  Matrix explained_;             // The fit of each target in that basis, less the intercept.
  Vector plain_squares_;         // Of its rows, as they are without a ridge.
  std::vector<bool> estimable_;  // The intercept first.
};

/// Columns that span a constant make the same model as they do with an intercept. So that model has the right R^2 and
/// F, which measure y about its mean. `centred` is its summary.
void measure_about_the_mean(Summary& summary, const Summary& centred, const Vector& total_squares) {
  summary.has_constant = true;
  summary.adjusted_r_squared = centred.adjusted_r_squared;
  summary.f_statistic = centred.f_statistic;
  summary.f_p_value = centred.f_p_value;
  for (Index t = 0; t < total_squares.size(); ++t) {
    // The residuals are the same, unless a penalty shrinks the constant too.
    const double share = summary.residual_squares[t] / total_squares[t];
    const bool differs = has_reason(summary.reasons, Reason::penalised) && total_squares[t] > 0;
    summary.r_squared[t] = differs ? 1 - share : centred.r_squared[t];
  }
  for (std::size_t j = 0; j < centred.variance_inflation.size(); ++j) {
    if (!std::isnan(centred.variance_inflation[j])) summary.variance_inflation[j] = centred.variance_inflation[j];
  }
  for (const Reason reason :
       {Reason::no_features, Reason::constant_target, Reason::few_clusters, Reason::singular_covariance}) {
    const auto bit = static_cast<Index>(reason);
    summary.reasons = (summary.reasons & ~bit) | (centred.reasons & bit);
  }
}

}  // namespace

void check_confidence(double confidence) {
  if (!(confidence > 0 && confidence < 1)) {
    fail(ErrorCode::invalid_argument, "the confidence must be above 0 and below 1, but it is ", confidence);
  }
}

double critical_value(const Summary& summary, double confidence) {
  if (summary.df_test != 0) return two_sided_t(1 - confidence, summary.df_test);
  // Version 0.1 stored no `df_test`, and tested robust errors by the normal distribution.
  const bool normal = summary.covariance != Covariance::classical && summary.df_residual > 0;
  return two_sided_t(1 - confidence, normal ? INFINITY : summary.df_residual);
}

Summary summarize(Passes& passes, const Evidence& evidence, const Options& options, const SummaryOptions& wanted) {
  check_confidence(wanted.confidence);
  if (wanted.covariance < Covariance::classical || wanted.covariance > Covariance::hac) {
    fail(ErrorCode::invalid_argument, "the kind of covariance is unknown");
  }
  if (wanted.lags && wanted.covariance != Covariance::hac)
    fail(ErrorCode::invalid_argument, "lags are given, but the covariance is not of the hac kind");
  if ((wanted.clusters.count > 0 || wanted.second_clusters.count > 0) && wanted.covariance != Covariance::cluster) {
    fail(ErrorCode::invalid_argument, "clusters are given, but the covariance is not of the cluster kind");
  }
  Statistics statistics(passes, evidence, options, wanted);
  Summary summary = statistics.finish();
  if (!statistics.may_span_constant()) return summary;
  // As in statsmodels, the columns span a constant if one more does not raise their rank.
  Options with_intercept = options;
  with_intercept.intercept = true;
  SummaryOptions for_f = wanted;
  for_f.durbin_watson = false;
  Statistics centred(passes, evidence, with_intercept, for_f);
  if (centred.rank() < summary.rank) measure_about_the_mean(summary, centred.finish(), centred.total_squares());
  summary.passes = passes.count();
  return summary;
}

}  // namespace linreg
