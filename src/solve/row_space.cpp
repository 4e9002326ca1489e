#include "solve/row_space.hpp"

#include "backend/accuracy.hpp"
#include "data/checks.hpp"
#include "data/row_factor.hpp"
#include "solve/basis.hpp"
#include "solve/dual_refinement.hpp"
#include "solve/refine.hpp"

namespace linreg {
namespace {

/// Rows are dropped by the lengths of columns. Those show each row's rounding while an ordinary row is this share of
/// the root mean square.
constexpr double kLeastEvenShare = 1e-2;
constexpr Index kRowsForEvenness = 17;
/// What is left of a column may be so many of its roundings: the rank rule allows a relation of two terms twice that.
constexpr double kAllowedRoundings = 2.5;
/// Where the pivots fall smoothly, a column counts as explained if no more than this many times its allowance is left.
constexpr double kSmoothAllowances = 100;
/// A narrower stream takes microseconds by any method.
constexpr Index kLeastStreamColumns = 48;
/// A stream has no rows to refine from, and promises the accuracy of QR. Past this share of the largest term, the
/// relations among its columns may do better than its rows.
constexpr double kMostStreamError = 1e-9;

/// An estimate of ||U|| ||U^-1||, and one of ||U^-1||.
std::pair<double, double> estimate_condition(const DenseMatrix& u) {
  ConditionEstimate estimate(u.backend(), u.rows);
  estimate.queue(u, true);
  const double condition = estimate.norm().value_or(0) * estimate.inverse_norm();
  return {condition < 1 ? 1 : condition, estimate.inverse_norm()};
}

/// Fixed values that look random, with a mean square of 1.
Vector probe(Index size, Backend& host) {
  Vector values(size);
  host.run(unified::Probes{ref_of(values)});
  return values;
}

Vector inverses_or_zeros(const Vector& values) { return (values.array() > 0).select(values.cwiseInverse(), 0.0); }

}  // namespace

RowSpace::RowSpace(Passes& passes, bool intercept, DenseMatrix values)
    : passes_(passes),
      backend_(passes.backend()),
      intercept_(intercept),
      d_(passes.rows().x.cols),
      k_(passes.rows().y.cols),
      values_(std::move(values)),
      weights_{first_indices(values_.rows), map_of(fetch(values_.share(values_.col(0))))} {}

std::optional<RowSpace> RowSpace::of(Passes& passes, const Options& options) { return of_rows(passes, options, false); }

std::optional<RowSpace> RowSpace::of_any_rank(Passes& passes, const Options& options) {
  return of_rows(passes, options, true);
}

std::optional<RowSpace> RowSpace::of_rows(Passes& passes, const Options& options, bool takes_any_rank) {
  const Rows& rows = passes.rows();
  if (!is_wide(rows) || is_small(rows) || options.rank_tolerance > 0) return std::nullopt;
  check_memory(workspace_of_fit(rows), rows);
  RowSpace space(passes, options.intercept, passes.copy_rows(passes.backend()));
  space.takes_any_rank_ = takes_any_rank;
  const bool serves = space.drop_weightless_rows() && space.centre() && space.factor(options.ridge > 0);
  return serves ? std::optional(std::move(space)) : std::nullopt;
}

std::optional<RowSpace> RowSpace::of_stream(Passes& passes, const RowFactor& factor, const Options& options) {
  const Index d = passes.rows().x.cols;
  const Index m = factor.columns();
  const double weight = rounded(factor.weight);
  if (factor.totals.rows > d || d < kLeastStreamColumns || options.rank_tolerance > 0 ||
      !is_within(weight, kWeightRange))
    return std::nullopt;
  const Vector means = rounded(factor.mean);
  const Eigen::ArrayXd norms = Vector::Map(factor.norms.data(), m);
  const Vector typical = (norms.square() / weight + means.array().square()).sqrt();
  const ColumnSizes sizes = options.intercept ? ColumnSizes{means, norms, typical}
                                              : ColumnSizes{0 * means, std::sqrt(weight) * typical, typical};
  if (!sizes.are_in_range()) return std::nullopt;

  // Most rows of the factor hold only rounding errors. These all together are under the factor's noise.
  const DenseMatrix r = fetch(factor.r);
  Indices rows = first_indices(d);
  Vector shares = Vector::Zero(d);
  for (Index j = 0; j < d; ++j) {
    if (norms[j] > 0) shares = shares.cwiseMax(map_of(r).col(j).head(d).cwiseAbs() / norms[j]);
  }
  std::erase_if(rows, [&](Index i) { return shares[i] <= kFactorNoise / std::sqrt(d); });
  if (rows.size() < 2) return std::nullopt;
  // The mean is the first row, which an intercept leaves out.
  Matrix values(1 + rows.size(), 1 + m);
  values.col(0).setConstant(weight / static_cast<double>(values.rows()));
  values.rightCols(m) << std::sqrt(weight) * means.transpose(), map_of(r)(rows, Eigen::all);
  RowSpace space(passes, options.intercept, upload(passes.backend(), std::move(values)));
  space.sizes_ = sizes;
  space.takes_any_rank_ = true;
  return space.factor(options.ridge > 0) ? std::optional(std::move(space)) : std::nullopt;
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
  return height() >= 2;
}

bool RowSpace::centre() {
  if (!are_even_weights(weights_.weights)) return false;
  given_targets_ = copy_of(values_.share(values_.columns(1 + d_, k_)));
  if (intercept_) set_reflector(weights_.weights.cwiseSqrt(), weights_.reflector);
  sizes_ = weights_.centre(values_.share(values_.columns(1, d_ + k_)));
  return sizes_.are_in_range();
}

bool RowSpace::factor(bool is_penalised) {
  gram_ = row_products(columns(0, d_));
  u_ = cholesky(copy_of(gram_));
  rank_ = height();
  double inverse_norm = 0;
  std::tie(condition_, inverse_norm) = estimate_condition(u_);
  const Vector allowed = kSuspectRoundings * std::sqrt(weights_.weights.sum()) * sizes_.typical.head(d_);
  const bool is_regular = condition_ < kMostDualCondition &&
                          (rules_out_dependence(inverse_norm, kSingleRounding * allowed.norm()) ||
                           rules_out_dependence(inverse_norm, column_roundings(passes_).cwiseProduct(allowed).norm()));
  if (!is_regular && !(takes_any_rank_ && reduce(is_penalised))) return false;
  if (!is_truncated_ && !is_connected()) return false;
  unit_condition_ = estimate_unit_condition();
  return true;
}

// If each column is within its rounding, or the factor's noise, of a space of r dimensions, then any r + 1 columns have
// a relation that the rank rule accepts. Pivots well above that leave no doubt of the rank.
bool RowSpace::reduce(bool is_penalised) {
  u_ = {};
  RowElimination& rows = elimination_.emplace(columns(0, d_), std::exchange(gram_, {}), passes_.host());
  const Vector noise = kFactorNoise * sizes_.norms.head(d_);
  const Vector sizes = std::sqrt(weights_.weights.sum()) * sizes_.typical.head(d_);
  const Vector finest = noise + kRoundoff * sizes;
  const auto is_clear_of = [&](const Vector& errors) {
    return rules_out_dependence(1 / rows.least_pivot(), kSuspectRoundings * errors.norm());
  };
  const auto explained_by = [&](const Vector& errors) { return (rows.left_over().array() <= errors.array()).count(); };
  const auto falls_to = [&](const Vector& errors) {
    return rows.falls_smoothly_to(errors.norm() / std::sqrt(height()));
  };

  // Repeated rows are settled in one round whatever the columns' rounding, which takes longer than that to find.
  const Vector coarsest = noise + kSingleRounding * sizes;
  const bool is_plain = rows.reduce(coarsest, 1) && is_clear_of(coarsest) && explained_by(finest) == d_;
  const Vector rounding = is_plain ? Vector::Zero(d_) : Vector(column_roundings(passes_).cwiseProduct(sizes));
  const Vector allowed = noise + kAllowedRoundings * rounding;
  if (!rows.reduce(allowed) || (rows.dropped() > 0 && !rows_are_even())) return false;
  rank_ = rows.rank();
  const bool is_clear = is_clear_of(noise + rounding) && explained_by(allowed) == d_;
  // Columns in very different units make pivots fall smoothly too, but the rest then do not follow from the first.
  const bool is_explained = 4 * (explained_by(kSmoothAllowances * allowed) - rank_) >= d_ - rank_;
  if (!is_clear && !(is_explained && falls_to(allowed))) return false;

  // A ridge fit is that of the given values, so it keeps what rounding to f32 has added to them.
  const bool is_coarse = explained_by(finest) < d_ && (rounding.array() > finest.array()).any();
  if (is_penalised && is_coarse && !rows.reduce(finest)) return false;
  const Vector& reached = is_coarse && !is_penalised ? allowed : finest;
  is_truncated_ = rows.dropped() > 0 && (falls_to(reached) || explained_by(reached.cwiseMax(allowed)) < d_);
  rows.finish();
  gram_ = upload(backend_, rows.gram());
  u_ = backend_.hold(rows.u());
  metric_ = lend(backend_, rows.metric());
  condition_ = estimate_condition(u_).first;
  return true;
}

bool RowSpace::rows_are_even() const {
  if (!passes_.has_rows()) {
    const std::vector<ColumnDigits> digits = passes_.digits(0);
    const double root = std::sqrt(passes_.weight_totals().rows);
    return std::ranges::all_of(
        first_indices(d_), [&](Index j) { return digits[j].usual_size() * root >= kLeastEvenShare * sizes_.norms[j]; });
  }
  const DenseMatrix sample =
      passes_.sample(pick(weights_.rows, spread_rows(values_.rows, kRowsForEvenness)), passes_.host());
  const Index count = sample.rows - 1;
  const auto x = map_of(sample).middleCols(1, d_);
  // One huge row moves the mean far from all the others, so those are measured from each other.
  const Matrix gaps = x.topRows(count) - (intercept_ ? 1 : 0) * x.bottomRows(count);
  const double weight = weights_.weights.minCoeff() * static_cast<double>(values_.rows);
  const auto are_even_in = [&](const Vector& units) {
    std::vector<double> squares = to_vector(row_squares(gaps * units.asDiagonal()));
    std::erase(squares, 0.0);
    std::ranges::sort(squares);
    const double all = sizes_.norms.head(d_).cwiseProduct(units).squaredNorm();
    return !squares.empty() && squares[squares.size() / 4] * weight >= kLeastEvenShare * kLeastEvenShare * all;
  };
  // Large columns can hide a huge row in the caller's units, and those in which it is zero can with unit columns.
  return are_even_in(Vector::Ones(d_)) && are_even_in(inverses_or_zeros(sizes_.norms.head(d_)));
}

// Columns fall into separate dependencies only where the projector B^T (B B^T)^-1 B has zeros. So those that it reaches
// from one column, or from a mix of those that it has reached, belong to one.
bool RowSpace::is_connected() const {
  constexpr int kMostProducts = 4;
  const Vector norms = sizes_.norms.head(d_);
  const double growth = elimination_ && elimination_->is_graded() ? 1 : condition_ * condition_;
  // A column of ordinary length is the least likely to stand alone.
  Indices varying = first_indices(d_);
  std::erase_if(varying, [&](Index j) { return norms[j] == 0; });
  std::ranges::nth_element(varying, varying.begin() + std::ssize(varying) / 2, {}, [&](Index j) { return norms[j]; });
  const Index chosen = varying[varying.size() / 2];
  Matrix mix = to_host(values_.share(basis().col(chosen)));
  Eigen::Array<bool, Eigen::Dynamic, 1> reached = norms.array() == 0;
  for (int products = 1;; ++products) {
    const Matrix dual = solve_normal_equations(u_, mix);
    const double noise = 100 * kRoundoff * growth * dual.norm();
    reached = reached || product_on_host(transposed(basis()), dual).array().abs() >= noise * norms.array();
    // As many columns as the rank are independent.
    if (reached.all()) return std::ssize(varying) > rank_;
    if (products == kMostProducts) return false;
    mix =
        product_on_host(basis(), reached.select(probe(d_, passes_.host()).cwiseProduct(inverses_or_zeros(norms)), 0.0));
  }
}

double RowSpace::estimate_unit_condition() const {
  // The Gram matrix of the unit columns is summed while that takes no more multiplications than this.
  constexpr double kMostWork = 3e7;
  constexpr int kSteps = 3;
  const Vector units = inverses_or_zeros(sizes_.norms.head(d_));
  const Index r = u_.rows;
  // Some of the columns, four for each row, usually span the rest well enough.
  const Index step = std::max(Index{1}, d_ / (4 * r));
  MatrixRef some = basis();
  some.cols /= step;
  some.col_stride *= step;
  if (!elimination_ && static_cast<double>(r * r) * static_cast<double>(some.cols) <= kMostWork) {
    const DenseMatrix unit = scaled(values_.share(some), {}, units(Eigen::seqN(0, some.cols, step)));
    const double condition = estimate_condition(cholesky(row_products(unit))).first;
    if (condition < kMostDualCondition) return condition;
  }
  // The combinations of rows that are longest and shortest in B are nearly so with unit columns too.
  Matrix ends = probe(r, passes_.host()).replicate(1, 2);
  for (int i = 0; i < kSteps; ++i) {
    ends.col(0) = product_on_host(gram_, ends.col(0)).stableNormalized();
    ends.col(1) = solve_normal_equations(u_, ends.col(1)).stableNormalized();
  }
  const Vector lengths = (units.asDiagonal() * product_on_host(transposed(basis()), ends)).colwise().norm();
  return lengths.maxCoeff() / lengths.minCoeff();
}

DualEquations RowSpace::equations(double penalty) const {
  DenseMatrix u = u_;
  if (penalty > 0) {
    const DenseMatrix penalised = copy_of(gram_);
    if (metric_.empty()) {
      backend_.run(unified::AddConstant{penalised.diagonal(), penalty});
    } else {
      backend_.run(unified::SubtractMultiple{gram_, -penalty, metric_, penalised});
    }
    u = cholesky(penalised);
  }
  return {basis(), u, penalty, weights_.weights.sum(), sizes_(Eigen::seqN(0, d_)), metric_};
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

Matrix RowSpace::reflect_back(const Matrix& columns) const {
  Matrix all = Matrix::Zero(values_.rows, columns.cols());
  all.bottomRows(height()) = columns;
  if (!intercept_) return all;
  for (auto column : all.colwise()) column -= column.dot(weights_.reflector) * weights_.reflector;
  return all;
}

std::optional<DualFits> RowSpace::solve_targets(double penalty, const Indices& targets, double tolerance) const {
  if (penalty > 0 && !is_within(penalty, kMagnitudeRange)) return std::nullopt;
  DualEquations dual = equations(penalty);
  dual.tolerance = tolerance;
  const Matrix y = map_of(fetch(columns(d_, k_)))(Eigen::all, targets);
  const Matrix compressed = elimination_ ? elimination_->compress(y) : y;
  DualFits fits = dual.fit(compressed, sizes_(Eigen::seqN(d_, k_))(targets), passes_.host());
  if (!fits.errors.allFinite()) return std::nullopt;
  // What f64 cannot resolve has no exact fit to be measured against.
  if (is_truncated_ && penalty == 0) return fits;
  const bool has_dropped = elimination_ && elimination_->dropped() > 0;
  if (has_dropped)
    fits.errors += error_from_residual(dual) * (y - elimination_->expand(compressed)).colwise().norm().transpose();

  Indices open = first_indices(y.cols());
  std::erase_if(open, [&](Index t) {
    return passes_.has_rows() ? kEstimateMargin * fits.errors[t] <= allowed_error(tolerance) * fits.largest[t]
                              : is_truncated_ || fits.errors[t] <= kMostStreamError * fits.largest[t];
  });
  if (!open.empty()) {
    if (!takes_any_rank_ || !passes_.has_rows()) return std::nullopt;
    DualRefinement refinement{passes_, intercept_, sizes_, dual, u_, weights_.rows, [&](const Matrix& z) -> Matrix {
                                return weights_.weights.cwiseSqrt().asDiagonal() *
                                       reflect_back(elimination_ ? elimination_->on_given_rows(z) : z);
                              }};
    // Rows of rounding errors, which a ridge may have kept, are too nearly dependent to combine.
    if (is_truncated_ || u_.rows > rank_) refinement.on_rows = nullptr;
    if (!refinement.refine(fits, open, targets) && !is_truncated_) return std::nullopt;
  }
  return fits;
}

std::optional<Result> RowSpace::solve(std::span<const double> penalties, double tolerance) const {
  const Index reads = passes_.count();
  Result result{{}, rank_, unit_condition_, {}, 0, passes_.device(), kRoundoff};
  for (const auto& [penalty, targets] : places_of(penalties)) {
    std::optional<DualFits> some = solve_targets(penalty, targets, tolerance);
    if (!some) return std::nullopt;
    const Index count = std::ssize(targets);
    for (Index t = 0; t < count; ++t) {
      // The estimate has its margin as far as the fit was accepted with one.
      const double error = some->errors[t] > 0 ? some->errors[t] / some->largest[t] : 0;
      result.estimated_error =
          std::max({result.estimated_error, error, std::min(kEstimateMargin * error, allowed_error(tolerance))});
    }
    if (count == k_) {
      static_cast<Model&>(result) = std::move(static_cast<Model&>(*some));
      break;
    }
    result.coefficients.resize(d_ * k_);
    result.intercepts.resize(k_);
    Matrix::Map(result.coefficients.data(), d_, k_)(Eigen::all, targets) =
        Matrix::Map(some->coefficients.data(), d_, count);
    Vector::Map(result.intercepts.data(), k_)(targets) = Vector::Map(some->intercepts.data(), count);
  }
  if (passes_.has_rows()) result.passes = 1 + passes_.count() - reads;
  Indices varying;
  for (Index j = 0; j < d_; ++j)
    sizes_.norms[j] > 0 ? varying.push_back(j) : result.dependencies.push_back({{j}, true});
  result.dependencies.push_back({std::move(varying), true});
  return result;
}

// The basis is U^T Q for an orthonormal Q, so U^T holds its rows in Q. The elimination, the reflection and the weights
// are then undone.
DenseMatrix RowSpace::rotated() const {
  const Index n = values_.rows;
  const Index r = u_.rows;
  DenseMatrix table = zeros(backend_, n, 1 + r + k_);
  const DenseMatrix x = table.share(table.columns(1, r));
  backend_.run(unified::Gather{values_.col(0), table.col(0)});
  backend_.run(unified::Gather{given_targets_, table.columns(1 + r, k_)});
  const DenseMatrix rows =
      elimination_ ? upload(backend_, elimination_->expand(to_host(transposed(u_)))) : transposed(u_);
  backend_.run(unified::Gather{rows, x.block(n - height(), 0, height(), r)});
  if (intercept_) {
    const DenseMatrix reflector = lend(backend_, weights_.reflector);
    backend_.gemm(-1, reflector, product(transposed(x), reflector).transposed(), 1, x);
  }
  backend_.run(unified::Gather{x, x, Selected(backend_, Vector(weights_.weights.cwiseSqrt().cwiseInverse()))});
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
