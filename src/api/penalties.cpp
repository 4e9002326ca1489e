// The public calls on rows for the lasso and for constraints.
#include "models/penalties/penalties.hpp"

#include "api/call.hpp"

namespace linreg {

LassoResult fit_lasso(const MatrixView& x, const MatrixView& y, const Options& options, const LassoOptions& lasso) {
  Call call{x, y, options, Work::multiplying, [&] { return shared_options(lasso); }, {}, penalty_passes()};
  if (view_of(lasso.fold_labels).data != nullptr || lasso.fold_labels.count != 0) call.labels = lasso.fold_labels;
  return run(call, [&](RowPasses& passes) { return fit_lasso(passes, options, lasso); });
}

ConstrainedResult fit_constrained(const MatrixView& x, const MatrixView& y, const Options& options,
                                  const Constraints& constraints) {
  return run({x, y, options, Work::multiplying, [&] { return shared_options(constraints); }, {}, penalty_passes()},
             [&](RowPasses& passes) { return fit_constrained(passes, options, constraints); });
}

}  // namespace linreg
