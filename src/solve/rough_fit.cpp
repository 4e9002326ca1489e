#include "solve/rough_fit.hpp"

#include <algorithm>

#include "data/checks.hpp"
#include "solve/basis.hpp"
#include "solve/cholesky_qr.hpp"
#include "solve/rank.hpp"
#include "solve/refine.hpp"
#include "solve/rough_refinement.hpp"

namespace linreg {
namespace {

/// Rounding can lift a zero eigenvalue of H to 3e-5, where all the additions of a GPU's sum round the same way. Under
/// this norm of U^-1, the least eigenvalue is seven times that. So it hides no dependency, and refinement converges.
constexpr double kMostInverseNorm = 70;
/// A ridge whose root is this share of every column's length keeps the least eigenvalue above a third of that lift.
/// Refinement then converges whatever the columns are.
constexpr double kLeastSettlingRoot = 1.0 / 300;
/// A ridge that adds under this share of the least eigenvalue leaves a factor that also serves to judge the rank.
constexpr double kMostNegligibleRidge = 0.5;
/// The trial takes this many rows for each column. By the Marchenko-Pastur law, so few rows raise the norm of U^-1 by
/// up to 3.4 times, and by less where the columns are correlated.
constexpr Index kTrialRowsForColumn = 2;
constexpr double kTrialAllowance = 2;
/// With fewer rows for each column, the factorisations outweigh what the pass saves.
constexpr Index kLeastRowsForColumn = 4;
/// With fewer, a trial of all columns costs more than a sixteenth of the pass in f64. One of half of them costs an
/// eighth of that, but misses a lone dependency.
constexpr Index kLeastRowsForWholeTrial = 16;
/// The rung must promise to take at most this share of the time in f64, to repay its risk.
constexpr double kMostShareOfTime = 0.85;

/// Sampled sizes this near to 1 keep the scale of 1.
constexpr double kUnscaledSampleRange = 0x1p12;
/// Within this factor of 1, a column's sums stay inside f32's range, and kLeastNarrowed is lost in their rounding.
constexpr double kSingleRange = 0x1p30;

/// A caller who names a tolerance accepts a rank that is not decided, if a ridge settles the fit without it.
bool may_skip_rank(const Options& options) { return options.tolerance > 0 && options.ridge > 0; }

/// The root of what a ridge adds to the diagonal, as a share of each column's length.
Vector ridge_shares(const Moments& moments, const Indices& columns, double ridge) {
  return MinimumNormMap(moments, columns, {}, {ridge}).penalty_diagonal().cwiseQuotient(moments.norm(columns));
}

bool ridge_settles(const Moments& moments, double ridge) {
  return ridge > 0 && ridge_shares(moments, first_indices(moments.features), ridge).minCoeff() >= kLeastSettlingRoot;
}

/// Some rows that are spread over the problem, and the moments of each of their columns.
struct Sample {
  Sample(Passes& passes, Index count, bool intercept)
      : values(passes.sample(spread_rows(passes.rows().count(), count), passes.backend())),
        share(static_cast<double>(count) / static_cast<double>(passes.rows().count())),
        sizes{Frame(values.cols), passes.rows().x.cols, intercept} {
    Backend& backend = passes.backend();
    const MatrixView all = values.view(backend.memory());
    rows = {all.slice_cols(1, sizes.features), all.slice_cols(1 + sizes.features, passes.rows().y.cols),
            all.slice_cols(0, passes.rows().weighted() ? 1 : 0)};
    DenseMatrix shift;
    if (intercept) {
      shift = backend.allocate(values.cols, 1);
      backend.run(unified::Medians{values.block(0, 0, unified::kMedianRows, values.cols), shift});
    }
    read_sums(backend.gram(rows, {sizes.frame, 1, shift}), shift, Detail::columns, sizes);
  }

