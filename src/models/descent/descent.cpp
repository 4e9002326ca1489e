#include "models/descent/descent.hpp"

#include <cmath>

#include "data/checks.hpp"

namespace linreg {
namespace {

void check_descent(const DescentOptions& descent, Index rows) {
  constexpr auto kCode = ErrorCode::invalid_argument;
  if (descent.learning_rate && !(std::isfinite(*descent.learning_rate) && *descent.learning_rate > 0)) {
    fail(kCode, "the learning rate must be finite and positive, but it is ", *descent.learning_rate);
  }
  if (descent.epochs && *descent.epochs < 1) fail(kCode, "epochs must be at least 1, not ", *descent.epochs);
  if (descent.batch_size < 0) fail(kCode, "batch_size must not be negative, but it is ", descent.batch_size);
  if (descent.batch_size > 0 && descent.batch_size < rows && !(descent.learning_rate && descent.epochs)) {
    fail(kCode, "mini-batches need a learning rate and a number of epochs");
  }
}

}  // namespace

bool prefers_gram(const Rows& rows, const DescentOptions& descent) {
  // The Gram pass takes about as long as one gradient pass for each 32 columns.
  constexpr Index kWidestGram = 2048;
  const Index d = rows.x.cols;
  return !descent.force_gradient_kernel && d < rows.count() && d <= kWidestGram &&
         d / 32 <= descent.epochs.value_or(kMostEpochs);
}

DescentResult descend(RowPasses& passes, const Options& options, const DescentOptions& descent) {
  const Rows& rows = passes.rows();
  check_descent(descent, rows.count());
  check_memory(static_cast<double>(rows.x.cols) * (64 + 32 * static_cast<double>(rows.y.cols)), rows);
  DescentResult result = descent.learning_rate ? descend_at_fixed_rate(passes, options, descent)
                                               : descend_by_conjugate_gradients(passes, options, descent);
  if (!descent.epochs && result.stop_reason == StopReason::epoch_limit) {
    fail(ErrorCode::not_converged, "descent did not converge in ", result.losses.size(), " epochs: ",
         descent.learning_rate ? "leave the learning rate unset, or give a number of epochs"
                               : "the columns are too nearly dependent for it, so use the closed form");
  }
  result.passes = passes.count();
  result.device = passes.device();
  return result;
}

}  // namespace linreg
