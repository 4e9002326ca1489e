#include "solve/dual_findings.hpp"

#include "solve/dual_rows.hpp"

namespace linreg {
namespace {

/// More than the length of each column of P, from its products with random vectors. Their root mean square is under a
/// tenth of that length for one column in ten million.
Vector bound_projector_columns(const RowProjector& projector, Backend& host) {
  constexpr Index kProbes = 8;
  constexpr double kMargin = 10;
  Matrix z(projector.b.cols, kProbes);
  host.run(unified::Probes{ref_of(z)});
  z = product_on_host(transposed(projector.b), projector.solve(product_on_host(projector.b, z)));
  return kMargin * (row_squares(z) / kProbes).cwiseSqrt();
}

}  // namespace

// Columns fall into separate dependencies only where P has zeros. So those that it reaches from one column, or from a
// mix v of those that it has reached, belong to one.
//
// Entry j of P v is b_j . a, where a = (B B^T)^+ B v. It errs by the rounding of b_j times a. The rounding of B v and
// of the equations reaches it through (B B^T)^+ b_j, which is no longer than 1 / s or |b_j| / s^2 for the least
// singular value s. That bound is far too high for tiny columns among correlated ones, so it is measured if it fails.
// Nearly square rows leave P close to I, and what joins its columns is so small that a must also be refined.
bool is_one_dependency(const RowProjector& projector, const Vector& norms, Backend& host) {
  constexpr int kMostProducts = 6;
  constexpr int kPlainProducts = 3;
  constexpr int kRefiningSteps = 2;
  constexpr double kColumnError = 100 * kRoundoff;
  const DenseMatrix& b = projector.b;
  const double least = projector.least_singular_value;
  Indices varying = first_indices(b.cols);
  std::erase_if(varying, [&](Index j) { return norms[j] == 0; });
  if (std::ssize(varying) <= projector.rank) return false;  // As many columns as the rank are independent.
  // A column of ordinary length is the least likely to stand alone.
  std::ranges::nth_element(varying, varying.begin() + std::ssize(varying) / 2, {}, [&](Index j) { return norms[j]; });
  const Index chosen = varying[varying.size() / 2];
  Matrix mix = to_host(b.share(b.col(chosen)));
  double mixed_length = norms[chosen];
  Eigen::Array<bool, Eigen::Dynamic, 1> reached = norms.array() == 0;
  Vector exposure = (norms / least).cwiseMin(1);
  for (int products = 1;; ++products) {
    Matrix dual = projector.solve(mix);
    Vector projected = product_on_host(transposed(b), dual);
    double error = projector.error;
    for (int step = 0; step < kRefiningSteps && products > kPlainProducts; ++step) {
      const Matrix change = projector.solve(mix - product_on_host(b, projected));
      mixed_length = std::max(mixed_length, projected.cwiseProduct(norms).norm());
      dual += change;
      projected += product_on_host(transposed(b), change);
      error *= projector.error;
    }
    const double through_others = error * projected.norm() + kColumnError * mixed_length / least;
    const Vector noise = kColumnError * dual.norm() * norms + through_others * exposure;
    reached = reached || projected.array().abs() > noise.array();
    if (reached.all()) return true;
    if (products == kMostProducts) return false;
    if (products == 2) exposure = exposure.cwiseMin(bound_projector_columns(projector, host));
    const Vector shares = reached.select(probe(b.cols, host).cwiseProduct(inverses_or_zeros(norms)), 0.0);
    mix = product_on_host(b, shares);
    mixed_length = shares.cwiseProduct(norms).norm();
  }
}

std::vector<Dependency> list_dependencies(const Vector& norms, bool joins_the_rest) {
  std::vector<Dependency> all;
  Indices varying;
  for (Index j = 0; j < norms.size(); ++j) norms[j] > 0 ? varying.push_back(j) : all.push_back({{j}, true});
  if (joins_the_rest) all.push_back({std::move(varying), true});
  return all;
}

double estimate_unit_condition(const DenseMatrix& b, const DenseMatrix& gram, const DenseMatrix& u, const Vector& norms,
                               bool is_regular, Backend& host) {
  // The Gram matrix of the unit columns is summed while that takes no more multiplications than this.
  constexpr double kMostWork = 3e7;
  constexpr int kSteps = 3;
  const Vector units = inverses_or_zeros(norms);
  const Index r = b.rows;
  // Some of the columns, four for each row, usually span the rest well enough.
  const Index step = std::max(Index{1}, b.cols / (4 * r));
  MatrixRef some = b;
  some.cols /= step;
  some.col_stride *= step;
  if (is_regular && static_cast<double>(r * r) * static_cast<double>(some.cols) <= kMostWork) {
    const DenseMatrix unit = scaled(b.share(some), {}, units(Eigen::seqN(0, some.cols, step)));
    const double condition = FactorCondition(cholesky(row_products(unit))).condition;
    if (condition < kMostDualCondition) return condition;
  }
  // The combinations of rows that are longest and shortest in B are nearly so with unit columns too.
  Matrix ends = probe(r, host).replicate(1, 2);
  for (int i = 0; i < kSteps; ++i) {
    ends.col(0) = product_on_host(gram, ends.col(0)).stableNormalized();
    ends.col(1) = solve_normal_equations(u, ends.col(1)).stableNormalized();
  }
  const Vector lengths = (units.asDiagonal() * product_on_host(transposed(b), ends)).colwise().norm();
  return lengths.maxCoeff() / lengths.minCoeff();
}

}  // namespace linreg
