#include "models/inference/summary.hpp"

#include <numbers>

#include "data/checks.hpp"
#include "models/inference/clusters.hpp"
#include "models/inference/distributions.hpp"
#include "solve/cholesky_qr.hpp"
#include "solve/closed_form.hpp"

namespace linreg {
namespace {

/// The inverse of a Cholesky factor loses the digits of the Gram matrix's condition, and QR's only half of them. Past
/// this condition, Cholesky is too coarse for standard errors.
constexpr double kMostConditionForCholesky = 1e5;

double test_df(const Summary& summary) {
  return summary.covariance == Covariance::classical || !(summary.df_residual > 0) ? summary.df_residual : INFINITY;
}

/// All in the frame's units, until a value goes into the Summary.
class Statistics {
 public:
  Statistics(Passes& passes, const Options& options, const SummaryOptions& wanted)
      : form_(passes, options), moments_(form_.moments), options_(options), wanted_(wanted), d_(moments_.features) {
    static_cast<Result&>(out_) = form_.result();
    totals_ = passes.weight_totals();
    out_.rows = totals_.rows;
    out_.covariance = wanted.covariance;
    parameters_ = static_cast<double>(out_.rank) + (options.intercept ? 1 : 0);
    out_.df_residual = options.ridge > 0 ? kUnknown : static_cast<double>(out_.rows) - parameters_;
    df_ = out_.df_residual > 0 ? out_.df_residual : kUnknown;
    squares_ = form_.residual_squares();
    find_basis();
    find_estimable();
  }

  Summary finish(RowPasses* rows) {
    f_df_ = df_;
    if (wanted_.covariance != Covariance::classical) find_middles(rows);
    if (!std::isnan(f_df_)) explained_ = factor().times(slopes_of(form_.fits));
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
    if (options_.ridge > 0 && out_.rank > 0) basis_on_host_ = fetch(basis_ = basis_of(form_.with_penalty(factor())));
  }

  [[nodiscard]] const TriangularFactor& factor() const { return qr_factor_ ? *qr_factor_ : form_.basis.kept; }

  /// A coefficient is known only if no relation among the columns involves it; the intercept, if none has a constant.
  void find_estimable() {
    estimable_.assign(1 + d_, true);
    estimable_[0] = options_.intercept;
    if (out_.rank == d_) return;
    const double rounding = 8 * std::max(rounding_of(form_.passes.rows().x), options_.rank_tolerance);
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
      if (std::abs(link.constant.high) > rounding * size + 1e-12 * spread) estimable_[0] = false;
      // One combination of all relations, with weights that no simple pattern in a row can cancel.
      const double weight = (1.5 + std::sin(++count)) / (rounding * size + 1e-7 * spread + 1e-100);
      outside[0] += weight * rounded(at_shift);
      outside[1 + link.column] -= weight;
      for (std::size_t i = 0; i < link.t.size(); ++i) outside[1 + kept[link.support[i]]] += weight * link.t[i].high;
    };
    for (const ColumnDependency& link : form_.basis.links) add(link);
    for (const Index j : form_.basis.constants) add({j, {}, {}, moments_.centre(j)});
    out_.uncertainty.outside = to_vector(outside.cwiseProduct(scales()) / (2.5 * std::sqrt(count)));
  }

  void find_middles(RowPasses* rows) {
    if (rows == nullptr)
      fail(ErrorCode::invalid_argument, "robust errors need the rows, and an accumulator has only their sums");
    const Covariance kind = wanted_.covariance;
    const Index width = basis_.cols;
    const auto n = static_cast<double>(out_.rows);
    std::vector<double> models;
    for (const Regression& fit : form_.fits) fit.append_dense(moments_, models);
    Backend& backend = rows->backend();
    const Projection projection{moments_.frame, moments_.targets(), basis_, upload(backend, Matrix::Ones(width, 1)),
                                lend(backend, Matrix::Map(models.data(), 1 + d_, moments_.targets()))};
    const int leverage_power = kind == Covariance::hc2 ? 1 : kind == Covariance::hc3 ? 2 : 0;
    check_memory(4 * static_cast<double>(moments_.targets() * width * width), rows->rows());

    std::vector<double>& middles = out_.uncertainty.middles;
    double correction = kind == Covariance::hc1 ? n / df_ : 1;
    if (std::isnan(df_)) {
      correction = kUnknown;
    } else if (kind == Covariance::cluster) {
      ClusterMeat meat = cluster_meat(*rows, projection);
      const auto clusters = static_cast<double>(meat.clusters);
      correction = clusters > 1 ? clusters / (clusters - 1) * (n - 1) / df_ : kUnknown;
      f_df_ = clusters - 1 >= static_cast<double>(out_.rank) ? clusters - 1 : kUnknown;
      middles = std::move(meat.squares);
    } else {
      middles = to_vector(map_of(fetch(rows->robust_meat(projection, leverage_power))));
    }
    middles.resize(moments_.targets() * width * width);
    for (Index t = 0; t < moments_.targets(); ++t) {
      auto middle = Matrix::Map(&middles[t * width * width], width, width);
      middle = Matrix(middle.selfadjointView<Eigen::Lower>()) * correction;
    }
  }

  [[nodiscard]] Eigen::Map<const Matrix> middle(Index t) const {
    return {&out_.uncertainty.middles[t * basis_.cols * basis_.cols], basis_.cols, basis_.cols};
  }
  [[nodiscard]] bool is_robust() const { return !out_.uncertainty.middles.empty(); }

