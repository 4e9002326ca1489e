#include "solve/row_space.hpp"

#include "cpu/backend.hpp"
#include "cpu/factorizations.hpp"
#include "data/checks.hpp"
#include "solve/basis.hpp"
#include "solve/refine.hpp"

namespace linreg {
namespace {

/// Up to this condition of B, a step of refinement gains six digits or more.
constexpr double kMostCondition = 3e4;
/// Beyond this, with columns of unit length, there may be near dependencies to name.
constexpr double kMostUnitCondition = 1e3;
constexpr double kMostWeightRatio = 1e6;
constexpr int kMostSteps = 4;

bool in_range(double value) { return value > 1e-50 && value < 1e50; }

}  // namespace

RowSpace::RowSpace(Passes& passes, const Options& options)
    : passes_(passes),
      n_(passes.rows().count()),
      d_(passes.rows().x.cols),
      k_(passes.rows().y.cols),
      rank_(n_ - (options.intercept ? 1 : 0)) {
  const Rows& rows = passes.rows();
  if (!is_wide(rows) || is_small(rows) || rank_ < 2 || options.rank_tolerance > 0) return;
  check_memory(workspace_of_fit(rows), rows);
  values_ = passes.sample(first_indices(n_));
  if (!drop_weightless_rows()) return;
  regular_ = centre(rounding_of(rows.x)) && factor(rounding_of(rows.x)) && is_connected() && judge_unit_columns();
}

/// Returns false if too few are left, or if one holds a value that must be reported.
bool RowSpace::drop_weightless_rows() {
  const auto all = Matrix::Map(values_.data(), n_, 1 + d_ + k_);
  Indices kept = first_indices(n_);
  std::erase_if(kept, [&](Index i) { return all(i, 0) == 0; });
  if (std::ssize(kept) == n_) return true;
  if (!all.allFinite()) return false;
  values_ = to_vector(all(kept, Eigen::all));
  rank_ -= n_ - std::ssize(kept);
  n_ = std::ssize(kept);
  return rank_ >= 2;
}

void RowSpace::reflect(Eigen::Ref<Vector> column) const {  // NOLINT(performance-unnecessary-value-param): written.
  if (rank_ < n_) column -= mirror_.dot(column) * mirror_;
}

bool RowSpace::centre(double rounding) {
  auto all = Matrix::Map(values_.data(), n_, 1 + d_ + k_);
  const Vector s = all.col(0);
  const double weight = s.sum();
  if (!in_range(weight) || !(s.minCoeff() * kMostWeightRatio >= s.maxCoeff())) return false;
  given_.resize(n_, 1 + k_);
  given_ << s, all.rightCols(k_);
  roots_ = s.cwiseSqrt();
  mirror_ = roots_.normalized() + Vector::Unit(n_, 0);
  mirror_ *= std::sqrt(2 / mirror_.squaredNorm());

  means_ = norms_ = typical_ = Vector::Zero(d_ + k_);
  for (Index j = 0; j < d_ + k_; ++j) {
    auto column = all.col(1 + j);
    if (rank_ < n_) {  // In two steps, so that no offset costs digits.
      const double first = column[0];
      const double rest = (column.array() - first).matrix().dot(s) / weight;
      column = (column.array() - first) - rest;
      means_[j] = first + rest;
    }
    reflect(column = column.cwiseProduct(roots_));
    norms_[j] = column.norm();
    typical_[j] = std::sqrt(norms_[j] * norms_[j] / weight + means_[j] * means_[j]);
    if (!in_range(typical_[j]) && !(means_[j] == 0 && column.isZero(0))) return false;
    if (j >= d_ || !is_constant(norms_[j], typical_[j] * std::sqrt(weight), rounding)) continue;
    column.setZero();
    norms_[j] = 0;
  }
  return true;
}

Matrix RowSpace::row_products(Index step, const Vector& weights) const {
  Rows turned{
      view_of_dense(columns(0, d_).transpose()), {}, weights.size() > 0 ? view_of_dense(weights) : MatrixView()};
  for (MatrixView* view : {&turned.x, &turned.weights}) {
    view->rows /= step;
    view->row_stride *= step;
  }
  const std::vector<double> sums = cpu::make_backend(passes_.threads())->gram(turned, {Frame(1 + rank_), 1 + rank_});
  return centred_gram(RowMatrix::Map(sums.data(), 2 + rank_, 1 + rank_), false);
}

// Some of the columns usually span the rest well enough.
bool RowSpace::judge_unit_columns() {
  const Vector weights = (norms_.head(d_).array() > 0).select(norms_.head(d_).array().square().inverse(), 0.0);
  for (const Index step : {std::max(Index{1}, d_ / (4 * rank_)), Index{1}}) {
    Matrix u = row_products(step, weights);
    if (cholesky_on_host(rank_, span_of(u), {}, passes_.threads())) {
      unit_condition_ = std::max(1.0, estimate_norm(u) * estimate_inverse_norm(u, probes(rank_, 1)));
      if (unit_condition_ < kMostUnitCondition) return true;
    }
    if (step == 1) break;
  }
  return false;
}

bool RowSpace::factor(double rounding) {
  u_ = gram_ = row_products(1, {});
  if (!cholesky_on_host(rank_, span_of(u_), {}, passes_.threads())) return false;
  u_.triangularView<Eigen::StrictlyLower>().setZero();
  const double inverse_norm = estimate_inverse_norm(u_, probes(rank_, 1));
  condition_ = std::max(1.0, estimate_norm(u_) * inverse_norm);
  // The input's own rounding must be far too small to account for any of the rank.
  const double noise = rounding * typical_.head(d_).norm() * roots_.norm();
  return condition_ < kMostCondition && 16 * noise * inverse_norm < 1;
}

// Columns fall into separate dependencies only where B^T (B B^T)^-1 B has zeros, so one full column of it is proof.
bool RowSpace::is_connected() const {
  const auto b = columns(0, d_);
  Index chosen = 0;
  norms_.head(d_).maxCoeff(&chosen);
  Vector dual = b.col(chosen);
  solve_normal(u_, dual);
  const double noise = 100 * kRoundoff * condition_ * condition_ * dual.norm();
  return ((b.transpose() * dual).array().abs() >= noise * norms_.head(d_).array()).all();
}

bool RowSpace::solve_targets(double penalty, const Indices& targets, Model& model) const {
  const int threads = passes_.threads();
  const auto b = columns(0, d_);
  Matrix penalised;
  if (penalty > 0) {
    (penalised = gram_).diagonal().array() += penalty;
    if (!in_range(penalty) || !cholesky_on_host(rank_, span_of(penalised), {}, threads)) return false;
  }
  const Matrix y = columns(d_, k_)(Eigen::all, targets);
  const Vector means = means_.head(d_);
  const Vector peaks = means.cwiseAbs() + 4 * norms_.head(d_) / roots_.norm();
  Matrix dual = Matrix::Zero(rank_, y.cols());
  Matrix w = Matrix::Zero(d_, y.cols());
  Matrix residuals = y;
  const Matrix& solver = penalty > 0 ? penalised : u_;
  // A step shows the error that was left, but for the rounding of B^T a. This is that rounding, for an a of length 1.
  Vector unseen = kRoundoff * norms_.head(d_).cwiseProduct(probes(d_, 1));
  for (int step = 0; step <= kMostSteps; ++step) {
    if (step == 2) {  // It may be too cautious, since the steps take away whatever of it lies within the rows.
      Matrix within = product(b, unseen, threads);
      solve_normal(solver, within, threads);
      unseen -= product(b.transpose(), within, threads);
    }
    solve_normal(solver, residuals, threads);
    const Matrix change = product(b.transpose(), residuals, threads);
    dual += residuals;
    w += change;
    bool settled = step > 0;
    for (Index i = 0; i < y.cols() && settled; ++i) {
      const Index t = targets[i];
      DoubleDouble intercept{means_[d_ + t]};
      for (Index j = 0; j < d_; ++j) intercept -= two_product(means[j], w(j, i));
      model.intercepts[t] = rounded(intercept);
      const double hidden = std::max({unseen.cwiseProduct(peaks).lpNorm<Eigen::Infinity>(), std::abs(means.dot(unseen)),
                                      means.cwiseProduct(unseen).norm()});
      const double shown =
          std::max(change.col(i).cwiseProduct(peaks).lpNorm<Eigen::Infinity>(), std::abs(means.dot(change.col(i))));
      const double error = shown + hidden * dual.col(i).norm();
      const double largest = std::max({typical_[d_ + t], std::abs(model.intercepts[t]),
                                       w.col(i).cwiseAbs().cwiseProduct(typical_.head(d_)).maxCoeff()});
      settled = error <= kSafeError * largest;
    }
    if (settled) {
      Matrix::Map(model.coefficients.data(), d_, k_)(Eigen::all, targets) = w;
      return true;
    }
    residuals = y - penalty * dual - product(b, w, threads);
  }
  return false;
}

std::optional<Result> RowSpace::solve(std::span<const double> penalties) const {
  Result result{
      {std::vector<double>(d_ * k_), std::vector<double>(k_)}, rank_, unit_condition_, {}, 1, passes_.device()};
  for (const auto& [penalty, targets] : places_of(penalties)) {
    if (!solve_targets(penalty, targets, result)) return std::nullopt;
  }
  Indices varying;
  for (Index j = 0; j < d_; ++j) norms_[j] > 0 ? varying.push_back(j) : result.dependencies.push_back({{j}, true});
  result.dependencies.push_back({std::move(varying), true});
  return result;
}

Matrix RowSpace::rotated() const {
  Matrix table = Matrix::Zero(n_, 1 + rank_ + k_);
  table.col(0) = given_.col(0);
  table.rightCols(k_) = given_.rightCols(k_);
  table.middleCols(1, rank_).bottomRows(rank_) = u_.transpose();
  for (Index j = 1; j <= rank_; ++j) {
    reflect(table.col(j));
    table.col(j).array() /= roots_.array();
  }
  return table;
}

}  // namespace linreg
