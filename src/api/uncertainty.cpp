// What can be had from a Summary afterwards.
#include <Eigen/Cholesky>

#include "data/checks.hpp"
#include "models/inference/restrictions.hpp"
#include "models/inference/summary.hpp"
#include "models/inference/wald.hpp"

namespace linreg {
namespace {

/// A Summary's parts as matrices. It may have been stored and read back, so their sizes are checked.
struct Parts {
  explicit Parts(const Summary& of)
      : summary(of), uncertainty(of.uncertainty), d(std::ssize(uncertainty.centre)), k(std::ssize(of.intercepts)) {
    const Index size = std::ssize(uncertainty.basis);
    width = size / (1 + d);
    const auto has = [](const std::vector<double>& values, Index count) { return std::ssize(values) == count; };
    if (k == 0 || width == 0 || size != width * (1 + d) || !has(uncertainty.units, k) ||
        !has(summary.residual_std, k) || !(summary.mean_weight > 0) ||
        !(uncertainty.middles.empty() || has(uncertainty.middles, k * width * width)) ||
        !(uncertainty.outside.empty() || has(uncertainty.outside, 1 + d))) {
      fail(ErrorCode::invalid_argument, "the summary is incomplete: it must come from `summarize`");
    }
    check_model({summary.coefficients, summary.intercepts}, d, k);  // A covariance needs no effects.
  }

  [[nodiscard]] Eigen::Map<const Matrix> basis() const { return {uncertainty.basis.data(), 1 + d, width}; }

  /// A basis in which the target's fit has the covariance unit^2 diag(signs). Only two-way clusters make any of those
  /// -1.
  [[nodiscard]] Matrix basis_for(Index target, Vector& signs) const {
    // A pivot this far under zero, as a share of the largest, is no rounding.
    constexpr double kLeastNegativeShare = 1e-12;
    signs.setOnes(width);
    if (uncertainty.middles.empty()) return basis();
    const auto middle = Matrix::Map(&uncertainty.middles[target * width * width], width, width);
    if (!middle.allFinite()) return Matrix::Constant(1 + d, width, kUnknown);
    const Eigen::LDLT<Matrix> parts(middle);
    if (parts.vectorD().minCoeff() < -kLeastNegativeShare * parts.vectorD().maxCoeff()) {
      Matrix vectors = middle;
      Vector values(width);
      make_host_backend(1)->syevd(ref_of(vectors), ref_of(values));
      signs = values.cwiseSign();
      return basis() * vectors * values.cwiseAbs().cwiseSqrt().asDiagonal();
    }
    const Matrix root = parts.transpositionsP().transpose() * Matrix(parts.matrixL());
    return basis() * root * parts.vectorD().cwiseMax(0).cwiseSqrt().asDiagonal();
  }

  /// With the models of some targets, and matrices that `local` holds or borrows.
  [[nodiscard]] Projection projection(const LocalPasses& local, Range targets, const Matrix& basis,
                                      Matrix gains) const {
    Frame frame(local.rows().columns());
    std::ranges::copy(uncertainty.centre, frame.shift.begin() + 1);
    Matrix models(1 + d, targets.count);
    for (Index i = 0; i < targets.count; ++i) {
      const auto w = Vector::Map(summary.coefficients.data() + (targets.first + i) * d, d);
      DoubleDouble at_centre{summary.intercepts[targets.first + i]};
      for (Index j = 0; j < d; ++j) at_centre += two_product(w[j], uncertainty.centre[j]);
      models.col(i) << rounded(at_centre), w;
    }
    Backend& backend = local.backend();
    return {std::move(frame), targets.count, lend(backend, basis), upload(backend, std::move(gains)),
            upload(backend, std::move(models))};
  }

