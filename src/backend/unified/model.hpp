// Unified kernels that stand between the caller's views of a model and the passes that apply it.
#pragma once

#include "backend/conclusion.hpp"
#include "backend/matrix_ref.hpp"

namespace linreg::unified {

/// The first kernel of a queued call. It clears the flags, and packs the model as the passes take it.
struct BeginCall {
  ModelRef model;
  MatrixRef packed;
  const QueuedStatus* status;
  CallFlags* flags;

  [[nodiscard]] constexpr MatrixRef domain() const { return packed; }
  LINREG_HOST_DEVICE void operator()(Index i, Index target) const {
    if (i == 0 && target == 0) *flags = {0, status != nullptr && *status == QueuedStatus::ok ? 1 : 0};
    if (i == 0) packed(0, target) = model.intercepts.cols > 0 ? element(model.intercepts, target, 0) : 0;
    if (i > 0) packed(i, target) = element(model.coefficients, i - 1, target);
  }
};

/// The loss and its gradient, from the `sums` of Backend::gradient at the packed `coefficients`. There is a column for
/// each target, and one more for the loss. It raises the flag for any result that is not finite, wanted or not.
struct FinishGradient {
  MatrixRef sums, coefficients;
  double ridge;
  bool intercept;
  ModelRef slopes;
  MatrixView mean_squared_errors, loss;
  CallFlags* flags;

  [[nodiscard]] constexpr MatrixRef domain() const { return {sums.data, 1, sums.cols + 1}; }

  template <class Lanes>
  LINREG_HOST_DEVICE void operator()(Index target, Lanes lanes) const {
    const Index p = coefficients.rows;
    const double total = sums(p + 1, 0);
    // An infinite sum of weights would turn everything into a plausible zero.
    const double weight = total <= DBL_MAX ? total : 0;
    const double penalty = ridge / weight;
    const auto write = [&](const MatrixView& out, Index i, Index j, double value) {
      const bool fits = out.cols > 0 ? store(out, i, j, value) : ::fabs(value) <= DBL_MAX;
      if (!fits) flags->raise(total == 0 ? QueuedStatus::no_weight : QueuedStatus::overflow);
    };
    if (target == sums.cols) {
      double all = lanes.sum(sums.cols, [&](Index t) { return sums(p, t) / weight; });
      for (Index t = 0; t < sums.cols && penalty > 0; ++t)
        all += penalty * lanes.sum(p - 1, [&](Index j) { return coefficients(1 + j, t) * coefficients(1 + j, t); });
      lanes.each(1, [&](Index /*i*/) { write(loss, 0, 0, all); });
      return;
    }
    lanes.each(p - 1, [&](Index j) {
      write(slopes.coefficients, j, target, 2 * (sums(1 + j, target) / weight + penalty * coefficients(1 + j, target)));
    });
    lanes.each(1, [&](Index /*i*/) {
      write(slopes.intercepts, target, 0, intercept ? 2 * (sums(0, target) / weight) : 0);
      write(mean_squared_errors, target, 0, sums(p, target) / weight);
    });
  }
};

}  // namespace linreg::unified
