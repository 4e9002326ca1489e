#include "solve/row_space.hpp"

#include "backend/accuracy.hpp"
#include "data/checks.hpp"
#include "solve/basis.hpp"
#include "solve/refine.hpp"

namespace linreg {
namespace {

/// Up to this condition of B, a step of refinement gains six digits or more, so a few steps are enough.
constexpr double kMostCondition = 3e4;
/// Beyond this, with columns of unit length, there may be near dependencies to name.
constexpr double kMostUnitCondition = 1e3;
/// The reflection mixes the rows, which costs a light one the root of this ratio in accuracy.
constexpr double kMostWeightRatio = 1e6;

/// Estimates of ||U|| and ||U^-1||.
std::pair<double, double> estimate_norms(const DenseMatrix& u) {
  ConditionEstimate estimate(u.backend(), u.rows);
  estimate.queue(u, true);
  return {estimate.norm().value_or(0), estimate.inverse_norm()};
}

}  // namespace

RowSpace::RowSpace(Passes& passes, bool intercept)
    : passes_(passes),
      backend_(passes.backend()),
      intercept_(intercept),
      d_(passes.rows().x.cols),
      k_(passes.rows().y.cols),
      values_(passes.copy_rows(backend_)),
      weights_{first_indices(values_.rows), map_of(fetch(values_.share(values_.col(0))))} {}

std::optional<RowSpace> RowSpace::of(Passes& passes, const Options& options) {
  const Rows& rows = passes.rows();
  if (!is_wide(rows) || is_small(rows) || options.rank_tolerance > 0) return std::nullopt;
  check_memory(workspace_of_fit(rows), rows);
  RowSpace space(passes, options.intercept);
  const bool is_regular = space.drop_weightless_rows() && space.centre() && space.factor() && space.is_connected() &&
                          space.judge_unit_columns();
  return is_regular ? std::optional(std::move(space)) : std::nullopt;
}

/// Returns false if too few are left, or if one may hold a value that must be reported.
bool RowSpace::drop_weightless_rows() {
  Indices& kept = weights_.rows;
  std::erase_if(kept, [&](Index i) { return weights_.weights[i] == 0; });
  if (std::ssize(kept) < values_.rows) {
    if (kept.empty() || !column_squares(values_).allFinite()) return false;
    const DenseMatrix all = std::exchange(values_, backend_.allocate(std::ssize(kept), values_.cols));
    backend_.run(unified::Gather{all, values_, Selected(backend_, kept)});
    weights_.weights = Vector(weights_.weights(kept));
  }
  return rank() >= 2;
}

bool RowSpace::centre() {
  const Vector& s = weights_.weights;
  if (!is_within(s.sum(), kWeightRange) || !(s.minCoeff() * kMostWeightRatio >= s.maxCoeff())) return false;
  given_targets_ = copy_of(values_.share(values_.columns(1 + d_, k_)));
  if (intercept_) {
    Vector& reflector = weights_.reflector = s.cwiseSqrt().normalized() + Vector::Unit(s.size(), 0);
    reflector *= std::sqrt(2 / reflector.squaredNorm());
  }
  sizes_ = weights_.centre(values_.share(values_.columns(1, d_ + k_)));
  return sizes_.are_in_range();
}

DenseMatrix RowSpace::row_products(Index step, const MatrixRef& weights) const {
  Rows turned{columns(0, d_).transposed().view(backend_.memory()), {}, weights.view(backend_.memory())};
  for (MatrixView* view : {&turned.x, &turned.weights}) {
    view->rows /= step;
    view->row_stride *= step;
  }
  return GramSums(backend_.gram(turned, {Frame(1 + rank()), 1 + rank()}), false).scaled_gram(first_indices(rank()));
}

bool RowSpace::factor() {
  gram_ = row_products(1, {});
  u_ = cholesky(copy_of(gram_));
  const auto [norm, inverse_norm] = estimate_norms(u_);
  condition_ = std::max(1.0, norm * inverse_norm);
  if (!(condition_ < kMostCondition)) return false;
  const Vector allowed = kSuspectRoundings * std::sqrt(weights_.weights.sum()) * sizes_.typical.head(d_);
  return rules_out_dependence(inverse_norm, kSingleRounding * allowed.norm()) ||
         rules_out_dependence(inverse_norm, column_roundings(passes_).cwiseProduct(allowed).norm());
}

// Columns fall into separate dependencies only where B^T (B B^T)^-1 B has zeros, so one full column of it is proof.
bool RowSpace::is_connected() const {
  Index chosen = 0;
  sizes_.norms.head(d_).maxCoeff(&chosen);
  const Matrix dual = solve_normal_equations(u_, to_host(columns(chosen, 1)));
  const double noise = 100 * kRoundoff * condition_ * condition_ * dual.norm();
  return (product_on_host(transposed(columns(0, d_)), dual).array().abs() >= noise * sizes_.norms.head(d_).array())
      .all();
}

// Some of the columns, four for each row, usually span the rest well enough.
bool RowSpace::judge_unit_columns() {
  const DenseMatrix weights = upload(
      backend_, (sizes_.norms.head(d_).array() > 0).select(sizes_.norms.head(d_).array().square().inverse(), 0.0));
  for (const Index step : {std::max(Index{1}, d_ / (4 * rank())), Index{1}}) {
    const auto [norm, inverse_norm] = estimate_norms(cholesky(row_products(step, weights)));
    unit_condition_ = std::max(1.0, norm * inverse_norm);
    if (norm * inverse_norm < kMostUnitCondition) return true;
    if (step == 1) break;
  }
  return false;
}

DualEquations RowSpace::equations(double penalty) const {
  DenseMatrix u = u_;
  if (penalty > 0) {
    const DenseMatrix penalised = copy_of(gram_);
    backend_.run(unified::AddConstant{penalised.diagonal(), penalty});
    u = cholesky(penalised);
  }
  return {columns(0, d_), u, penalty, weights_.weights.sum(), sizes_(Eigen::seqN(0, d_))};
}

bool RowSpace::solve_targets(double penalty, const Indices& targets, Model& model) const {
  if (penalty > 0 && !is_within(penalty, kMagnitudeRange)) return false;
  const std::optional<Model> some = equations(penalty).solve(map_of(fetch(columns(d_, k_)))(Eigen::all, targets),
                                                             sizes_(Eigen::seqN(d_, k_))(targets), passes_.host());
  if (!some) return false;
  const Index count = std::ssize(targets);
  Matrix::Map(model.coefficients.data(), d_, k_)(Eigen::all, targets) =
      Matrix::Map(some->coefficients.data(), d_, count);
  Vector::Map(model.intercepts.data(), k_)(targets) = Vector::Map(some->intercepts.data(), count);
  return true;
}

std::optional<Result> RowSpace::solve(std::span<const double> penalties) const {
  Result result{
      {std::vector<double>(d_ * k_), std::vector<double>(k_)}, rank(), unit_condition_, {}, 1, passes_.device()};
  for (const auto& [penalty, targets] : places_of(penalties)) {
    if (!solve_targets(penalty, targets, result)) return std::nullopt;
  }
  Indices varying;
  for (Index j = 0; j < d_; ++j)
    sizes_.norms[j] > 0 ? varying.push_back(j) : result.dependencies.push_back({{j}, true});
  result.dependencies.push_back({std::move(varying), true});
  return result;
}

// B = U^T Q for an orthonormal Q, so U^T holds the rows in that basis. The reflection and the weights are then undone.
DenseMatrix RowSpace::rotated() const {
  const Index n = values_.rows;
  DenseMatrix table = zeros(backend_, n, 1 + rank() + k_);
  const DenseMatrix x = table.share(table.columns(1, rank()));
  backend_.run(unified::Gather{values_.col(0), table.col(0)});
  backend_.run(unified::Gather{given_targets_, table.columns(1 + rank(), k_)});
  backend_.run(unified::Gather{u_.transposed(), x.block(n - rank(), 0, rank(), rank())});
  if (intercept_) {
    const DenseMatrix reflector = lend(backend_, weights_.reflector);
    backend_.gemm(-1, reflector, product(transposed(x), reflector).transposed(), 1, x);
  }
  backend_.run(unified::Gather{x, x, Selected(backend_, Vector(weights_.weights.cwiseSqrt().cwiseInverse()))});
  return table;
}

}  // namespace linreg