  const Summary& summary;
  const Uncertainty& uncertainty;
  Index d, k, width;
};

void write_rows(LocalPasses& passes, const Projection& projection, const RowOutput& output, const OutputView& out) {
  if (passes.write_rows(projection, output, out)) return;
  passes.scan();
  fail(ErrorCode::overflow, "a prediction is too large for the output's type");
}

/// The weights of new rows. One of weight zero has noise without bound, and so no interval.
MatrixView checked_weights(const MatrixView& x, const MatrixView& weights, const Device& device) {
  check_weights(weights, x.rows);
  LocalPasses alone(device, {weights, {}, weights}, Work::reading);
  alone.scan();
  if (const Index zeros = x.rows - alone.weight_totals().rows; zeros > 0)
    fail(ErrorCode::invalid_data, "a prediction interval needs a positive weight, but ", zeros,
         " of the weights are 0");
  return weights;
}

void check_width(const OutputView& out, Index rows, Index wanted) {
  check_output(out, rows);
  if (out.cols != wanted)
    fail(ErrorCode::invalid_argument, "the output must have ", wanted, " columns, not ", out.cols);
}

/// Only a summary with degrees of freedom needs its parts for a test.
void check_testable(const Summary& summary, Index target) {
  const Index k = std::ssize(summary.intercepts);
  if (k == 0 || summary.std_errors.coefficients.size() != summary.coefficients.size())
    fail(ErrorCode::invalid_argument, "the summary is incomplete: it must come from `summarize`");
  if (target < 0 || target >= k) fail(ErrorCode::invalid_argument, "there is no target ", target);
  if (summary.df_residual > 0) (void)Parts(summary);
}

}  // namespace

JointTest joint_test(const Summary& summary, const MatrixView& matrix, const std::vector<double>& values,
                     Index target) {
  return guarded([&] {
    check_testable(summary, target);
    return wald_test(summary, to_restrictions(matrix, values, features_of(summary)), target);
  });
}

JointTest joint_test(const Summary& summary, std::string_view restrictions, const std::vector<std::string>& features,
                     Index target) {
  return guarded([&] {
    check_testable(summary, target);
    if (std::ssize(features) != features_of(summary)) {
      fail(ErrorCode::invalid_argument, "the fit has ", features_of(summary), " columns, but the test was given ",
           features.size(), " names for them");
    }
    return wald_test(summary, parse_restrictions(restrictions, features), target);
  });
}

std::vector<double> covariance(const Summary& summary, Index target) {
  return guarded([&] {
    const Parts parts(summary);
    const Index d = parts.d;
    if (target < 0 || target >= parts.k) fail(ErrorCode::invalid_argument, "there is no target ", target);
    if (summary.std_errors.coefficients.size() != summary.coefficients.size() ||
        std::ssize(summary.std_errors.intercepts) != parts.k) {
      fail(ErrorCode::invalid_argument, "the summary has no standard errors");
    }
    check_memory(2 * static_cast<double>(d) * static_cast<double>(d), Rows::of_shape(summary.rows, d, parts.k));
    Vector signs;
    const Matrix basis = parts.basis_for(target, signs) * parts.uncertainty.units[target];
    Matrix rows(d + 1, parts.width);
    rows << basis.bottomRows(d),
        basis.row(0) - Vector::Map(parts.uncertainty.centre.data(), d).transpose() * basis.bottomRows(d);
    for (Index j = 0; j <= d; ++j) {
      const double error =
          j < d ? summary.std_errors.coefficients[target * d + j] : summary.std_errors.intercepts[target];
      if (std::isnan(error)) rows.row(j).setConstant(kUnknown);
    }
    return to_vector(Matrix(rows * signs.asDiagonal()) * rows.transpose());
  });
}

void intervals(const MatrixView& x, const Summary& summary, Interval kind, double confidence, const OutputView& out,
               const Device& device, const std::optional<MatrixView>& weights) {
  guarded([&] {
    const Parts parts(summary);
    Rows rows{checked_features(x), {}, {}};
    check_model(summary, x.cols, parts.k);
    check_width(out, x.rows, 2 * parts.k);
    check_confidence(confidence);
    if (kind != Interval::confidence && kind != Interval::prediction)
      fail(ErrorCode::invalid_argument, "the kind of interval is unknown");
    if (weights && kind == Interval::prediction) rows.weights = checked_weights(rows.x, *weights, device);
    const double usual_weight = rows.weighted() ? 1 : summary.mean_weight;
    // Robust errors have a basis for each target, and so take a pass for each.
    const Index together = parts.uncertainty.middles.empty() ? parts.k : 1;
    for (Index first = 0; first < parts.k; first += together) {
      const std::vector<double>& outside = parts.uncertainty.outside;
      Vector signs;
      Matrix basis = parts.basis_for(first, signs);
      basis.conservativeResize(Eigen::NoChange, parts.width + (outside.empty() ? 0 : 1));
      std::ranges::copy(outside, basis.data() + parts.width * basis.rows());
      Matrix gains = Matrix::Zero(basis.cols(), 2);
      gains.col(0).head(parts.width) = signs;
      gains.col(1).tail(basis.cols() - parts.width).setOnes();
      Matrix widths(together, 2);
      for (Index t = 0; t < together; ++t) {
        const double unit = parts.uncertainty.units[first + t];
        const double deviation = summary.residual_std[first + t] / std::sqrt(usual_weight);
        const double noise = kind == Interval::prediction && unit > 0 ? deviation / unit : 0;
        widths.row(t) << critical_value(summary, confidence) * unit, noise * noise;
      }
      const OutputView part = out.slice_cols(2 * first, 2 * together);
      with_cpu_fallback(device, rows, Work::multiplying, [&](const Device& chosen) {
        LocalPasses local(chosen, rows, Work::multiplying, part);
        const DenseMatrix held = lend(local.backend(), widths);
        write_rows(local, parts.projection(local, {first, together}, basis, gains),
                   IntervalOutput{held.col(0), held.col(1)}, part);
      });
    }
  });
}

void diagnose(const MatrixView& x, const MatrixView& y, const Summary& summary, const OutputView& out,
              const Options& options) {
  guarded([&] {
    const Parts parts(summary);
    const Rows rows = checked_problem(x, y, options);
    check_model(summary, x.cols, y.cols);
    check_width(out, x.rows, parts.k + 1);
    const Matrix basis = parts.basis();
    with_cpu_fallback(options.device, rows, Work::multiplying, [&](const Device& chosen) {
      LocalPasses local(chosen, rows, Work::multiplying, out);
      write_rows(local, parts.projection(local, {0, parts.k}, basis, Matrix::Ones(parts.width, 1)),
                 DiagnosticsOutput{parts.k, local.rows().masked}, out);
    });
  });
}

}  // namespace linreg
