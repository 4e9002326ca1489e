#include "solve/dual_equations.hpp"

#include "backend/accuracy.hpp"

namespace linreg {
namespace {

/// RowSpace takes only a B for which a step of refinement gains six digits or more.
constexpr int kMostSteps = 4;

}  // namespace

bool ColumnSizes::are_in_range() const {
  for (Index j = 0; j < means.size(); ++j) {
    if (!is_within(typical[j], kMagnitudeRange) && !(means[j] == 0 && norms[j] == 0)) return false;
  }
  return true;
}

ColumnSizes RowWeights::centre(const DenseMatrix& columns) const {
  Backend& backend = columns.backend();
  const double weight = weights.sum();
  const Vector roots = weights.cwiseSqrt();
  const DenseMatrix found = backend.allocate(columns.cols, 2);
  backend.run(unified::CentreAndReflect{columns, lend(backend, weights), lend(backend, roots), lend(backend, reflector),
                                        weight, found});
  const Matrix on_host = to_host(found);
  const auto means = on_host.col(0).array();
  const auto norms = on_host.col(1).array();
  return {means, norms, (norms.square() / weight + means.square()).sqrt()};
}

Vector DualEquations::peaks() const {
  return columns.means.binaryExpr(columns.norms / std::sqrt(weight),
                                  [](double mean, double spread) { return estimated_peak(mean, spread); });
}

double DualEquations::hidden_error(bool reads, Backend& host) const {
  Vector unseen(b.cols);
  host.run(unified::Probes{ref_of(unseen)});
  unseen = kRoundoff * columns.norms.cwiseProduct(unseen);
  if (reads) unseen -= product_on_host(transposed(b), solve_normal_equations(u, product_on_host(b, unseen)));
  return std::max({unseen.cwiseProduct(peaks()).lpNorm<Eigen::Infinity>(), std::abs(columns.means.dot(unseen)),
                   columns.means.cwiseProduct(unseen).norm()});
}

std::optional<Model> DualEquations::solve(const Matrix& y, const ColumnSizes& targets, Backend& host) const {
  const Index d = b.cols;
  const Vector& means = columns.means;
  const Vector peaks = this->peaks();
  Model model{std::vector<double>(d * y.cols(), 0.0), std::vector<double>(y.cols())};
  auto w = Matrix::Map(model.coefficients.data(), d, y.cols());
  Matrix dual = Matrix::Zero(b.rows, y.cols());
  Matrix residuals = y;
  double hidden = hidden_error(false, host);
  for (int step = 0; step <= kMostSteps; ++step) {
    if (step == 2) hidden = hidden_error(true, host);  // The first may be too cautious.
    const Matrix dual_change = solve_normal_equations(u, residuals);
    const Matrix change = product_on_host(transposed(b), dual_change);
    dual += dual_change;
    w += change;
    bool settled = step > 0;
    for (Index t = 0; t < y.cols() && settled; ++t) {
      DoubleDouble intercept{targets.means[t]};
      for (Index j = 0; j < d; ++j) intercept -= two_product(means[j], w(j, t));
      model.intercepts[t] = rounded(intercept);
      const double shown =
          std::max(change.col(t).cwiseProduct(peaks).lpNorm<Eigen::Infinity>(), std::abs(means.dot(change.col(t))));
      const double largest = std::max({targets.typical[t], std::abs(model.intercepts[t]),
                                       w.col(t).cwiseAbs().cwiseProduct(columns.typical).maxCoeff()});
      settled = meets_contract(shown + hidden * dual.col(t).norm(), largest);
    }
    if (settled) return model;
    residuals = y - penalty * dual - product_on_host(b, w);
  }
  return std::nullopt;
}

}  // namespace linreg