  /// Wald's statistic for all coefficients, over their number.
  [[nodiscard]] double f_statistic(Index t) const {
    const Index r = out_.rank;
    if (r == 0 || std::isnan(f_df_)) return kUnknown;
    // The covariance of the fit in the orthonormal basis is the middle.
    const Vector explained = explained_.col(t);
    if (!is_robust()) return explained.squaredNorm() / static_cast<double>(r) / (squares_[t] / df_);
    // A pivot under this share of the largest variance is rounding, and the middle is then singular.
    constexpr double kLeastPivot = 1e-12;
    const DenseMatrix root = cholesky(upload(form_.passes.backend(), middle(t).bottomRightCorner(r, r)));
    const Vector solved = solve_normal_equations(root, explained);
    const Eigen::ArrayXd pivots = to_host(root.share(root.diagonal())).array().square();
    const bool regular = (pivots > kLeastPivot * middle(t).diagonal().maxCoeff()).all();
    return regular ? explained.dot(solved) / static_cast<double>(r) : kUnknown;
  }

  void describe_fit(Index t) {
    const auto n = static_cast<double>(out_.rows);
    const double unit = 1 / moments_.scale(d_ + t) / std::sqrt(moments_.frame.weight_scale);
    const double total = moments_.norm[d_ + t] * moments_.norm[d_ + t];
    const double unexplained = total > 0 ? squares_[t] / total : kUnknown;
    out_.residual_squares.push_back(squares_[t] * unit * unit);
    out_.noise_variance.push_back(squares_[t] / df_ * unit * unit);
    out_.residual_std.push_back(std::sqrt(squares_[t] / df_) * unit);
    const double log_variance = std::log(2 * std::numbers::pi * squares_[t] / n) + 2 * std::log(unit);
    // A fit that must pass through every row has a likelihood without bound, and rounding would only disguise that.
    const double likelihood = out_.df_residual <= 0 ? kUnknown : (totals_.log_weights - n * (log_variance + 1)) / 2;
    const double parameters = std::isnan(df_) ? kUnknown : parameters_;
    out_.log_likelihood.push_back(likelihood);
    out_.aic.push_back(2 * parameters - 2 * likelihood);
    out_.bic.push_back(std::log(n) * parameters - 2 * likelihood);
    out_.r_squared.push_back(1 - unexplained);
    out_.adjusted_r_squared.push_back(1 - (n - (options_.intercept ? 1 : 0)) / df_ * unexplained);
    out_.f_statistic.push_back(f_statistic(t));
    out_.f_p_value.push_back(f_tail(out_.f_statistic.back(), static_cast<double>(out_.rank), f_df_));
    out_.uncertainty.units.push_back(is_robust() ? unit : out_.residual_std.back());
  }

  void describe_coefficients() {
    // Each estimate is a row of the basis times the fit in that basis. The intercept is the value at x = 0.
    const Eigen::RowVectorXd at_zero =
        basis().row(0) - Vector::Map(&moments_.frame.shift[1], d_).transpose() * basis().bottomRows(d_);
    Vector lengths = plain_squares_.cwiseSqrt();  // There are no errors under a ridge.
    lengths[0] = at_zero.stableNorm();
    Matrix rows;
    if (is_robust()) {
      (rows = basis()).row(0) = at_zero;
      rows.array().colwise() /= lengths.array();
    }
    const double steps = critical_value(out_, wanted_.confidence);
    for (Index t = 0; t < moments_.targets(); ++t) {
      Vector variances = Vector::Constant(1 + d_, squares_[t] / df_);
      if (is_robust())
        variances = product_on_host(lend(form_.passes.backend(), rows), middle(t))
                        .cwiseProduct(rows)
                        .rowwise()
                        .sum()
                        .cwiseAbs();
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
      put(out_.std_errors, error);
      put(out_.t_values, value / error);
      put(out_.p_values, two_sided_p(value / error, test_df(out_)));
      put(out_.lower, value - steps * error);
      put(out_.upper, value + steps * error);
    }
  }

  ClosedForm form_;
  const Moments& moments_;
  const Options& options_;
  const SummaryOptions& wanted_;
  Index d_;
  Summary out_;
  WeightTotals totals_;
  double parameters_ = 0;
  double df_ = 0;    // Of the residuals, or NaN if there are none.
  double f_df_ = 0;  // Likewise, of the F test's denominator.
  Vector squares_;
  /// The CholeskyQR factor, where the fit's own Cholesky factor is too coarse for standard errors.
  std::optional<TriangularFactor> qr_factor_;
  DenseMatrix basis_, basis_on_host_;
  Matrix explained_;             // The fit of each target in that basis, less the intercept.
  Vector plain_squares_;         // Of its rows, as they are without a ridge.
  std::vector<bool> estimable_;  // The intercept first.
};

}  // namespace

void check_confidence(double confidence) {
  if (!(confidence > 0 && confidence < 1)) {
    fail(ErrorCode::invalid_argument, "the confidence must be above 0 and below 1, but it is ", confidence);
  }
}

double critical_value(const Summary& summary, double confidence) {
  return two_sided_t(1 - confidence, test_df(summary));
}

Summary summarize(Passes& passes, RowPasses* rows, const Options& options, const SummaryOptions& wanted) {
  check_confidence(wanted.confidence);
  if (wanted.covariance < Covariance::classical || wanted.covariance > Covariance::cluster) {
    fail(ErrorCode::invalid_argument, "the kind of covariance is unknown");
  }
  if (wanted.clusters.count > 0 && wanted.covariance != Covariance::cluster) {
    fail(ErrorCode::invalid_argument, "clusters are given, but the covariance is not of the cluster kind");
  }
  return Statistics(passes, options, wanted).finish(rows);
}

}  // namespace linreg
