/// Calls for a simulation's time loop. They read their model from the caller's buffers and leave their results there.
///
/// On a GPU, all views and the status lie in its memory. The call queues its work on the Device's stream and returns,
/// so the buffers must live until that work is done. Once the same call has run on the Device, it makes no wait,
/// allocation or copy over the bus, and can be captured in a CUDA graph. The Device must outlive such a graph, and
/// graphs of one Device must not run at the same time as each other. On the CPU, all lies in host memory, and the work
/// is done when the call returns.
///
/// Error is thrown for what the host can see: shapes, options, a team, a view on the other side, or a failed device.
/// Bad values are reported through the status.
#pragma once

#include <linreg/fit.hpp>

#include <cstdint>
#include <optional>

namespace linreg {

/// Why a queued call failed. Set it to `ok` once, by clearing its bytes. A call that fails writes its cause unless an
/// earlier one has, so one status serves a stream for many steps. Of several causes in a call, it gives the last here.
/// A pointer to a status may be null, and then only the NaN in the outputs tells.
enum class QueuedStatus : std::int32_t {
  ok = 0,
  overflow,    ///< The input is finite, but a result does not fit its type.
  inaccurate,  ///< A solve needed more refinement than was queued.
  no_weight,   ///< All weights are zero.
  bad_model,   ///< NaN or infinity, here and below.
  bad_weight,  ///< Or a negative one.
  bad_y,
  bad_x,
};

/// Throws the Error that names the cause, unless the status is `ok`. Copy the status to the host first.
LINREG_API void check(QueuedStatus status);

/// A model for k targets, in views of either type. Here and below, k values are one column or one row.
struct ModelView {
  MatrixView coefficients;                 ///< w: d x k.
  std::optional<MatrixView> intercepts{};  ///< b: k values. Without them, b = 0.
};

/// Where a queued call writes a model.
struct ModelOutput {
  OutputView coefficients;
  std::optional<OutputView> intercepts{};

  operator ModelView() const { return {coefficients, intercepts}; }  // NOLINT(google-explicit-constructor)
};

/// Where `queued_gradient` writes the members of Gradient. Those that are not wanted may be left out.
struct GradientOutput {
  OutputView coefficients;                          ///< d x k.
  std::optional<OutputView> intercepts{};           ///< k values.
  std::optional<OutputView> mean_squared_errors{};  ///< k values.
  std::optional<OutputView> loss{};                 ///< One value.
};

/// As `gradient`. If it fails, all of `out` is NaN.
LINREG_API void queued_gradient(const MatrixView& x, const MatrixView& y, const ModelView& model,
                                const GradientOutput& out, QueuedStatus* status, const Options& options = {});

/// As `predict`. If it fails, each element of `out` is either right or NaN.
LINREG_API void queued_predict(const MatrixView& x, const ModelView& model, const OutputView& out, QueuedStatus* status,
                               const Device& device = {});

}  // namespace linreg
