#include "solve/wide_fit.hpp"

#include "backend/accuracy.hpp"
#include "solve/closed_form.hpp"
#include "solve/dual_findings.hpp"
#include "solve/pivoted_cholesky.hpp"
#include "solve/row_space.hpp"

namespace linreg {
namespace {

/// With fewer rows, narrowing them to f32 costs what their products save.
constexpr Index kLeastRowsForSingle = 256;
/// With fewer, there is no room for a sketch of half as many.
constexpr Index kLeastRowsForSketch = 96;
/// A Gram matrix in f32 often gives this many digits at once, and steps for many targets would cost more than it saves.
constexpr double kLeastToleranceForSingle = 1e-5;

/// Whether refinement with this factor converges, though it is that of a rough Gram matrix. An error in any direction
/// that the steps do not shrink would keep a length of about 1.
bool refinement_converges(const DualEquations& equations, Index targets, Backend& host) {
  // For many targets, steps would cost more than a Gram matrix in f64, so the first solution must be close already.
  const int most_steps = 8 * targets > equations.b.rows ? 2 : 4;
  constexpr double kSettledLength = 1e-3;
  const DenseMatrix& b = equations.b;
  Vector error = probe(b.rows, host);
  for (int step = 0; step < most_steps; ++step) {
    error -= solve_normal_equations(
        equations.u, product_on_host(b, product_on_host(transposed(b), error)) + equations.penalty * error);
    if (error.norm() <= kSettledLength) return true;
  }
  return false;
}

/// The fits by (B B^T + penalty I) a = y on all rows, and the targets whose errors are too large.
struct RidgeFits {
  Result result;
  Indices missed;
};

/// Nothing if a penalty leaves those equations too ill-conditioned for a Gram matrix of this `precision`.
std::optional<RidgeFits> fit_by_ridge_alone(const DualRows& rows, const DenseMatrix& gram, Precision precision,
                                            std::span<const double> penalties, double tolerance, Backend& host) {
  const double trace = rows.x_sizes().norms.squaredNorm();
  const auto can_refine = [&](const DualEquations& equations) {
    if (precision != Precision::f64) return refinement_converges(equations, rows.y.cols, host);
    return trace < kMostDualCondition * kMostDualCondition * equations.penalty ||
           FactorCondition(equations.u).condition < kMostDualCondition;
  };
  Indices missed;
  const auto fit = [&](double penalty, const Indices& targets) -> std::optional<DualFits> {
    if (!is_within(penalty, kMagnitudeRange)) return std::nullopt;
    const DualEquations equations{
        rows.b, penalised_factor(gram, penalty), penalty, rows.weights.weights.sum(), rows.x_sizes(), {}, tolerance};
    if (!can_refine(equations)) return std::nullopt;
    DualFits fits = equations.fit(map_of(fetch(rows.y))(Eigen::all, targets), rows.y_sizes()(targets), host);
    for (Index t = 0; t < fits.errors.size(); ++t) {
      if (fits.is_within(t, tolerance)) continue;
      missed.push_back(targets[t]);
      fits.errors[t] = 0;  // Its next fit will have an estimate of its own.
    }
    return fits;
  };
  std::optional<Result> result = fit_each_penalty(penalties, tolerance, fit);
  if (!result) return std::nullopt;
  return RidgeFits{std::move(*result), std::move(missed)};
}

std::optional<RidgeFits> fit_in_single(const DualRows& rows, std::span<const double> penalties, double tolerance,
                                       Backend& host) {
  if (tolerance < kLeastToleranceForSingle || rows.b.rows < kLeastRowsForSingle ||
      rows.b.backend().gram_rates().precision != Precision::f32)
    return std::nullopt;
  const double scale = unit_scale(rows.x_sizes().norms.norm() / std::sqrt(rows.b.size()));
  std::optional<RidgeFits> fits =
      fit_by_ridge_alone(rows, row_products(rows.b, Precision::f32, scale), Precision::f32, penalties, tolerance, host);
  return fits && fits->missed.empty() ? std::move(fits) : std::nullopt;
}

/// Where the pivots fall quickly and smoothly, a few random combinations of the rows fall in the same way, at a
/// fraction of the cost (Halko, Martinsson and Tropp, 2011). Gives nothing for any other rows, whose rank must be
/// exact.
std::optional<Result> find_smooth_rank(Passes& passes, const DualRows& rows) {
  // The Gram matrix shows six digits of the pivots. Thirteen take under this many times as many, and a few to spare.
  constexpr double kLeastPivotShare = 1e-6;
  constexpr double kRowsForPivot = 2.25;
  constexpr Index kSpareRows = 12;
  constexpr double kLastPivotShare = 1e-5;
  const Index n = rows.b.rows;
  if (n < kLeastRowsForSketch) return std::nullopt;
  Backend& backend = passes.backend();
  const double longest = std::sqrt(to_host(rows.gram.share(rows.gram.diagonal())).maxCoeff());
  // Most data shows in a corner of the matrix, and on the backend, that it has too many pivots.
  const DenseMatrix corner = cholesky(copy_of(rows.gram.share(rows.gram.block(0, 0, n / 4, n / 4))));
  if ((to_host(corner.share(corner.diagonal())).array() > kLastPivotShare * longest).count() > n / 5)
    return std::nullopt;
  const PivotedCholesky pivots(to_host(rows.gram), kLeastPivotShare * longest, {}, passes.host());
  const Index count = std::lround(kRowsForPivot * static_cast<double>(pivots.rank)) + 2 * kSpareRows;
  if (pivots.rank == 0 || 2 * count > n || std::sqrt(pivots.squares[pivots.rank - 1]) > kLastPivotShare * longest)
    return std::nullopt;

  const DenseMatrix mixes = backend.allocate(count, n);
  backend.run(unified::Probes{mixes});
  const DenseMatrix sketch = product(scaled(mixes, Vector::Constant(count, 1 / std::sqrt(count)), {}), rows.b);
  const std::optional<RowSpace> space = RowSpace::of_any_rank(passes, {rows.weights, rows.sizes, sketch, {}}, false);
  if (!space || !space->is_truncated()) return std::nullopt;
  Result found = space->findings();
  return found.rank + kSpareRows <= count ? std::optional(std::move(found)) : std::nullopt;
}

/// The members of Result that X decides, by the quickest way that can.
Result find_rank(Passes& passes, const Options& options, std::optional<DualRows>& rows) {
  if (std::optional<Result> found = find_smooth_rank(passes, rows.value())) return std::move(*found);
  if (const std::optional<RowSpace> space = RowSpace::of_any_rank(passes, *std::exchange(rows, {}), false))
    return space->findings();
  return ClosedForm(passes, options).result({});
}

}  // namespace

std::optional<Result> fit_wide(Passes& passes, const Options& options, std::span<const double> penalties) {
  std::optional<DualRows> rows = RowSpace::copy_rows(passes, options);
  if (!rows) return std::nullopt;
  const double tolerance = options.tolerance;
  const bool is_penalised = std::ranges::min(penalties) > 0;
  std::optional<RidgeFits> fits =
      is_penalised ? fit_in_single(*rows, penalties, tolerance, passes.host()) : std::nullopt;
  if (!fits) rows->gram = row_products(rows->b);
  if (!fits && is_penalised)
    fits = fit_by_ridge_alone(*rows, rows->gram, Precision::f64, penalties, tolerance, passes.host());

  Result result{{}, -1, kUnknown, list_dependencies(rows->x_sizes().norms, false), 1, passes.device()};
  if (!fits || !fits->missed.empty()) {
    const std::optional<RowSpace> space = RowSpace::of_any_rank(passes, std::move(*rows), is_penalised);
    std::optional<Result> rest =
        space ? space->solve(penalties, tolerance, fits ? fits->missed : Indices()) : std::nullopt;
    if (!rest || !fits) return rest;
    place_fits(*rest, fits->missed, fits->result);
    fits->result.estimated_error = std::max(fits->result.estimated_error, rest->estimated_error);
    result = std::move(*rest);
  } else if (tolerance == 0) {
    result = find_rank(passes, options, rows);
  }
  result.estimated_error = fits->result.estimated_error;
  static_cast<Model&>(result) = std::move(static_cast<Model&>(fits->result));
  return result;
}

}  // namespace linreg
