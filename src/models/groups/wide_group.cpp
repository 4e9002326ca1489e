#include "models/groups/wide_group.hpp"

#include <linreg/groups.hpp>

#include <Eigen/Cholesky>

#include "solve/dual_equations.hpp"

namespace linreg {
namespace {

/// From about this many multiplications for the Gram matrix, `fit` has faster kernels.
constexpr Index kMostWork = Index{1} << 20;
/// The second step is for the few groups that the first leaves unsettled.
constexpr int kMostSteps = 2;

/// Overwrites the upper triangle with its Cholesky factor.
bool factor_in_place(Matrix& h) { return Eigen::LLT<Eigen::Ref<Matrix>, Eigen::Upper>(h).info() == Eigen::Success; }

}  // namespace

bool WideGroup::solve(const Rows& rows, double* record) {
  if (rows.count() * rows.count() * fit_.d > kMostWork || !load(rows)) return false;
  // Statistics without an intercept must ask whether the columns span a constant.
  if (gram_.cols() < 1 || gram_.cols() >= fit_.d || (fit_.statistics && !fit_.intercept) || !factor()) return false;
  std::fill_n(record, fit_.record_size(), kUnknown);
  for (Index t = 0; t < fit_.k; ++t) {
    if (!solve_target(t, record)) return false;
  }
  record[fit_.rank()] = static_cast<double>(gram_.cols());
  record[fit_.rows()] = static_cast<double>(rows.count());
  record[fit_.status()] = static_cast<double>(GroupStatus::rank_deficient);
  if (fit_.statistics) {
    record[fit_.reasons()] =
        static_cast<double>(static_cast<Index>(Reason::dependent_columns) |
                            static_cast<Index>(fit_.ridge > 0 ? Reason::penalised : Reason::no_residual_df));
  }
  return true;
}

bool WideGroup::load(const Rows& rows) {
  const Index m = fit_.d + fit_.k;
  const auto weight_of = [&](Index i) { return rows.weighted() ? element(rows.weights, i, 0) : 1; };
  const auto value = [&](Index i, Index j) {
    return j < fit_.d ? element(rows.x, i, j) : element(rows.y, i, j - fit_.d);
  };
  chosen_.clear();
  for (Index i = 0; i < rows.count(); ++i) {
    if (weight_of(i) != 0) chosen_.push_back(i);
    for (Index j = 0; j < m && weight_of(i) == 0 && !rows.leaves_out(weight_of(i)); ++j) {
      if (!std::isfinite(value(i, j))) return false;
    }
  }
  const Index n = std::ssize(chosen_);
  if (n == 0 || n > fit_.d) return false;
  weights_ = Vector::NullaryExpr(n, [&](Index i) { return weight_of(chosen_[i]); });
  const double weight = weights_.sum();
  if (!are_even_weights(weights_)) return false;
  roots_ = weights_.cwiseSqrt();
  if (fit_.intercept) set_reflector(roots_, reflector_);

  values_ = Matrix::NullaryExpr(n, m, [&](Index i, Index j) { return value(chosen_[i], j); });
  sizes_.resize(m, 3);
  const unified::CentreAndReflect centre{ref_of(values_),    ref_of(weights_), ref_of(roots_),
                                         ref_of(reflector_), weight,           ref_of(sizes_)};
  for (Index j = 0; j < m; ++j) {
    centre(j, unified::OneLane());
    sizes_(j, 2) = std::sqrt(sizes_(j, 1) * sizes_(j, 1) / weight + sizes_(j, 0) * sizes_(j, 0));
    if (!is_within(sizes_(j, 2), kMagnitudeRange) && !(sizes_(j, 0) == 0 && sizes_(j, 1) == 0)) return false;
  }
  turned_ = values_.transpose();
  const Index height = n - (fit_.intercept ? 1 : 0);
  gram_.resize(height, height);
  return true;
}

bool WideGroup::factor() {
  const auto b = turned_.rightCols(gram_.cols()).topRows(fit_.d);
  for (Index j = 0; j < b.cols(); ++j) {
    for (Index i = 0; i <= j; ++i) gram_(j, i) = gram_(i, j) = b.col(i).dot(b.col(j));
  }
  if (!factor_in_place(u_ = gram_)) return false;
  // The trace of the inverse bounds its norm.
  double trace = 0;
  for (Index j = 0; j < b.cols(); ++j) {
    step_.setUnit(b.cols(), j);
    solve_upper(u_.topLeftCorner(j + 1, j + 1), step_.head(j + 1));
    trace += step_.squaredNorm();
  }
  const double perturbation =
      (fit_.tolerance + kFactorNoise) * std::sqrt(weights_.sum()) * sizes_.col(2).head(fit_.d).norm();
  if (!rules_out_dependence(std::sqrt(trace), perturbation) || !(std::sqrt(trace * gram_.trace()) < kMostDualCondition))
    return false;
  if (fit_.ridge == 0) return true;
  (u_ = gram_).diagonal().array() += fit_.ridge;
  return is_within(fit_.ridge, kMagnitudeRange) && factor_in_place(u_);
}

// The estimate of the error is that of DualEquations, with the rounding of each column taken at its expected size.
bool WideGroup::solve_target(Index t, double* record) {
  const Index d = fit_.d;
  const auto b = turned_.rightCols(gram_.cols()).topRows(d);
  const auto y = turned_.rightCols(gram_.cols()).row(d + t).transpose();
  const auto means = sizes_.col(0).head(d);
  const auto norms = sizes_.col(1).head(d);
  const auto peaks = means.binaryExpr(norms / std::sqrt(weights_.sum()),
                                      [](double mean, double spread) { return estimated_peak(mean, spread); });
  const double hidden = kRoundoff * std::max(norms.cwiseProduct(peaks).maxCoeff(), norms.cwiseProduct(means).norm());
  auto w = Vector::Map(record + t * d, d);
  solve_normal(u_, dual_ = y);
  w.noalias() = b * dual_;
  for (int step = 0; step < kMostSteps; ++step) {
    step_ = y - fit_.ridge * dual_;
    step_.noalias() -= b.transpose() * w;
    solve_normal(u_, step_);
    change_.noalias() = b * step_;
    dual_ += step_;
    w += change_;
    DoubleDouble intercept{sizes_(d + t, 0)};
    for (Index j = 0; j < d; ++j) intercept -= two_product(means[j], w[j]);
    const double shown = std::max(change_.cwiseProduct(peaks).lpNorm<Eigen::Infinity>(), std::abs(means.dot(change_)));
    const double largest = std::max(
        {sizes_(d + t, 2), std::abs(intercept.high), w.cwiseAbs().cwiseProduct(sizes_.col(2).head(d)).maxCoeff()});
    if (!meets_contract(shown + hidden * dual_.norm(), largest)) continue;
    record[fit_.intercepts() + t] = rounded(intercept);
    if (fit_.statistics) record[fit_.r_squared() + t] = 1 - std::pow(fit_.ridge * dual_.norm() / sizes_(d + t, 1), 2);
    return !fit_.statistics || sizes_(d + t, 1) > 0;
  }
  return false;
}

}  // namespace linreg
