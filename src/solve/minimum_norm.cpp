#include "solve/minimum_norm.hpp"

#include <cmath>

#include "backend/accuracy.hpp"
#include "base/errors.hpp"
#include "data/lease.hpp"

namespace linreg {
namespace {

/// A penalty this heavy already makes its coefficient vanish, and the cap keeps it finite.
constexpr double kHeaviestRoot = 0x1p1000;

/// I + T T^T is well conditioned, so a step gains ten digits or more. After one this small, the error is under f64's.
constexpr double kSettledShare = 1e-10;
constexpr int kMostNormRounds = 4;

/// This link's entry of T^T w_kept. As in Dot2 (Ogita, Rump and Oishi, 2005), the errors are summed apart, so that each
/// term waits for only one addition.
DoubleDouble share_of(const ColumnDependency& link, const DoubleDoubles& kept_share) {
  double sum = 0;
  double errors = 0;
  for (std::size_t i = 0; i < link.t.size(); ++i) {
    const DoubleDouble term = link.t[i] * kept_share[link.support[i]];
    const DoubleDouble next = two_sum(sum, term.high);
    sum = next.high;
    errors += next.low + term.low;
  }
  return two_sum(sum, errors);
}

}  // namespace

MinimumNormMap::MinimumNormMap(const Moments& moments, Indices kept, std::vector<ColumnDependency> links,
                               Penalty penalty)
    : moments_(moments),
      kept_(std::move(kept)),
      links_(std::move(links)),
      ridge_(penalty.ridge),
      standardized_(penalty.standardized) {
  if (links_.empty()) return;
  const Index rank = std::ssize(kept_);
  Matrix stacked = Matrix::Identity(rank + std::ssize(links_), rank);
  Index row = rank;
  for (ColumnDependency& link : links_) {
    for (std::size_t i = 0; i < link.t.size(); ++i) {
      const Index j = kept_[link.support[i]];
      link.t[i] = times_two_to(link.t[i] * (factor(j) / factor(link.column)), exponent(j) - exponent(link.column));
      stacked(row, link.support[i]) = link.t[i].high;
    }
    ++row;
  }
  const std::unique_ptr<Backend> host = make_host_backend(1);
  root_ = to_host(qr_triangle(lend(*host, stacked)));
}

// A small coefficient of a huge column can be the difference of large ones, so the solve is refined in double-double
// arithmetic.
DoubleDoubles MinimumNormMap::kept_share(const DoubleDoubles& v) const {
  DoubleDoubles left(v.size());
  for (std::size_t i = 0; i < v.size(); ++i) left[i] = times_two_to(v[i] * factor(kept_[i]), exponent(kept_[i]));
  if (links_.empty()) return left;

  DoubleDoubles share(v.size());
  for (int round = 0;; ++round) {
    Vector solution = rounded(left);
    solve_normal(root_, solution);
    const DoubleDoubles step = to_double_doubles(solution);
    for (std::size_t i = 0; i < v.size(); ++i) share[i] += step[i];
    if (round == kMostNormRounds || (solution.array().abs() <= kSettledShare * rounded(share).array().abs()).all())
      return share;
    for (std::size_t i = 0; i < v.size(); ++i) left[i] -= step[i];
    for (const ColumnDependency& link : links_) {
      const DoubleDouble taken = share_of(link, step);
      for (std::size_t i = 0; i < link.t.size(); ++i) left[link.support[i]] -= link.t[i] * taken;
    }
  }
}

// A change u of the fit on the kept columns moves w_rest by G^T u, where G = (I + T T^T)^-1 T. It moves w_kept by u
// less T times that, and the intercept by the links' constants times that.
double MinimumNormMap::amplification() const {
  const auto peak = [&](Index j) {
    return estimated_peak(rounded(moments_.centre(j)), moments_.norm[j] / std::sqrt(moments_.weight));
  };
  const auto term_of_unit = [&](Index j) { return std::ldexp(peak(j) / factor(j), -exponent(j)); };
  const Vector kept_terms = Vector::NullaryExpr(std::ssize(kept_), [&](Index i) { return term_of_unit(kept_[i]); });
  Vector of_kept = Vector::Ones(kept_terms.size());
  double of_intercept = 1;
  double of_rest = 1;
  for (const ColumnDependency& link : links_) {
    Vector t = Vector::Zero(kept_terms.size());
    t(link.support) = rounded(link.t);
    Vector g = t;
    solve_normal(root_, g);
    const double change = g.cwiseQuotient(kept_terms).lpNorm<1>();
    const double of_link = change * term_of_unit(link.column);
    of_kept += change * t.cwiseAbs().cwiseProduct(kept_terms);
    of_intercept += of_link * std::abs(link.constant.high) / peak(link.column);
    of_rest = std::max(of_rest, of_link);
  }
  if (!of_kept.allFinite() || !std::isfinite(of_intercept)) return INFINITY;
  return std::max({of_rest, of_intercept, of_kept.lpNorm<Eigen::Infinity>()});
}

double MinimumNormMap::add_penalty_slope(const DoubleDoubles& v, DoubleDoubles& slope) const {
  if (!is_penalised()) return 0;
  // The powers of two go on last and together, so that no partial product leaves the range of f64.
  int power = 0;
  const double fraction = std::frexp(ridge_, &power);
  power += std::ilogb(moments_.frame.weight_scale);
  const DoubleDoubles share = kept_share(v);
  double penalty = 0;
  for (std::size_t i = 0; i < v.size(); ++i) {
    const DoubleDouble part = times_two_to(share[i] * (fraction * factor(kept_[i])), power + exponent(kept_[i]));
    slope[i] += part;
    penalty += part.high * v[i].high;
  }
  return penalty;
}

Vector MinimumNormMap::penalty_diagonal() const {
  const double root = std::sqrt(ridge_) * std::sqrt(moments_.frame.weight_scale);
  return Vector::NullaryExpr(std::ssize(kept_), [&](Index i) {
    return std::min(std::ldexp(root * factor(kept_[i]), exponent(kept_[i])), kHeaviestRoot);
  });
}

Matrix MinimumNormMap::penalty_root() const {
  if (!is_linked()) return penalty_diagonal().asDiagonal();
  const std::unique_ptr<Backend> host = make_host_backend(1);
  return map_of(inverse_of_upper(lend(*host, root_))).transpose() * penalty_diagonal().asDiagonal();
}

Matrix MinimumNormMap::inverse_penalty_root() const {
  return penalty_diagonal().cwiseInverse().asDiagonal() * root_.transpose();
}

Model MinimumNormMap::expand(std::span<const Regression> fits, const Moments& targets) const {
  const Index d = moments_.features;
  Model model{std::vector<double>(fits.size() * d, 0.0), {}};
  for (const Regression& fit : fits) {
    const auto in_callers_units = [&](DoubleDouble value) {
      const double result = rounded(value) / targets.scale(fit.target);
      if (!std::isfinite(result)) {
        fail(ErrorCode::overflow, "a coefficient for target ", fit.target - d, " is too large for f64: rescale X or y");
      }
      return result;
    };
    const auto coefficient_of = [&](Index j, DoubleDouble value) {
      return in_callers_units(times_two_to(value * (1 / factor(j)), moments_.exponent(j) - exponent(j)));
    };
    double* w = model.coefficients.data() + model.intercepts.size() * d;
    const DoubleDoubles share = kept_share(fit.w);
    for (std::size_t i = 0; i < share.size(); ++i) w[kept_[i]] = coefficient_of(kept_[i], share[i]);
    DoubleDouble b = fit.b;
    for (const ColumnDependency& link : links_) {
      const DoubleDouble coefficient = share_of(link, share);
      w[link.column] = coefficient_of(link.column, coefficient);
      b -= link.constant * times_two_to(coefficient * (1 / factor(link.column)), -exponent(link.column));
    }
    model.intercepts.push_back(in_callers_units(b));
  }
  return model;
}

}  // namespace linreg
