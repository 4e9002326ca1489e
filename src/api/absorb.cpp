#include "api/absorb.hpp"

#include "api/call.hpp"
#include "data/effects.hpp"
#include "models/descent/objective.hpp"
#include "models/inference/absorbed.hpp"
#include "solve/closed_form.hpp"

namespace linreg {
namespace {

/// Returns `body(passes, absorbed, options)` with its effects. The passes read what the categories leave of the rows,
/// and the options are for a fit to that.
template <class Body>
auto run_absorbed(const MatrixView& x, const MatrixView& y, const Options& options, std::span<const Labels> ways,
                  Body body) {
  return guarded([&] {
    Options within = options;
    within.absorb.clear();
    within.intercept = true;  // The categories span a constant anyway.
    check_dense(x, "absorbing categories");
    const Rows rows = checked_problem(x, y, within);
    for (const Labels& labels : options.absorb) check_labels(labels, rows.count());
    for (const Labels& labels : ways) check_labels(labels, rows.count());
    return with_cpu_fallback(options.device, rows, Work::multiplying, [&](const Device& device) {
      // Two ways are sorted as in any summary, and so the passes need their labels.
      const bool sorts = ways.size() == 2;
      LocalPasses source(device, rows, Work::multiplying, {}, sorts ? ways[0] : Labels{}, sorts ? ways[1] : Labels{});
      AbsorbedRows absorbed(source, options, ways);
      LocalPasses local(source, absorbed);
      RowPasses passes(local);
      auto result = body(passes, absorbed, within);
      absorbed.add_effects(result, options.intercept);
      result.passes += absorbed.reads();
      return result;
    });
  });
}

}  // namespace

Result fit_absorbed(const MatrixView& x, const MatrixView& y, const Options& options) {
  return run_absorbed(x, y, options, {}, [](Passes& passes, AbsorbedRows& /*absorbed*/, const Options& within) {
    // The short cuts for wide data and in low precision judge the rank by the digits of rows, and not by their noise.
    return ClosedForm(passes, within, ClosedForm::Use::model).result();
  });
}

Summary summarize_absorbed(const MatrixView& x, const MatrixView& y, const Options& options,
                           const SummaryOptions& summary) {
  if (summary.covariance == Covariance::hc2 || summary.covariance == Covariance::hc3) {
    fail(ErrorCode::invalid_argument,
         "HC2 and HC3 need the leverages of the absorbed categories, which are not computed: use HC1 or clusters");
  }
  std::vector<Labels> ways;
  if (summary.covariance == Covariance::cluster) ways.push_back(summary.clusters);
  if (!ways.empty() && summary.second_clusters.count != 0) ways.push_back(summary.second_clusters);
  Summary found =
      run_absorbed(x, y, options, ways, [&](RowPasses& passes, AbsorbedRows& absorbed, const Options& within) {
        return summarize(passes, absorbed, within, summary);
      });
  if (!options.intercept) found.reasons |= static_cast<Index>(Reason::no_intercept);
  return found;
}

void predict(const MatrixView& x, const std::vector<Labels>& absorb, const Model& model, const OutputView& out,
             const Device& device) {
  if (absorb.size() != model.effects.size()) {
    fail(ErrorCode::invalid_argument, "the model has the effects of ", model.effects.size(),
         " categories, but there are labels for ", absorb.size());
  }
  if (absorb.empty()) return predict(x, model, out, device);
  guarded([&] {
    check_dense(x, "a prediction with absorbed effects");
    const Rows rows{checked_features(x), {}, {}};
    check_output(out, x.rows);
    check_model({model.coefficients, model.intercepts}, x.cols, out.cols);
    for (const Labels& labels : absorb) check_labels(labels, x.rows);
    LocalPasses passes(device, rows, Work::reading, out);
    const std::vector<Category> categories = to_categories(absorb, {}, device, passes.lease());
    if (predict_with_effects(passes, to_coefficients(model, x.cols), categories, model.effects, out)) return;
    passes.scan();
    fail(ErrorCode::overflow, "a prediction is too large for the output's type");
  });
}

}  // namespace linreg
