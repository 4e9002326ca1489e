/// The gradient and descent. Both work on the loss, which is the objective of `fit` divided by the sum of the
/// weights: without weights, the mean squared error plus (ridge / n) ||w||^2. So they share the minimum of `fit`.
#pragma once

#include <linreg/fit.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace linreg {

struct Gradient {
  std::vector<double> coefficients;         ///< (2/n) X^T r + (2 ridge / n) w, laid out as in Model.
  std::vector<double> intercepts;           ///< (2/n) sum(r) for each target; zero if `Options::intercept` is false.
  std::vector<double> mean_squared_errors;  ///< For each target, without the penalty.
  double loss = 0.0;                        ///< Summed over the targets, with the penalty.
  DeviceKind device = DeviceKind::cpu;
};

/// The gradient of the loss at `model`, in one read of X. Throws Error as `fit` does.
[[nodiscard]] LINREG_API Gradient gradient(const MatrixView& x, const MatrixView& y, const Model& model,
                                           const Options& options = {});

/// What the callback sees after each epoch.
struct Epoch {
  Index number;  ///< From 1.
  double loss;
  const Model& model;  ///< Valid during the callback.
};

struct DescentOptions {
  /// With a rate: the textbook iteration w <- w - rate * gradient, from zero. Without: conjugate gradients on
  /// centred and scaled columns, which choose their own step and momentum.
  std::optional<double> learning_rate{};
  /// With a rate, exactly this many; without, at most this many. If unset, descent runs until it converges, and
  /// throws Error if it does not.
  std::optional<Index> epochs{};
  /// Rows for each step; 0 means all. Batches are runs of consecutive rows, visited in a new order each epoch.
  /// Mini-batches need a rate and a number of epochs.
  Index batch_size = 0;
  std::uint64_t seed = 0;  ///< Of the order of the batches.
  /// Read X in every full-batch epoch, even where epochs on the Gram matrix would be cheaper.
  bool force_gradient_kernel = false;
  /// Return false to stop. An exception from it ends the descent and reaches the caller.
  /// With a team, it is called on rank 0 alone, and its exception becomes an Error on all.
  std::function<bool(const Epoch&)> on_epoch{};
};

enum class StopReason {
  converged,    ///< The model is the minimum.
  epoch_limit,  ///< The epochs ran out before that.
  callback,     ///< `on_epoch` returned false.
};

struct DescentResult : Model {
  std::vector<double> losses;  ///< After each epoch.
  StopReason stop_reason = StopReason::epoch_limit;
  std::optional<Index> rank;  ///< As in Result. Found only without a learning rate, for up to 2,048 columns.
  Index passes = 0;           ///< How often X was read.
  DeviceKind device = DeviceKind::cpu;
};

/// Minimises the loss by gradient descent. Throws Error as `fit` does, and also, naming a stable rate, if it diverges.
[[nodiscard]] LINREG_API DescentResult descend(const MatrixView& x, const MatrixView& y, const Options& options = {},
                                               const DescentOptions& descent = {});

}  // namespace linreg