  /// A frame that brings the spreads and the weights near 1, or nothing if they are extreme or not finite.
  [[nodiscard]] std::optional<Frame> frame() const {
    const auto scale_for = [](double size) { return is_within(size, kUnscaledSampleRange) ? 1 : unit_scale(size); };
    if (!is_within(sizes.weight, kWeightRange)) return std::nullopt;
    Frame found = sizes.frame;
    found.weight_scale = scale_for(sizes.weight / static_cast<double>(rows.count()));
    for (Index j = 0; j < sizes.norm.size(); ++j) {
      const double spread = std::hypot(sizes.norm[j] / std::sqrt(sizes.weight), sizes.offset[j]);
      if (spread != 0 && !is_within(spread, kMagnitudeRange)) return std::nullopt;
      found.shift[1 + j] *= found.scale[1 + j] = scale_for(spread);
    }
    return found;
  }

  DenseMatrix values;
  Rows rows;
  double share;  ///< Of all rows.
  Moments sizes;
};

/// The moments and factors of a rough Gram matrix.
class RoughEquations {
 public:
  RoughEquations(DenseMatrix sums, const GramRequest& request, bool intercept)
      : moments{request.frame, request.leading - 1, intercept} {
    read_sums(std::move(sums), {}, Detail::gram, moments);
    for (Index j = 0; j < moments.features; ++j) (moments.norm[j] == 0 ? constants : varying).push_back(j);
  }

  /// Whether nothing left the range of f32, and centring cancels no more than two bits.
  [[nodiscard]] bool are_in_range() const {
    const double root = std::sqrt(moments.weight);
    return std::isfinite(root) && !varying.empty() &&
           std::ranges::all_of(first_indices(moments.norm.size()), [&](Index j) {
             const double spread = moments.norm[j] / root;
             return (spread == 0 || is_within(spread, kSingleRange)) && std::abs(moments.offset[j]) <= 2 * spread;
           });
  }

  /// The factor, with the solutions of all targets, unless it is too ill-conditioned for any refinement.
  [[nodiscard]] std::optional<Solved> solve(double ridge) const { return solve(ridge, Solutions::all); }

  /// The factor alone, which costs nothing for each target.
  [[nodiscard]] std::optional<TriangularFactor> factor(double ridge) const {
    std::optional<Solved> solved = solve(ridge, Solutions::none);
    return solved ? std::optional(std::move(solved->triangle)) : std::nullopt;
  }

  /// Whether the norm of the factor's inverse is within a limit, and the columns' own rounding could not make it
  /// singular. Without a ridge, that proves by the rank rule that no column depends on others.
  [[nodiscard]] bool is_regular(const TriangularFactor& factor, double most_inverse_norm = kMostInverseNorm) const {
    const RankRule rule{.rounding = kSingleRounding * moments.size(varying).cwiseQuotient(factor.norm())};
    return factor.inverse_norm() <= most_inverse_norm && rule.rules_out_dependence(factor.inverse_norm());
  }

  /// The condition of the columns, if their rank is surely full. `solver` is the factor with the `ridge`.
  [[nodiscard]] std::optional<double> condition_at_full_rank(const TriangularFactor& solver, double ridge) const {
    if (!is_regular(solver)) return std::nullopt;
    const double added = std::pow(ridge_shares(moments, varying, ridge).maxCoeff() * solver.inverse_norm(), 2);
    if (added <= kMostNegligibleRidge && is_regular(solver, kMostInverseNorm * std::sqrt(1 - added)))
      return solver.condition();
    const std::optional<TriangularFactor> plain = factor(0);
    return plain && is_regular(*plain) ? std::optional(plain->condition()) : std::nullopt;
  }

  Moments moments;
  Indices varying, constants;

