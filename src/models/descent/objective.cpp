#include "models/descent/objective.hpp"

namespace linreg {
namespace {

/// From [1 X]^T S r and r^T S r, both already divided by the sum of the weights, as is `ridge`.
Evaluation add_penalty(Matrix products, Vector squares, const Matrix& coefficients, double ridge, bool intercept) {
  const Index d = coefficients.rows() - 1;
  double loss = squares.sum();
  if (ridge > 0) {
    products.bottomRows(d) += ridge * coefficients.bottomRows(d);
    loss += ridge * coefficients.bottomRows(d).squaredNorm();
  }
  if (!intercept) products.row(0).setZero();
  products *= 2;
  return {std::move(products), std::move(squares), loss};
}

}  // namespace

Matrix to_coefficients(const Model& model, Index features) {
  const Index k = std::ssize(model.intercepts);
  Matrix coefficients(features + 1, k);
  coefficients.row(0) = Eigen::Map<const Vector>(model.intercepts.data(), k);
  coefficients.bottomRows(features) = Eigen::Map<const Matrix>(model.coefficients.data(), features, k);
  return coefficients;
}

Model to_model(const Matrix& coefficients) {
  const auto w = coefficients.bottomRows(coefficients.rows() - 1).reshaped();
  const auto b = coefficients.row(0);
  return {{w.begin(), w.end()}, {b.begin(), b.end()}};
}

Evaluation evaluate(RowPasses& passes, const Matrix& coefficients, double ridge, bool intercept) {
  const Index p = coefficients.rows();
  const std::vector<double> values = passes.gradient(span_of(coefficients), true);
  const Eigen::Map<const Matrix> sums(values.data(), p + 2, coefficients.cols());
  const double weight = sums(p + 1, 0);
  // An infinite sum of weights would turn everything into a plausible zero.
  const double divisor = std::isfinite(weight) ? weight : 0.0;
  return add_penalty(sums.topRows(p) / divisor, sums.row(p).transpose() / divisor, coefficients, ridge / divisor,
                     intercept);
}

// With X and y centred, r = X w - y + e, where the constant e is the residual at the centres. So X^T S r is
// G w - X^T S y, and r^T S r is w . (G w - 2 X^T S y) + y^T S y + e^2 sum(s).
Evaluation evaluate(const Moments& moments, const Matrix& gram, const Matrix& coefficients, double ridge) {
  const Index d = moments.features;
  const Index k = moments.targets();
  const Eigen::Map<const Vector> scale(&moments.frame.scale[1], d + k);
  const Vector centre = Eigen::Map<const Vector>(&moments.frame.shift[1], d + k) + moments.offset;
  Matrix products(d + 1, k);
  Vector squares(k);
  for (Index t = 0; t < k; ++t) {
    const double y_scale = scale[d + t];
    const Vector w = coefficients.col(t).tail(d).cwiseQuotient(scale.head(d)) * y_scale;
    const double e = coefficients(0, t) * y_scale + centre.head(d).dot(w) - centre[d + t];
    const Vector slope = gram * w - moments.cross.col(t);
    const double centred = w.dot(slope - moments.cross.col(t)) + moments.norm[d + t] * moments.norm[d + t];
    squares[t] = ((centred < 0 ? 0 : centred) / moments.weight + e * e) / y_scale / y_scale;
    products(0, t) = e / y_scale;
    products.col(t).tail(d) = (slope / moments.weight + e * centre.head(d)).cwiseQuotient(scale.head(d)) / y_scale;
  }
  return add_penalty(std::move(products), std::move(squares), coefficients,
                     ridge / moments.weight * moments.frame.weight_scale, moments.intercept);
}

}  // namespace linreg
