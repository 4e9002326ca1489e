#include "solve/row_space.hpp"

#include "backend/accuracy.hpp"
#include "data/checks.hpp"
#include "data/row_factor.hpp"
#include "solve/basis.hpp"
#include "solve/dual_findings.hpp"
#include "solve/dual_refinement.hpp"
#include "solve/refine.hpp"

namespace linreg {
namespace {

/// What is left of a column may be so many of its roundings: the rank rule allows a relation of two terms twice that.
constexpr double kAllowedRoundings = 2.5;
/// Where the pivots fall smoothly, a column counts as explained if no more than this many times its allowance is left.
constexpr double kSmoothAllowances = 100;
/// A solution with a Cholesky factor errs by under this share, times the square of the factor's condition.
constexpr double kCholeskyError = 16 * kRoundoff;
/// Up to this condition, the least eigenvalue of the Gram matrix is hundreds of times its rounding. That shows the
/// rank, though a fit would need more.
constexpr double kMostConditionForRank = 5e5;
/// A narrower stream takes microseconds by any method.
constexpr Index kLeastStreamColumns = 48;
/// A stream has no rows to refine from, and promises the accuracy of QR. Past this share of the largest term, the
/// relations among its columns may do better than its rows.
constexpr double kMostStreamError = 1e-9;

}  // namespace

RowSpace::RowSpace(Passes& passes, DualRows rows, Purpose purpose)
    : passes_(passes),
      backend_(passes.backend()),
      rows_(std::move(rows)),
      intercept_(rows_.b.rows < weights().weights.size()),
      purpose_(purpose),
      d_(rows_.b.cols),
      gram_(rows_.gram.empty() ? row_products(rows_.b) : std::exchange(rows_.gram, {})) {}

std::optional<DualRows> RowSpace::copy_rows(Passes& passes, const Options& options) {
  const Rows& rows = passes.rows();
  if (!is_wide(rows) || options.rank_tolerance > 0) return std::nullopt;
  // ClosedForm gives few rows more digits. But it would move a ridge fit along relations that f32 has rounded.
  if (is_small(rows) && (options.ridge == 0 || (column_roundings(passes).array() < kSingleRounding).all()))
    return std::nullopt;
  check_memory(workspace_of_fit(rows), rows);
  return DualRows::of(passes, options.intercept);
}

std::optional<RowSpace> RowSpace::factored(RowSpace space, bool is_penalised) {
  return space.factor(is_penalised) ? std::optional(std::move(space)) : std::nullopt;
}

std::optional<RowSpace> RowSpace::of(Passes& passes, const Options& options) {
  std::optional<DualRows> rows = copy_rows(passes, options);
  return rows ? factored({passes, std::move(*rows), Purpose::independent_rows}, options.ridge > 0) : std::nullopt;
}

std::optional<RowSpace> RowSpace::of_any_rank(Passes& passes, const Options& options) {
  std::optional<DualRows> rows = copy_rows(passes, options);
  return rows ? of_any_rank(passes, std::move(*rows), options.ridge > 0) : std::nullopt;
}

std::optional<RowSpace> RowSpace::of_any_rank(Passes& passes, DualRows rows, bool is_penalised) {
  return factored({passes, std::move(rows), Purpose::any_rows}, is_penalised);
}

std::optional<Result> RowSpace::find_rank(Passes& passes, DualRows rows) {
  RowSpace space(passes, std::move(rows), Purpose::rank);
  return space.factor(false) ? std::optional(space.findings()) : std::nullopt;
}

std::optional<Result> RowSpace::find_rank_of_sketch(Passes& passes, DualRows sketch, Vector roundings) {
  RowSpace space(passes, std::move(sketch), Purpose::rank_of_sketch);
  space.roundings_ = std::move(roundings);
  const bool is_smooth = space.reduce(false) && space.is_truncated_;
  return is_smooth && space.describe(FactorCondition(space.u_), false) ? std::optional(space.findings()) : std::nullopt;
}

std::optional<RowSpace> RowSpace::of_stream(Passes& passes, const RowFactor& factor, const Options& options) {
  const Index d = passes.rows().x.cols;
  if (factor.totals.rows > d || d < kLeastStreamColumns || options.rank_tolerance > 0) return std::nullopt;
  std::optional<DualRows> rows = DualRows::of_stream(passes, factor, options.intercept);
  return rows ? of_any_rank(passes, std::move(*rows), options.ridge > 0) : std::nullopt;
}

const Vector& RowSpace::roundings() {
  if (roundings_.size() == 0) roundings_ = column_roundings(passes_);
  return roundings_;
}

bool RowSpace::factor(bool is_penalised) {
  u_ = cholesky(copy_of(gram_));
  rank_ = u_.rows;
  const FactorCondition found(u_);
  const Vector allowed = kSuspectRoundings * std::sqrt(weights().weights.sum()) * sizes().typical.head(d_);
  const auto is_clear_of = [&](const Vector& errors) {
    return rules_out_dependence(found.inverse_norm, errors.norm());
  };
  if (found.condition < (is_for_fits() ? kMostDualCondition : kMostConditionForRank) &&
      (is_clear_of(kSingleRounding * allowed) || is_clear_of(roundings().cwiseProduct(allowed)))) {
    const bool is_regular = found.condition < kMostDualCondition;
    if (describe(found, is_regular)) return true;
    if (is_regular) return false;  // Otherwise, reduced rows may show the dependencies more clearly.
  }
  return purpose_ != Purpose::independent_rows && reduce(is_penalised) && describe(FactorCondition(u_), false);
}

/// Finds the conditions. Returns false if the dependencies among the columns are in doubt.
bool RowSpace::describe(const FactorCondition& found, bool is_regular) {
  const Vector norms = sizes().norms.head(d_);
  condition_ = found.condition;
  if (!is_truncated_) {
    // The lengths of the rows make no difference to the error of a Cholesky factor.
    const double condition =
        elimination_ && elimination_->is_graded()
            ? FactorCondition(scaled(u_, {}, column_squares(copy_of(u_)).array().rsqrt())).condition
            : condition_;
    const RowProjector projector{basis(), rank_, [&](const Matrix& v) { return solve_normal_equations(u_, v); },
                                 kCholeskyError * condition * condition, 1 / found.inverse_norm};
    if (!is_one_dependency(projector, norms, passes_.host())) return false;
  }
  unit_condition_ = estimate_unit_condition(basis(), gram_, u_, norms, is_regular, passes_.host());
  return true;
}

// If each column is within its rounding, or the factor's noise, of a space of r dimensions, then any r + 1 columns have
// a relation that the rank rule accepts. Pivots well above that leave no doubt of the rank.
bool RowSpace::reduce(bool is_penalised) {
  u_ = {};
  RowElimination& rows = elimination_.emplace(rows_.b, std::exchange(gram_, {}), passes_.host());
  const Vector noise = kFactorNoise * sizes().norms.head(d_);
  const Vector lengths = std::sqrt(weights().weights.sum()) * sizes().typical.head(d_);
  const Vector finest = noise + kRoundoff * lengths;
  const auto is_clear_of = [&](const Vector& errors) {
    return rules_out_dependence(1 / rows.least_pivot(), kSuspectRoundings * errors.norm());
  };
  const auto explained_by = [&](const Vector& errors) { return (rows.left_over().array() <= errors.array()).count(); };
  const auto falls_to = [&](const Vector& errors) {
    return rows.falls_smoothly_to(errors.norm() / std::sqrt(rows_.b.rows));
  };

  // Repeated rows are settled in one round whatever the columns' rounding, which takes longer than that to find.
  const Vector coarsest = noise + kSingleRounding * lengths;
  const bool is_plain = rows.reduce(coarsest, 1) && is_clear_of(coarsest) && explained_by(finest) == d_;
  const Vector rounding = is_plain ? Vector::Zero(d_) : Vector(roundings().cwiseProduct(lengths));
  const Vector allowed = noise + kAllowedRoundings * rounding;
  if (!rows.reduce(allowed)) return false;
  if (rows.dropped() > 0 && purpose_ != Purpose::rank_of_sketch && !rows_.are_even(passes_)) return false;
  rank_ = rows.rank();
  const bool is_clear = is_clear_of(noise + rounding) && explained_by(allowed) == d_;
  // Columns in very different units make pivots fall smoothly too, but the rest then do not follow from the first.
  const bool is_explained = 4 * (explained_by(kSmoothAllowances * allowed) - rank_) >= d_ - rank_;
  if (!is_clear && !(is_explained && falls_to(allowed))) return false;

  // A ridge fit is that of the given values, so it keeps what rounding to f32 has added to them.
  is_coarse_ = explained_by(finest) < d_ && (rounding.array() > finest.array()).any();
  if (is_penalised && is_coarse_ && !rows.reduce(finest)) return false;
  const Vector& reached = is_coarse_ && !is_penalised ? allowed : finest;
  is_truncated_ = rows.dropped() > 0 && (falls_to(reached) || explained_by(reached.cwiseMax(allowed)) < d_);
  if (is_for_fits()) rows.finish();
  gram_ = upload(backend_, rows.gram());
  u_ = backend_.hold(rows.u());
  if (is_for_fits()) metric_ = lend(backend_, rows.metric());
  return true;
}

DualEquations RowSpace::equations(double penalty) const {
  const DenseMatrix u = penalty > 0 ? penalised_factor(gram_, penalty, metric_) : u_;
  return {basis(), u, penalty, weights().weights.sum(), rows_.x_sizes(), metric_};
}

Matrix RowSpace::compression() const {
  return elimination_ ? elimination_->compress(Matrix::Identity(rows_.b.rows, rows_.b.rows)) : Matrix();
}

// No more of a target can lie outside the kept rows than its whole length.
bool RowSpace::serves_any_target(const DualEquations& equations) const {
  if (!elimination_ || (is_truncated_ && equations.penalty == 0)) return true;
  return !elimination_->is_graded() && meets_contract(error_from_residual(equations) * std::sqrt(equations.weight), 1);
}

/// The error in any term, for each unit of a target's length that lies outside the kept rows. The rounding of B lets
/// some of that in. If B was truncated, a ridge fit also lacks its product with what was dropped.
double RowSpace::error_from_residual(const DualEquations& equations) const {
  const Vector signs = probe(d_, passes_.host());
  const Matrix slope = product_on_host(basis(), kRoundoff * equations.columns.norms.cwiseProduct(signs));
  Vector change =
      product_on_host(transposed(basis()),
                      solve_normal_equations(equations.u, equations.times_metric(solve_normal_equations(u_, slope))));
  if (is_truncated_) change += elimination_->left_over().cwiseProduct(signs) / equations.penalty;
  return equations.largest_change(change);
}

std::optional<DualFits> RowSpace::solve_targets(double penalty, const Indices& targets, double tolerance) const {
  if (penalty > 0 && !is_within(penalty, kMagnitudeRange)) return std::nullopt;
  DualEquations dual = equations(penalty);
  dual.tolerance = tolerance;
  const Matrix y = map_of(fetch(rows_.y))(Eigen::all, targets);
  const Matrix compressed = elimination_ ? elimination_->compress(y) : y;
  DualFits fits = dual.fit(compressed, rows_.y_sizes_with_peaks()(targets), passes_.host());
  if (!fits.errors.allFinite()) return std::nullopt;
  // What f64 cannot resolve has no exact fit to be measured against.
  if (is_truncated_ && penalty == 0) return fits;
  const bool has_dropped = elimination_ && elimination_->dropped() > 0;
  if (has_dropped)
    fits.errors += error_from_residual(dual) * (y - elimination_->expand(compressed)).colwise().norm().transpose();

  Indices open = first_indices(y.cols());
  std::erase_if(open, [&](Index t) {
    return passes_.has_rows() ? fits.is_within(t, tolerance)
                              : is_truncated_ || fits.errors[t] <= kMostStreamError * fits.largest[t];
  });
  if (!open.empty()) {
    if (purpose_ == Purpose::independent_rows || !passes_.has_rows()) return std::nullopt;
    const auto on_rows = [&](const Matrix& z) -> Matrix {
      return rows_.on_given_rows(elimination_ ? elimination_->on_given_rows(z) : z, passes_.host());
    };
    DualRefinement refinement{passes_, intercept_, sizes(), dual, u_, weights().rows, on_rows};
    // Rows of rounding errors, which a ridge may have kept, are too nearly dependent to combine.
    if (is_truncated_ || u_.rows > rank_) refinement.on_rows = nullptr;
    if (!refinement.refine(fits, open, targets) && !is_truncated_) return std::nullopt;
  }
  return fits;
}

Result RowSpace::findings() const {
  return {{},
          rank_,
          unit_condition_,
          list_dependencies(sizes().norms.head(d_), true),
          passes_.has_rows() ? 1 : 0,
          passes_.device()};
}

std::optional<Result> RowSpace::solve(std::span<const double> penalties, double tolerance, Indices chosen) const {
  const Index reads = passes_.count();
  if (chosen.empty()) chosen = first_indices(std::ssize(penalties));
  const Vector own = Vector::Map(penalties.data(), std::ssize(penalties))(chosen);
  std::optional<Result> fit = fit_each_penalty(span_of(own), tolerance, [&](double penalty, const Indices& targets) {
    return solve_targets(penalty, pick(chosen, targets), tolerance);
  });
  if (!fit) return std::nullopt;
  Result result = findings();
  if (passes_.has_rows()) result.passes += passes_.count() - reads;
  result.estimated_error = fit->estimated_error;
  static_cast<Model&>(result) = std::move(static_cast<Model&>(*fit));
  return result;
}

// The basis is U^T Q for an orthonormal Q, so U^T holds its rows in Q. The elimination, the reflection and the weights
// are then undone.
DenseMatrix RowSpace::rotated() const {
  const Vector& s = weights().weights;
  const Index r = u_.rows;
  DenseMatrix table = backend_.allocate(s.size(), 1 + r + rows_.y.cols);
  const DenseMatrix rows =
      elimination_ ? upload(backend_, elimination_->expand(to_host(transposed(u_)))) : transposed(u_);
  backend_.run(unified::Gather{lend(backend_, s), table.col(0)});
  backend_.run(unified::Gather{rows_.unreflected(rows), table.columns(1, r),
                               Selected(backend_, Vector(s.cwiseSqrt().cwiseInverse()))});
  backend_.run(unified::Gather{rows_.given_y, table.columns(1 + r, rows_.y.cols)});
  return table;
}

DenseMatrix RowSpace::turn_back(const Matrix& coefficients) const {
  return product(transposed(basis()), product(inverse_of_upper(copy_of(u_)), lend(backend_, coefficients)));
}

Vector RowSpace::take_coordinates(Vector& row) const {
  Matrix dual = Matrix::Zero(u_.rows, 1);
  // As in Gram-Schmidt, twice is enough.
  for (int projection = 0; projection < 2; ++projection) {
    const Matrix shares = solve_normal_equations(u_, product_on_host(basis(), row));
    row -= product_on_host(transposed(basis()), shares);
    dual += shares;
  }
  return product_on_host(u_, dual);
}

}  // namespace linreg
