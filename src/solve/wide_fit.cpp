#include "solve/wide_fit.hpp"

#include "backend/accuracy.hpp"
#include "solve/closed_form.hpp"
#include "solve/dual_findings.hpp"
#include "solve/row_space.hpp"
#include "solve/sliced_product.hpp"
#include "solve/smooth_rank.hpp"

namespace linreg {
namespace {

/// With fewer rows, narrowing them to f32 costs what their products save.
constexpr Index kLeastRowsForSingle = 256;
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
  Result result;  ///< Its passes are those after the copy of the rows.
  Indices missed;
};

/// Nothing if some penalty has no `ridge_equations`.
std::optional<RidgeFits> fit_by_ridge_alone(Passes& passes, const DualRows& rows, const DenseMatrix& gram,
                                            Precision precision, std::span<const double> penalties, double tolerance) {
  Backend& host = passes.host();
  const ColumnSizes y_sizes = rows.y_sizes_with_peaks();
  Index reads = 0;
  const auto fine_product = [&](const Matrix& dual) {
    ++reads;
    return combine_in_slices(passes, rows, dual);
  };
  Indices missed;
  const auto fit = [&](double penalty, const Indices& targets) -> std::optional<DualFits> {
    const std::optional<DualEquations> equations = ridge_equations(rows, gram, precision, penalty, tolerance, host);
    if (!equations) return std::nullopt;
    DualFits fits = equations->fit(map_of(fetch(rows.y))(Eigen::all, targets), y_sizes(targets), host, fine_product);
    for (Index t = 0; t < fits.errors.size(); ++t) {
      if (fits.is_within(t, tolerance)) continue;
      missed.push_back(targets[t]);
      fits.errors[t] = 0;  // Its next fit will have an estimate of its own.
    }
    return fits;
  };
  std::optional<Result> result = fit_each_penalty(penalties, tolerance, fit);
  if (!result) return std::nullopt;
  result->passes = reads;
  return RidgeFits{std::move(*result), std::move(missed)};
}

std::optional<RidgeFits> fit_in_single(Passes& passes, const DualRows& rows, std::span<const double> penalties,
                                       double tolerance) {
  if (tolerance < kLeastToleranceForSingle || rows.b.rows < kLeastRowsForSingle ||
      rows.b.backend().gram_rates().precision != Precision::f32)
    return std::nullopt;
  const double scale = unit_scale(rows.x_sizes().norms.norm() / std::sqrt(rows.b.size()));
  std::optional<RidgeFits> fits = fit_by_ridge_alone(passes, rows, row_products(rows.b, Precision::f32, scale),
                                                     Precision::f32, penalties, tolerance);
  return fits && fits->missed.empty() ? std::move(fits) : std::nullopt;
}

/// The members of Result that X decides, by the quickest way that can.
Result find_rank(Passes& passes, const Options& options, std::optional<DualRows>& rows) {
  if (std::optional<Result> found = find_smooth_rank(passes, rows.value())) return std::move(*found);
  if (std::optional<Result> found = RowSpace::find_rank(passes, *std::exchange(rows, {}))) return std::move(*found);
  return ClosedForm(passes, options).result({});
}

}  // namespace

std::optional<DualEquations> ridge_equations(const DualRows& rows, const DenseMatrix& gram, Precision precision,
                                             double penalty, double tolerance, Backend& host) {
  if (!is_within(penalty, kMagnitudeRange)) return std::nullopt;
  DualEquations equations{
      rows.b, penalised_factor(gram, penalty), penalty, rows.weights.weights.sum(), rows.x_sizes(), {}, tolerance};
  const double trace = equations.columns.norms.squaredNorm();
  const bool can_refine = precision != Precision::f64 ? refinement_converges(equations, rows.y.cols, host)
                                                      : trace < kMostDualCondition * kMostDualCondition * penalty ||
                                                            FactorCondition(equations.u).condition < kMostDualCondition;
  return can_refine ? std::optional(std::move(equations)) : std::nullopt;
}

std::optional<Result> fit_wide(Passes& passes, const Options& options, std::span<const double> penalties) {
  std::optional<DualRows> rows = RowSpace::copy_rows(passes, options);
  if (!rows) return std::nullopt;
  const double tolerance = options.tolerance;
  const bool is_penalised = std::ranges::min(penalties) > 0;
  std::optional<RidgeFits> fits = is_penalised ? fit_in_single(passes, *rows, penalties, tolerance) : std::nullopt;
  if (!fits) rows->gram = row_products(rows->b);
  if (!fits && is_penalised) fits = fit_by_ridge_alone(passes, *rows, rows->gram, Precision::f64, penalties, tolerance);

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
  result.passes += fits->result.passes;
  result.estimated_error = fits->result.estimated_error;
  static_cast<Model&>(result) = std::move(static_cast<Model&>(fits->result));
  return result;
}

}  // namespace linreg
