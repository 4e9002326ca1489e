#include "models/inference/summary.hpp"

#include <numbers>

#include "cpu/factorizations.hpp"
#include "data/bins.hpp"
#include "models/inference/distributions.hpp"
#include "solve/cholesky_qr.hpp"
#include "solve/closed_form.hpp"

namespace linreg {
namespace {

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
    for (Index t = 0; t < moments_.targets(); ++t) describe_fit(t);
    describe_coefficients();
    for (Index j = 0; j < d_; ++j) {
      out_.variance_inflation.push_back(estimable_[1 + j] ? plain_squares_[1 + j] * moments_.norm[j] * moments_.norm[j]
                                                          : kUnknown);
    }
    Uncertainty& uncertainty = out_.uncertainty;
    for (Index j = 0; j < d_; ++j) uncertainty.centre.push_back(moments_.frame.shift[1 + j] / moments_.scale(j));
    uncertainty.basis = to_vector(scales().asDiagonal() * basis_ * std::sqrt(moments_.frame.weight_scale));
    out_.passes = form_.passes.count();
    return std::move(out_);
  }

 private:
  [[nodiscard]] Eigen::Map<const Vector> scales() const { return {moments_.frame.scale.data(), 1 + d_}; }

  /// The matrix that makes the columns [1, X - shift] orthonormal.
  [[nodiscard]] Matrix basis_of(const TriangularFactor& factor) const {
    Matrix inverse = inverse_of_upper(factor.u(), form_.passes.threads());
    inverse.array().colwise() /= factor.norm().array();
    return form_.on_rows(inverse, factor.columns());
  }

  void find_basis() {
    // The inverse of a Cholesky factor loses the digits of the Gram matrix's condition, and QR's only half of them.
    const TriangularFactor& kept = form_.basis.kept;
    if (kept.gram_condition() == TriangularFactor::kFromGram && kept.inverse_norm() > std::sqrt(1e5))
      better_ = reorthogonalise(form_.passes, moments_, kept.columns());
    basis_ = basis_of(factor());
    plain_squares_ = row_squares(basis_);
    if (options_.ridge > 0 && out_.rank > 0) basis_ = basis_of(form_.with_penalty(factor()));
  }

  [[nodiscard]] const TriangularFactor& factor() const { return better_ ? *better_ : form_.basis.kept; }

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
    const Index width = basis_.cols();
    const auto n = static_cast<double>(out_.rows);
    Projection projection{moments_.frame, kind == Covariance::cluster ? Sink::runs : Sink::meat, moments_.targets(),
                          to_vector(basis_), std::vector<double>(width, 1.0)};
    projection.power = kind == Covariance::hc2 ? 1 : kind == Covariance::hc3 ? 2 : 0;
    for (const Regression& fit : form_.fits) fit.append_dense(moments_, projection.coefficients);
    check_memory(4 * static_cast<double>(moments_.targets() * width * width), rows->rows());

    std::vector<double>& middles = out_.uncertainty.middles;
    double correction = kind == Covariance::hc1 ? n / df_ : 1;
    if (std::isnan(df_)) {
      correction = kUnknown;
    } else if (kind == Covariance::cluster) {
      ClusterMeat meat = rows->cluster_meat(projection);
      const auto clusters = static_cast<double>(meat.count);
      correction = clusters > 1 ? clusters / (clusters - 1) * (n - 1) / df_ : kUnknown;
      f_df_ = clusters - 1 >= static_cast<double>(out_.rank) ? clusters - 1 : kUnknown;
      middles = std::move(meat.finished.sums);
    } else {
      middles = rows->project(projection).sums;
    }
    middles.resize(moments_.targets() * width * width);
    for (Index t = 0; t < moments_.targets(); ++t) {
      auto middle = Matrix::Map(&middles[t * width * width], width, width);
      middle = Matrix(middle.selfadjointView<Eigen::Lower>()) * correction;
    }
  }

  [[nodiscard]] Eigen::Map<const Matrix> middle(Index t) const {
    return {&out_.uncertainty.middles[t * basis_.cols() * basis_.cols()], basis_.cols(), basis_.cols()};
  }
  [[nodiscard]] bool is_robust() const { return !out_.uncertainty.middles.empty(); }

  /// Wald's statistic for all coefficients, over their number.
  [[nodiscard]] double f_statistic(Index t) const {
    const Index r = out_.rank;
    if (r == 0 || std::isnan(f_df_)) return kUnknown;
    // The fit in the orthonormal basis, whose covariance is the middle.
    const Vector explained =
        factor().u().triangularView<Eigen::Upper>() * rounded(form_.fits[t].w).cwiseProduct(factor().norm());
    if (!is_robust()) return explained.squaredNorm() / static_cast<double>(r) / (squares_[t] / df_);
    Matrix root = middle(t).bottomRightCorner(r, r);
    Vector solved = explained;
    const bool regular = cholesky_on_host(r, span_of(root), span_of(solved), form_.passes.threads()) &&
                         (root.diagonal().array().square() > 1e-12 * middle(t).diagonal().maxCoeff()).all();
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
        basis_.row(0) - Vector::Map(&moments_.frame.shift[1], d_).transpose() * basis_.bottomRows(d_);
    Vector lengths = plain_squares_.cwiseSqrt();  // There are no errors under a ridge.
    lengths[0] = at_zero.stableNorm();
    Matrix rows;
    if (is_robust()) {
      (rows = basis_).row(0) = at_zero;
      rows.array().colwise() /= lengths.array();
    }
    const double steps = reach(out_, wanted_.confidence);
    for (Index t = 0; t < moments_.targets(); ++t) {
      Vector variances = Vector::Constant(1 + d_, squares_[t] / df_);
      if (is_robust())
        variances = product(rows, middle(t), form_.passes.threads()).cwiseProduct(rows).rowwise().sum().cwiseAbs();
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
  std::optional<TriangularFactor> better_;  // Than the fit's own factor, where that is needed.
  Matrix basis_;
  Vector plain_squares_;         // Of its rows, as they are without a ridge.
  std::vector<bool> estimable_;  // The intercept first.
};

}  // namespace

void check_confidence(double confidence) {
  if (!(confidence > 0 && confidence < 1)) {
    fail(ErrorCode::invalid_argument, "the confidence must be above 0 and below 1, but it is ", confidence);
  }
}

double reach(const Summary& summary, double confidence) { return two_sided_t(1 - confidence, test_df(summary)); }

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

Summary summarize(const MatrixView& x, const MatrixView& y, const Options& options, const SummaryOptions& summary) {
  Call call{x, y, options, Work::multiplying, [&] { return to_bytes(summary.covariance, summary.confidence); }};
  if (summary.covariance == Covariance::cluster) call.labels = summary.clusters;
  return run(call, [&](RowPasses& passes) { return summarize(passes, &passes, options, summary); });
}

}  // namespace linreg
