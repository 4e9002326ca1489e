#include "models/descent/objective.hpp"

namespace linreg {
namespace {

/// From the sums of Backend::gradient, by the kernel that a queued call runs on its backend.
Evaluation finish(const MatrixRef& sums, const Matrix& coefficients, double ridge, bool intercept) {
  const Index p = coefficients.rows();
  const Index k = coefficients.cols();
  Evaluation at{Matrix(p, k), 0};
  double* const slopes = at.gradient.data();
  CallFlags ignored{};
  const unified::FinishGradient kernel{sums,
                                       ref_of(coefficients),
                                       ridge,
                                       intercept,
                                       {strided(slopes + 1, p - 1, k, 1, p), strided(slopes, k, 1, p, 0)},
                                       {},
                                       column(&at.loss, 1),
                                       &ignored};
  for (Index j = 0; j < kernel.domain().cols; ++j) kernel(j, unified::OneLane());
  return at;
}

}  // namespace

Matrix to_coefficients(const Model& model, Index features, Range targets) {
  const auto [first, k] = targets;
  Matrix coefficients(features + 1, k);
  coefficients.row(0) = Vector::Map(model.intercepts.data() + first, k);
  coefficients.bottomRows(features) = Matrix::Map(model.coefficients.data() + first * features, features, k);
  return coefficients;
}

Model to_model(const Matrix& coefficients) {
  const auto w = coefficients.bottomRows(coefficients.rows() - 1).reshaped();
  const auto b = coefficients.row(0);
  return {{w.begin(), w.end()}, {b.begin(), b.end()}};
}

Evaluation evaluate(RowPasses& passes, const Matrix& coefficients, double ridge, bool intercept) {
  std::vector<double> sums = passes.gradient(span_of(coefficients), true);
  return finish(column_major_ref(sums.data(), coefficients.rows() + 2, coefficients.cols()), coefficients, ridge,
                intercept);
}

// With X and y centred, r = X w - y + e, where the constant e is the residual at the centres. So X^T S r is
// G w - X^T S y, and r^T S r is w . (G w - 2 X^T S y) + y^T S y + e^2 sum(s).
Evaluation evaluate(const Moments& moments, const Matrix& gram, const Matrix& coefficients, double ridge) {
  const Index d = moments.features;
  const Index k = moments.targets();
  const Eigen::Map<const Vector> scale(&moments.frame.scale[1], d + k);
  const Vector centre = Eigen::Map<const Vector>(&moments.frame.shift[1], d + k) + moments.offset;
  Matrix sums = Matrix::Ones(d + 3, k);  // As if the weights summed to 1.
  for (Index t = 0; t < k; ++t) {
    const double y_scale = scale[d + t];
    const Vector w = coefficients.col(t).tail(d).cwiseQuotient(scale.head(d)) * y_scale;
    const double e = coefficients(0, t) * y_scale + centre.head(d).dot(w) - centre[d + t];
    const Vector slope = gram * w - moments.cross.col(t);
    const double centred = w.dot(slope - moments.cross.col(t)) + moments.norm[d + t] * moments.norm[d + t];
    sums(d + 1, t) = ((centred < 0 ? 0 : centred) / moments.weight + e * e) / y_scale / y_scale;
    sums(0, t) = e / y_scale;
    sums.col(t).segment(1, d) = (slope / moments.weight + e * centre.head(d)).cwiseQuotient(scale.head(d)) / y_scale;
  }
  return finish(ref_of(sums), coefficients, ridge / moments.weight * moments.frame.weight_scale, moments.intercept);
}

}  // namespace linreg
