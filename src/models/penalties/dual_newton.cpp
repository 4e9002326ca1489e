// For a residual r, each coefficient v_j(r) minimises (a_j . r) v_j plus its term. The solution has r = A v(r) - b,
// which is where the gradient of a convex, piecewise quadratic function vanishes.
#include "models/penalties/dual_newton.hpp"

#include "backend/accuracy.hpp"
#include "base/interrupt.hpp"
#include "data/checks.hpp"

namespace linreg::penalties {
namespace {

constexpr int kMostSteps = 200;
constexpr int kBisections = 40;
constexpr std::size_t kColumnsAtOnce = 512;
/// A column with no ridge borrows one about its last value, as in the proximal-point method (Rockafellar, 1976). This
/// share of the least curvature that the others can leave it gains three digits with each step.
constexpr double kBorrowedShare = 1e-3;

/// I + A_F diag(l2)^-1 A_F^T, which follows F as it changes.
class NewtonMatrix {
 public:
  NewtonMatrix(const Factor& factor, Index features, Backend& host)
      : factor_(factor), host_(host), is_free_(features), sum_(Matrix::Identity(factor.height(), factor.height())) {}

  Vector solve(const Terms& terms, const Vector& v, const Vector& right) {
    for (const bool enters : {true, false}) {
      Indices changed;
      for (Index j = 0; j < v.size(); ++j) {
        if (terms[j].is_smooth_at(v[j]) == enters && is_free_[j] != enters) changed.push_back(j);
        if (changed.empty() || (changed.size() < kColumnsAtOnce && j + 1 < v.size())) continue;
        poll_interrupt();
        Matrix columns = factor_.columns(changed);
        for (Index c = 0; c < columns.cols(); ++c) {
          columns.col(c) /= std::sqrt(terms[changed[c]].l2);
          is_free_[changed[c]] = enters;
        }
        sum_ += (enters ? 1 : -1) * map_of(gram_of(transposed(lend(host_, columns))));
        u_ = {};
        changed.clear();
      }
    }
    if (u_.empty()) u_ = cholesky(upload(host_, sum_));
    return solve_normal_equations(u_, right);
  }

 private:
  const Factor& factor_;
  Backend& host_;
  std::vector<bool> is_free_;
  Matrix sum_;
  DenseMatrix u_;
};

}  // namespace

std::optional<Solution> solve_dual(const Design& design, Index target, Terms terms, const Vector& start, Backend& host,
                                   Index& steps) {
  const Factor& factor = *design.factor;
  const Index d = design.features();
  check_memory(4 * std::pow(factor.height(), 2), Rows::of_shape(factor.height(), d, 1));
  Indices borrowers;
  double softness = 1;
  for (Index j = 0; j < d; ++j) {
    if (terms[j].l2 == 0) borrowers.push_back(j);
    if (terms[j].l2 > 0) softness += design.lengths[j] * design.lengths[j] / terms[j].l2;
  }
  for (const Index j : borrowers) {
    terms[j].l2 = kBorrowedShare / softness;
    terms[j].prior = start[j];
  }

  Vector r = factor.residuals(start, target, host);
  Vector g = factor.correlate(r);
  Vector v(d);
  NewtonMatrix matrix(factor, d, host);
  double last_error = kInfinity;
  for (int step = 0; step < kMostSteps; ++step, ++steps) {
    for (Index j = 0; j < d; ++j) v[j] = terms[j].minimiser(g[j]);
    const Vector miss = factor.residuals(v, target, host) - r;
    const double size = design.lengths[d + target] + v.cwiseProduct(design.lengths.head(d)).norm();
    double error = miss.norm();
    if (!std::isfinite(error)) break;
    const bool is_settled = error <= kMostSlope * size && !converges(error, last_error);
    const bool is_solved = is_settled || error <= kSlopeNoise * size;
    last_error = error;
    if (is_solved) {
      error = 0;
      for (const Index j : borrowers) error = std::max(error, std::abs(v[j] - terms[j].prior) * design.lengths[j]);
      if (error <= kContractError * size) return Solution{std::move(v), std::move(g), r.squaredNorm()};
      for (const Index j : borrowers) terms[j].prior = v[j];
      last_error = kInfinity;
      continue;
    }

    const Vector change = matrix.solve(terms, v, miss);
    const Vector turn = factor.correlate(change);
    const auto slope_at = [&](double share) {
      double slope = share * change.squaredNorm() - change.dot(miss);
      for (Index j = 0; j < d; ++j) slope -= turn[j] * (terms[j].minimiser(g[j] + share * turn[j]) - v[j]);
      return slope;
    };
    double low = 0;
    double share = 1;
    for (int i = 0; i < kBisections && (i > 0 || slope_at(1) > 0); ++i) {
      const double middle = (low + share) / 2;
      (slope_at(middle) > 0 ? share : low) = middle;
    }
    r += share * change;
    g += share * turn;
  }
  return std::nullopt;
}

}  // namespace linreg::penalties
