#include "support/precise.hpp"

#include <boost/multiprecision/cpp_bin_float.hpp>
#include <boost/multiprecision/eigen.hpp>
#include <map>

namespace linreg::test {
namespace {

using Real = boost::multiprecision::cpp_bin_float_50;
using Reals = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic>;

Reals widen(const Matrix& values) { return values.cast<Real>(); }

Reals product(const Reals& a, const Reals& b) { return a.lazyProduct(b); }

/// By Gauss-Jordan elimination without pivoting, whose error does not depend on the units of the columns. Every
/// leading block must be regular.
Reals invert(Reals a) {
  for (Index p = 0; p < a.rows(); ++p) {
    const Real reciprocal = 1 / std::exchange(a(p, p), 1);
    a.row(p) *= reciprocal;
    for (Index i = 0; i < a.rows(); ++i) {
      if (i == p) continue;
      const Real factor = std::exchange(a(i, p), 0);
      a.row(i) -= factor * a.row(p);
    }
  }
  return a;
}

/// The sum of s_i r_i^2 over the column `t` of r.
Real squares(const Reals& r, Index t, const Reals& s) {
  Real sum = 0;
  for (Index i = 0; i < r.rows(); ++i) sum += s(i) * r(i, t) * r(i, t);
  return sum;
}

std::vector<Index> rows_with_weight(const Problem& problem) {
  std::vector<Index> rows;
  for (Index i = 0; i < problem.x.rows(); ++i) {
    if (problem.weights.size() == 0 || problem.weights[i] > 0) rows.push_back(i);
  }
  return rows;
}

Reals weights_of(const Problem& problem) {
  return widen(problem.weights.size() > 0 ? problem.weights : Vector::Ones(problem.x.rows()));
}

}  // namespace

PreciseFit precise_fit(const Problem& problem) {
  const Problem counted = problem.rows(rows_with_weight(problem));
  const Index n = counted.x.rows();
  const Index d = counted.x.cols();
  Matrix predictors = Matrix::Ones(n, d + (problem.intercept ? 1 : 0));
  predictors.leftCols(d) = counted.x;
  const Reals z = widen(predictors);
  const Reals y = widen(counted.y);
  const Reals s = weights_of(counted);
  const Reals weighted = (s.asDiagonal() * z).transpose();
  Reals gram = product(weighted, z);
  for (Index j = 0; j < d; ++j) gram(j, j) += problem.ridge;
  const Reals inverse = invert(gram);
  const Reals w = product(inverse, product(weighted, y));
  const Reals residuals = y - product(z, w);
  Reals centred = y;
  if (problem.intercept) centred -= product(widen(Vector::Ones(n)), product(s.transpose(), y) / s.sum());

  PreciseFit fit;
  for (Index t = 0; t < y.cols(); ++t) {
    const Real unexplained = squares(residuals, t, s);
    const Real variance = unexplained / (n - z.cols());
    for (Index j = 0; j <= d; ++j) {
      const bool fitted = j < z.cols();
      (j < d ? fit.coefficients : fit.intercepts).push_back(fitted ? static_cast<double>(w(j, t)) : 0);
      (j < d ? fit.std_errors.coefficients : fit.std_errors.intercepts)
          .push_back(fitted ? static_cast<double>(sqrt(variance * inverse(j, j))) : 0);
    }
    fit.residual_std.push_back(static_cast<double>(sqrt(variance)));
    fit.r_squared.push_back(static_cast<double>(1 - unexplained / squares(centred, t, s)));
  }
  return fit;
}

// Ridge's dual equations are (X X^T + penalty S^-1) a + b = y and sum(a) = 0, for the weights S. Let M be the rows'
// block in the inverse of their matrix, so that a = M y. The residuals are penalty S^-1 a. By block elimination, the
// fit without the rows F leaves them the residuals (M_FF)^-1 a_F.
PreciseValidation precise_validation(const Problem& problem, const std::vector<Index>& folds,
                                     const std::vector<double>& penalties) {
  const std::vector<Index> rows = rows_with_weight(problem);
  const Problem counted = problem.rows(rows);
  const Index n = std::ssize(rows);
  const Index k = problem.y.cols();
  const Reals s = weights_of(counted);
  const Index order = n + (problem.intercept ? 1 : 0);
  Reals kernel = widen(Matrix::Ones(order, order) - Matrix::Identity(order, order));
  kernel.topLeftCorner(n, n) = product(widen(counted.x), widen(counted.x.transpose()));
  std::map<Index, std::vector<Index>> members;
  for (Index i = 0; i < n; ++i) members[folds[rows[i]]].push_back(i);

  PreciseValidation found;
  found.fold_scores.resize(members.size() * penalties.size() * k);
  for (Index l = 0; l < std::ssize(penalties); ++l) {
    const Reals diagonal = s.cwiseInverse() * Real(penalties[l]);
    Reals system = kernel;
    for (Index i = 0; i < n; ++i) system(i, i) += diagonal(i);
    const Reals m = invert(system).topLeftCorner(n, n);
    const Reals a = product(m, widen(counted.y));
    Real free = 0;  // 1 - trace(hat matrix) / n.
    for (Index i = 0; i < n; ++i) free += diagonal(i) * m(i, i) / n;
    for (Index t = 0; t < k; ++t) {
      found.generalized.push_back(
          static_cast<double>(squares(diagonal.asDiagonal() * a, t, s) / s.sum() / free / free));
      Real total = 0;
      Index at = l * k + t;
      for (const auto& [label, fold] : members) {
        const Reals fold_weights = s(fold, Eigen::all);
        const Real sum = squares(product(invert(m(fold, fold)), a(fold, Eigen::all)), t, fold_weights);
        found.fold_scores[at] = static_cast<double>(sum / fold_weights.sum());
        at += std::ssize(penalties) * k;
        total += sum;
      }
      found.scores.push_back(static_cast<double>(total / s.sum()));
    }
  }
  return found;
}

}  // namespace linreg::test
