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
/// The trial takes this many rows for each column. By the Marchenko-Pastur law, so few rows raise the norm of U^-1 by
/// up to 3.4 times, and by less where the columns are correlated.
constexpr Index kTrialRowsForColumn = 2;
constexpr double kTrialAllowance = 2;
/// With fewer rows for each column, the factorisations outweigh what the pass saves.
constexpr Index kLeastRowsForColumn = 4;
/// With fewer, a trial costs more than a sixteenth of the pass in f64.
constexpr Index kLeastRowsForTrial = 16;
/// The rung must promise to take at most this share of the time in f64, to repay its risk.
constexpr double kMostShareOfTime = 0.85;

/// Sampled sizes this near to 1 keep the scale of 1.
constexpr double kUnscaledRange = 0x1p12;
/// Within this factor of 1, a column's sums stay inside f32's range, and kLeastNarrowed is lost in their rounding.
constexpr double kSingleRange = 0x1p30;

/// A caller who names a tolerance accepts a rank that is not decided, if a ridge settles the fit without it.
bool may_skip_rank(const Options& options) { return options.tolerance > 0 && options.ridge > 0; }

/// A frame that brings the spreads and the weights of a sample near 1, or nothing if they are extreme or not finite.
std::optional<Frame> frame_for(const DenseMatrix& sample, const Rows& rows, bool intercept) {
  Backend& backend = sample.backend();
  DenseMatrix shift;
  if (intercept) {
    shift = backend.allocate(sample.cols, 1);
    backend.run(unified::Medians{sample.block(0, 0, unified::kMedianRows, sample.cols), shift});
  }
  Moments sizes{Frame(sample.cols), rows.x.cols, intercept};
  read_sums(backend.gram(rows, {sizes.frame, 1, shift}), shift, Detail::columns, sizes);
  const auto scale_for = [](double size) { return is_within(size, kUnscaledRange) ? 1 : unit_scale(size); };
  Frame& frame = sizes.frame;
  if (!is_within(sizes.weight, kWeightRange)) return std::nullopt;
  frame.weight_scale = scale_for(sizes.weight / static_cast<double>(rows.count()));
  for (Index j = 0; j < sizes.norm.size(); ++j) {
    const double spread = std::hypot(sizes.norm[j] / std::sqrt(sizes.weight), sizes.offset[j]);
    if (spread != 0 && !is_within(spread, kMagnitudeRange)) return std::nullopt;
    frame.shift[1 + j] *= frame.scale[1 + j] = scale_for(spread);
  }
  return std::move(frame);
}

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

  /// Queues the factorisation, and with `solves` the solutions too. Without, it costs nothing for each target.
  NormalEquations queue(double ridge, bool solves) {
    if (!solves && !without_targets_) {
      without_targets_ = moments;
      without_targets_->resize_targets(0);
      without_targets_->sums = moments.sums;
    }
    const Vector penalty = ridge > 0 ? MinimumNormMap(moments, varying, {}, {ridge}).penalty_diagonal() : Vector();
    return {solves ? moments : *without_targets_, varying, penalty, ridge == 0};
  }

  /// Whether the factor of the plain equations proves that no column depends on others, by the rank rule.
  [[nodiscard]] bool shows_full_rank(const TriangularFactor& plain) const {
    const RankRule rule{.rounding = kSingleRounding * moments.size(varying).cwiseQuotient(moments.norm(varying))};
    return rule.rules_out_dependence(plain.inverse_norm());
  }

  Moments moments;
  Indices varying, constants;

 private:
  std::optional<Moments> without_targets_;
};

std::optional<Solved> finish_if_within(NormalEquations equations, double most_inverse_norm) {
  std::optional<Solved> solved = std::move(equations).finish();
  return solved && solved->triangle.inverse_norm() <= most_inverse_norm ? std::move(solved) : std::nullopt;
}

/// The request for the pass, from a sample of the rows. With a `trial`, only if that sample suits the rung.
std::optional<GramRequest> plan_pass(Passes& passes, const Options& options, Precision precision, bool trial) {
  Backend& backend = passes.backend();
  const Rows& all = passes.rows();
  const Index count = std::max<Index>(unified::kMedianRows, trial ? kTrialRowsForColumn * all.x.cols : 0);
  const DenseMatrix sample = passes.sample(spread_rows(all.count(), count), backend);
  const auto view = [&](Index left, Index width) { return sample.columns(left, width).view(backend.memory()); };
  const Rows rows{view(1, all.x.cols), view(all.predictors(), all.y.cols), view(0, all.weighted() ? 1 : 0)};
  std::optional<Frame> frame = frame_for(sample, rows, options.intercept);
  if (!frame) return std::nullopt;
  GramRequest request{.frame = std::move(*frame), .leading = all.predictors(), .precision = precision};
  if (!trial) return request;

  RoughEquations equations(backend.gram(rows, request), request, options.intercept);
  if (!equations.are_in_range()) return std::nullopt;
  const double share = static_cast<double>(count) / static_cast<double>(all.count());
  const double ridge = may_skip_rank(options) ? share * options.ridge : 0;
  const auto solved = finish_if_within(equations.queue(ridge, false), kTrialAllowance * kMostInverseNorm);
  if (!solved || (ridge == 0 && !equations.shows_full_rank(solved->triangle))) return std::nullopt;
  return request;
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
  const bool trial = rows.count() >= kLeastRowsForTrial * d;
  // Without a trial the rung is a gamble, which only a ridge that may settle the fit by itself makes a safe one.
  if (costs.precision == Precision::f64 || costs.expected > kMostShareOfTime * costs.in_f64 ||
      !(trial || may_skip_rank(options)))
    return std::nullopt;
  check_memory(workspace_of_fit(rows), rows);
  const std::optional<GramRequest> request = plan_pass(passes, options, costs.precision, trial);
  if (!request) return std::nullopt;

  const DenseMatrix some_weights = sample_weights(passes);
  RoughEquations equations(passes.gram(*request), *request, options.intercept);
  if (!equations.are_in_range()) return std::nullopt;
  Moments& moments = equations.moments;
  note_ordinary_weight(some_weights, rows.count(), moments);
  std::optional<NormalEquations> with_ridge;
  if (options.ridge > 0) with_ridge.emplace(equations.queue(options.ridge, true));
  std::optional<Solved> solved = finish_if_within(equations.queue(0, !with_ridge), kMostInverseNorm);

  Result result{{}, -1, kUnknown, {}, 0, passes.device()};
  if (solved && equations.shows_full_rank(solved->triangle)) {
    result.rank = std::ssize(equations.varying);
    result.condition = solved->triangle.condition();
  } else if (!may_skip_rank(options)) {
    return std::nullopt;
  }
  if (with_ridge) solved = finish_if_within(std::move(*with_ridge), kMostInverseNorm);
  if (!solved) return std::nullopt;

  const MinimumNormMap penalty(moments, equations.varying, {}, {options.ridge});
  std::vector<Regression> fits;
  for (Index t = 0; t < rows.y.cols; ++t)
    fits.emplace_back(moments, d + t, equations.varying, solved->solutions.col(t));
  if (!refine_rough_fits(passes, moments, solved->triangle, penalty, costs, fits)) return std::nullopt;
  static_cast<Model&>(result) = penalty.expand(fits);
  for (const Index j : equations.constants) result.dependencies.push_back({{j}, true});
  result.passes = passes.count();
  result.estimated_error = worst_error(fits, moments);
  return result;
}

}  // namespace linreg
