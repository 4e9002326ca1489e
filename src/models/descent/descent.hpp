// What the kinds of descent share.
#pragma once

#include <linreg/descent.hpp>

#include "base/interrupt.hpp"
#include "data/checks.hpp"
#include "data/row_passes.hpp"

namespace linreg {

/// The most epochs of a descent that was asked to run until it converges.
inline constexpr Index kMostEpochs = 100'000;

/// Whether so many full-batch epochs cost less on the Gram matrix than on X, and the caller allows it.
bool prefers_gram(const Rows& rows, const DescentOptions& descent);

/// Records an epoch's loss and calls the callback, for which alone `model()` is evaluated. Returns whether to go on.
template <class GetModel>
bool finish_epoch(DescentResult& result, const DescentOptions& descent, double loss, GetModel model) {
  poll_interrupt();
  result.losses.push_back(loss);
  if (!descent.on_epoch) return true;
  const Model now = model();
  const FloatEnvironment callers = FloatEnvironment::of_caller();
  if (descent.on_epoch({std::ssize(result.losses), loss, now})) return true;
  result.stop_reason = StopReason::callback;
  return false;
}

/// Descent of the kind that the options ask for.
DescentResult descend(RowPasses& passes, const Options& options, const DescentOptions& descent);

/// The textbook iteration, full-batch or in mini-batches.
DescentResult descend_at_fixed_rate(RowPasses& passes, const Options& options, const DescentOptions& descent);

/// Conjugate gradients.
DescentResult descend_by_conjugate_gradients(RowPasses& passes, const Options& options, const DescentOptions& descent);

}  // namespace linreg
