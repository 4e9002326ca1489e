#include "models/groups/wide_group.hpp"

#include <linreg/groups.hpp>

#include <Eigen/Cholesky>
#include <Eigen/Householder>

#include "models/groups/records.hpp"
#include "solve/dual_equations.hpp"

namespace linreg {
namespace {

/// From about this many multiplications for the Gram matrix, `fit` has faster kernels.
constexpr Index kMostWork = Index{1} << 20;
/// The second step is for the few groups that the first leaves unsettled.
constexpr int kMostSteps = 2;
/// What reflections leave of a dependent column is under this share of its centred length, and under so many roundings
/// of its values. The rank rule may take more for a real term.
constexpr double kNegligibleShare = kFactorNoise / 4;
constexpr double kMostRoundings = 32;
/// Rows are even while each differs from the next by the first share of some column's spread, and no two neighbouring
/// values differ by less than the second, which few do by chance.
constexpr double kLeastShareOfRow = 1e-2;
constexpr double kLeastShareOfValue = 1e-5;
/// A plain sum is accurate enough for an intercept while its terms together are under so many of the largest.
constexpr int kMostPlainTerms = 256;

/// Overwrites the upper triangle with its Cholesky factor.
bool factor_in_place(Matrix& h) { return Eigen::LLT<Eigen::Ref<Matrix>, Eigen::Upper>(h).info() == Eigen::Success; }

}  // namespace

bool WideGroup::solve(const Rows& rows, double* record) {
  const Index n = rows.count();
  // Statistics without an intercept must ask whether the columns span a constant.
  if (n * std::min<Index>(n, fit_.d) * fit_.d > kMostWork || (fit_.statistics && !fit_.intercept)) return false;
  const bool has_many_targets = TargetCombiner::serves(fit_, n);
  if (!prepare(rows, has_many_targets)) return false;
  if (has_many_targets) {
    if (!combine_unit_fits(rows, record)) return false;
  } else {
    std::fill(record + fit_.intercepts(), record + fit_.record_size(), kUnknown);
    for (Index t = 0; t < fit_.k; ++t) {
      const TargetFit found = solve_target(t, record + t * fit_.d, true);
      const double norm = sizes_(fit_.d + t, 1);
      if (!meets_contract(found.error, found.largest) || (fit_.statistics && norm == 0)) return false;
      record[fit_.intercepts() + t] = found.intercept;
      if (fit_.statistics) record[fit_.r_squared() + t] = 1 - std::pow(fit_.ridge * dual_.norm() / norm, 2);
    }
  }
  describe_rank(fit_, rank_, n, record);
  if (fit_.statistics) {
    record[fit_.reasons()] =
        static_cast<double>(static_cast<Index>(Reason::dependent_columns) |
                            static_cast<Index>(fit_.ridge > 0 ? Reason::penalised : Reason::no_residual_df));
  }
  return true;
}

bool WideGroup::prepare(const Rows& rows, bool for_unit_targets) {
  if (!load(rows, for_unit_targets)) return false;
  const bool is_regular = rank_ > 0 && rank_ < fit_.d && factor();
  // After a reduction there are residuals, and so standard errors, which are for `summarize` to find.
  if (!is_regular && (fit_.statistics || !reduce() || !factor())) return false;
  prepare_estimates();
  return true;
}

bool WideGroup::load(const Rows& rows, bool for_unit_targets) {
  const auto weight_of = [&](Index i) { return rows.weighted() ? element(rows.weights, i, 0) : 1; };
  const auto value = [&](Index i, Index j) {
    return j < fit_.d ? element(rows.x, i, j) : element(rows.y, i, j - fit_.d);
  };
  if (!choose_weighted_rows(rows, chosen_)) return false;
  const Index n = std::ssize(chosen_);
  weights_ = Vector::NullaryExpr(n, [&](Index i) { return weight_of(chosen_[i]); });
  const double weight = weights_.sum();
  if (!are_even_weights(weights_)) return false;
  roots_ = weights_.cwiseSqrt();
  if (fit_.intercept) set_reflector(roots_, reflector_);

  const Index m = fit_.d + (for_unit_targets ? n : fit_.k);
  values_ = Matrix::NullaryExpr(n, m, [&](Index i, Index j) {
    return for_unit_targets && j >= fit_.d ? static_cast<double>(j - fit_.d == i) : value(chosen_[i], j);
  });
  given_ = values_.leftCols(fit_.d);
  sizes_.resize(m, 3);
  const unified::CentreAndReflect centre{ref_of(values_),    ref_of(weights_), ref_of(roots_),
                                         ref_of(reflector_), weight,           ref_of(sizes_)};
  for (Index j = 0; j < m; ++j) {
    centre(j, unified::OneLane());
    sizes_(j, 2) = std::sqrt(sizes_(j, 1) * sizes_(j, 1) / weight + sizes_(j, 0) * sizes_(j, 0));
    if (!is_within(sizes_(j, 2), kMagnitudeRange) && !(sizes_(j, 0) == 0 && sizes_(j, 1) == 0)) return false;
  }
  rank_ = centred().rows();
  return true;
}

// The rank rule judges each row, and `reduce` sees only the lengths of columns. The two agree unless some rows or
// values dwarf the rest. With an intercept, a row is measured from the one before it.
bool WideGroup::rows_are_even() const {
  const Index n = given_.rows();
  const double root = std::sqrt(weights_.sum());
  for (Index i = 0; i < n; ++i) {
    double largest = 0;
    for (Index j = 0; j < fit_.d; ++j) {
      const double gap = std::abs(given_(i, j) - (fit_.intercept ? given_(i > 0 ? i - 1 : n - 1, j) : 0));
      if (gap == 0) continue;
      const double share = gap * root / sizes_(j, 1);
      if (share < kLeastShareOfValue) return false;
      largest = std::max(largest, share);
    }
    if (largest > 0 && largest < kLeastShareOfRow) return false;
  }
  return true;
}

// Householder QR with column pivoting (Businger and Golub, 1965), which ignores the columns' units and leaves them in
// their places. It changes no fit, with or without a ridge.
bool WideGroup::reduce() {
  auto rows = centred();
  const Index height = rows.rows();
  workspace_.resize(rows.cols());
  for (rank_ = 0; rank_ < height; ++rank_) {
    auto rest = rows.bottomRows(height - rank_);
    Index pivot = -1;
    double most = kNegligibleShare * kNegligibleShare;
    for (Index j = 0; j < fit_.d; ++j) {
      const double share = rest.col(j).squaredNorm() / (sizes_(j, 1) * sizes_(j, 1));
      if (!(share > most)) continue;
      most = share;
      pivot = j;
    }
    if (pivot < 0) break;
    double tau = 0;
    double beta = 0;
    step_.resize(rest.rows() - 1);
    rest.col(pivot).makeHouseholder(step_, tau, beta);
    rest.applyHouseholderOnTheLeft(step_, tau, workspace_.data());
    rest.col(pivot).setZero();
    rest(0, pivot) = beta;
  }
  const double allowed = kMostRoundings * kRoundoff * std::sqrt(weights_.sum());
  for (Index j = 0; j < fit_.d; ++j) {
    if (rows.col(j).tail(height - rank_).norm() > allowed * sizes_(j, 2)) return false;
  }
  return rank_ > 0 && (rank_ == fit_.d || rows_are_even());
}

bool WideGroup::factor() {
  turned_ = centred().topLeftCorner(rank_, fit_.d).transpose();
  gram_.resize(rank_, rank_);
  const Matrix& b = turned_;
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
  if (rank_ < centred().rows()) {
    inverse_ = b.transpose();
    for (auto column : inverse_.colwise()) solve_normal(u_, column);
  }
  if (fit_.ridge == 0) return true;
  (u_ = gram_).diagonal().array() += fit_.ridge;
  return is_within(fit_.ridge, kMagnitudeRange) && factor_in_place(u_);
}

// The estimate of the error is that of DualEquations, with the rounding of each column taken at its expected size. A
// change E of the rows also lets some of the residual r into the fit: B^+ B^+^T E^T r (Wedin, 1973).
void WideGroup::prepare_estimates() {
  const Index d = fit_.d;
  const auto means = sizes_.col(0).head(d);
  const auto norms = sizes_.col(1).head(d);
  peaks_ = means.binaryExpr(norms / std::sqrt(weights_.sum()),
                            [](double mean, double spread) { return estimated_peak(mean, spread); });
  error_by_dual_ = kRoundoff * std::max(norms.cwiseProduct(peaks_).maxCoeff(), norms.cwiseProduct(means).norm());
  error_by_residual_ = 0;
  const Index dropped = centred().rows() - rank_;
  if (dropped == 0) return;
  workspace_ = inverse_.colwise().norm().transpose();
  change_ = centred().bottomLeftCorner(dropped, d).colwise().norm().transpose() + kRoundoff * norms;
  step_.noalias() = inverse_ * means;
  // E is at random to r, whose length is spread over all the dropped rows.
  error_by_residual_ = std::max(workspace_.cwiseProduct(peaks_).maxCoeff(), step_.norm()) *
                       workspace_.cwiseProduct(change_).norm() / std::sqrt(dropped);
}

WideGroup::TargetFit WideGroup::solve_target(Index t, double* coefficients, bool may_stop) {
  const Index d = fit_.d;
  const Matrix& b = turned_;
  const auto y = centred().col(d + t).head(rank_);
  const double residual = centred().col(d + t).tail(centred().rows() - rank_).norm();
  const auto means = sizes_.col(0).head(d);
  auto w = Vector::Map(coefficients, d);
  TargetFit found{};
  solve_normal(u_, dual_ = y);
  w.noalias() = b * dual_;
  for (int step = 0; step < kMostSteps; ++step) {
    step_ = y - fit_.ridge * dual_;
    step_.noalias() -= b.transpose() * w;
    solve_normal(u_, step_);
    change_.noalias() = b * step_;
    dual_ += step_;
    w += change_;
    const double largest_term = w.cwiseAbs().cwiseProduct(sizes_.col(2).head(d)).maxCoeff();
    DoubleDouble intercept{sizes_(d + t, 0)};
    if (d <= kMostPlainTerms || means.cwiseProduct(w).lpNorm<1>() <= kMostPlainTerms * largest_term) {
      intercept.high -= means.dot(w);
    } else {
      for (Index j = 0; j < d; ++j) intercept -= two_product(means[j], w[j]);
    }
    const double shown = std::max(change_.cwiseProduct(peaks_).lpNorm<Eigen::Infinity>(), std::abs(means.dot(change_)));
    const double largest = std::max({sizes_(d + t, 2), std::abs(intercept.high), largest_term});
    found = {rounded(intercept), shown + error_by_dual_ * dual_.norm() + error_by_residual_ * residual, largest};
    if (may_stop && meets_contract(found.error, largest)) break;
  }
  return found;
}

bool WideGroup::combine_unit_fits(const Rows& rows, double* record) {
  const Index n = std::ssize(chosen_);
  unit_fits_.coefficients.resize(fit_.d * n);
  unit_fits_.intercepts.resize(n);
  Vector errors(n);
  for (Index i = 0; i < n; ++i) {
    const TargetFit found = solve_target(i, &unit_fits_.coefficients[i * fit_.d], false);
    unit_fits_.intercepts[i] = found.intercept;
    errors[i] = found.error + kRoundoff * found.largest;
  }
  return combiner_.combine(rows, chosen_, unit_fits_, errors, record);
}

}  // namespace linreg