 private:
  [[nodiscard]] std::optional<Solved> solve(double ridge, Solutions solutions) const {
    const Vector penalty = ridge > 0 ? MinimumNormMap(moments, varying, {}, {ridge}).penalty_diagonal() : Vector();
    return NormalEquations(moments, varying, penalty, true, solutions).finish();
  }
};

bool has_rows_for_whole_trial(const Rows& rows) { return rows.count() >= kLeastRowsForWholeTrial * rows.x.cols; }

/// Whether the first `width` columns of a sample suit the rung, in the `frame` of all its columns.
bool passes_trial(const Sample& sample, Index width, Frame frame, const Options& options, Precision precision) {
  const Rows rows{sample.rows.x.slice_cols(0, width), sample.rows.y.slice_cols(0, 1), sample.rows.weights};
  for (std::vector<double>* entries : {&frame.scale, &frame.shift}) {
    (*entries)[1 + width] = (*entries)[sample.rows.predictors()];
    entries->resize(rows.columns());
  }
  const GramRequest request{.frame = std::move(frame), .leading = rows.predictors(), .precision = precision};
  const RoughEquations equations(sample.values.backend().gram(rows, request), request, options.intercept);
  if (!equations.are_in_range()) return false;
  const auto factor = equations.factor(may_skip_rank(options) ? sample.share * options.ridge : 0);
  return factor && equations.is_regular(*factor, kTrialAllowance * kMostInverseNorm);
}

/// The frame for the pass, or nothing if a sample of the rows shows that the pass would be wasted.
std::optional<Frame> plan_pass(Passes& passes, const Options& options, Precision precision) {
  if (may_skip_rank(options)) {
    const Sample few(passes, unified::kMedianRows, options.intercept);
    if (ridge_settles(few.sizes, few.share * options.ridge)) return few.frame();
  }
  const Index d = passes.rows().x.cols;
  const Index width = has_rows_for_whole_trial(passes.rows()) ? d : divide_up(d, 2);
  const Sample sample(passes, std::max<Index>(unified::kMedianRows, kTrialRowsForColumn * width), options.intercept);
  std::optional<Frame> frame = sample.frame();
  return frame && passes_trial(sample, width, *frame, options, precision) ? std::move(frame) : std::nullopt;
}

}  // namespace

std::optional<Result> fit_from_rough_gram(Passes& passes, const Options& options) {
  const Rows& rows = passes.rows();
  const Index d = rows.x.cols;
  if (is_small(rows) || rows.x.is_sparse() ||
      rows.count() < std::max<Index>(kLeastRowsForColumn * d, unified::kMedianRows) || rows.y.cols > d ||
      options.rank_tolerance > 0)
    return std::nullopt;
  const RoughCosts costs(passes.backend().gram_rates(), rows, options.tolerance);
  if (costs.precision == Precision::f64 || costs.expected > kMostShareOfTime * costs.in_f64) return std::nullopt;
  // A dependency that the trial misses would waste the pass, unless a ridge may settle the fit by itself.
  if (!has_rows_for_whole_trial(rows) && !may_skip_rank(options)) return std::nullopt;
  check_memory(workspace_of_fit(rows), rows);
  std::optional<Frame> frame = plan_pass(passes, options, costs.precision);
  if (!frame) return std::nullopt;

  const DenseMatrix some_weights = sample_weights(passes);
  const GramRequest request{.frame = std::move(*frame), .leading = rows.predictors(), .precision = costs.precision};
  RoughEquations equations(passes.gram(request), request, options.intercept);
  if (!equations.are_in_range()) return std::nullopt;
  Moments& moments = equations.moments;
  note_ordinary_weight(some_weights, rows.count(), moments);
  const std::optional<Solved> solved = equations.solve(options.ridge);
  const double most_inverse_norm = ridge_settles(moments, options.ridge) ? INFINITY : kMostInverseNorm;
  if (!solved || !equations.is_regular(solved->triangle, most_inverse_norm)) return std::nullopt;
  const std::optional<double> condition = equations.condition_at_full_rank(solved->triangle, options.ridge);
  if (!condition && !may_skip_rank(options)) return std::nullopt;

  const MinimumNormMap penalty(moments, equations.varying, {}, {options.ridge});
  std::vector<Regression> fits;
  fits.reserve(rows.y.cols);
  for (Index t = 0; t < rows.y.cols; ++t)
    fits.emplace_back(moments, d + t, equations.varying, solved->solutions.col(t));
  if (!refine_rough_fits(passes, moments, solved->triangle, penalty, costs, fits)) return std::nullopt;
  std::vector<Dependency> constants;
  for (const Index j : equations.constants) constants.push_back({{j}, true});
  return Result{penalty.expand(fits),
                condition ? std::ssize(equations.varying) : -1,
                condition.value_or(kUnknown),
                std::move(constants),
                passes.count(),
                passes.device(),
                worst_error(fits, moments)};
}

}  // namespace linreg
