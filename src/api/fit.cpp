// The public calls that find a model.
#include "api/absorb.hpp"
#include "api/call.hpp"
#include "models/descent/descent.hpp"
#include "models/inference/sandwich.hpp"
#include "models/inference/summary.hpp"
#include "models/inference/wide_summary.hpp"
#include "models/ridge/folds.hpp"
#include "models/ridge/ridge.hpp"
#include "solve/least_squares.hpp"

namespace linreg {

Result fit(const MatrixView& x, const MatrixView& y, const Options& options) {
  if (absorbs(options)) return fit_absorbed(x, y, options);
  return run({x, y, options, Work::multiplying}, [&](Passes& passes) { return solve_least_squares(passes, options); });
}

Summary summarize(const MatrixView& x, const MatrixView& y, const Options& options, const SummaryOptions& summary) {
  if (absorbs(options)) return summarize_absorbed(x, y, options, summary);
  Call call{x, y, options, Work::multiplying, [&] { return shared_options(summary); }, {}, summary_passes()};
  if (summary.covariance == Covariance::cluster) call.labels = summary.clusters;
  if (call.labels && summary.second_clusters.count != 0) call.second_labels = summary.second_clusters;
  return run(call, [&](RowPasses& passes) {
    if (std::optional<Summary> wide = summarize_wide(passes, options, summary)) return std::move(*wide);
    return summarize(passes, {.rows = &passes, .given_rows = passes.rows().count()}, options, summary);
  });
}

RidgeResult fit_ridge(const MatrixView& x, const MatrixView& y, const Options& options, const RidgeOptions& ridge) {
  Call call{x, y, options, Work::multiplying, [&] { return shared_options(ridge); }, {}, fold_passes()};
  if (view_of(ridge.fold_labels).data != nullptr || ridge.fold_labels.count != 0) call.labels = ridge.fold_labels;
  return run(call, [&](RowPasses& passes) {
    check_has_features(passes.rows().x.cols, "a ridge has nothing to penalise");
    return fit_ridge(passes, options, ridge);
  });
}

DescentResult descend(const MatrixView& x, const MatrixView& y, const Options& options, const DescentOptions& descent) {
  return run({x, y, options, Work::reading, [&] { return shared_options(descent); }}, [&](RowPasses& passes) {
    check_has_features(passes.rows().x.cols, "there is nothing to descend along");
    return descend(passes, options, descent);
  });
}

}  // namespace linreg
