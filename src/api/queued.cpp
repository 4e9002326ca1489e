// The queued gradient and predict. They run the passes and kernels of the waiting calls, and fetch nothing.
#include <linreg/queued.hpp>

#include "backend/unified_kernel.hpp"
#include "data/checks.hpp"
#include "data/queued_call.hpp"
#include "data/selectors.hpp"

namespace linreg {

void check(QueuedStatus status) {
  constexpr const char* kIntro = "a queued call failed: ";
  switch (status) {
    case QueuedStatus::ok:
      return;
    case QueuedStatus::overflow:
      fail(ErrorCode::overflow, kIntro, "a result is too large for its type");
    case QueuedStatus::inaccurate:
      fail(ErrorCode::not_converged, kIntro, "a solve needs more refinement, which the waiting call gives it");
    case QueuedStatus::no_weight:
      fail(ErrorCode::invalid_data, kIntro, "all weights are zero");
    case QueuedStatus::bad_model:
      fail(ErrorCode::invalid_data, kIntro, "the model holds NaN or infinity");
    case QueuedStatus::bad_weight:
      fail(ErrorCode::invalid_data, kIntro, "a weight is negative, NaN or infinite");
    case QueuedStatus::bad_y:
      fail(ErrorCode::invalid_data, kIntro, "y holds NaN or infinity");
    case QueuedStatus::bad_x:
      fail(ErrorCode::invalid_data, kIntro, "X holds NaN or infinity");
  }
  fail(ErrorCode::invalid_argument, static_cast<int>(status), " is not a status: set it to 0 before the first call");
}

void queued_gradient(const MatrixView& x, const MatrixView& y, const ModelView& model, const GradientOutput& out,
                     QueuedStatus* status, const Options& options) {
  guarded([&] {
    check_no_team(options, "gradient");
    const Rows rows = checked_problem(x, y, options);
    const ModelRef at = checked_model(model, x.cols, y.cols, "the model", false);
    const ModelRef slopes = checked_model({out.coefficients, out.intercepts}, x.cols, y.cols, "the gradient", true);
    const MatrixView errors =
        checked_values(out.mean_squared_errors, y.cols, "mean squared errors", "the gradient", true);
    const MatrixView loss = checked_values(out.loss, 1, "loss", "the gradient", true);
    QueuedCall call(options.device,
                    {{"X", rows.x},
                     {"y", rows.y},
                     {"the weights", rows.weights},
                     {"the mask", place_of(rows.mask)},
                     {"the model's coefficients", at.coefficients},
                     {"the model's intercepts", at.intercepts},
                     {"the gradient's coefficients", slopes.coefficients},
                     {"the gradient's intercepts", slopes.intercepts},
                     {"the mean squared errors", errors},
                     {"the loss", loss}},
                    status);
    const DenseMatrix packed = call.begin(at, x.cols, y.cols);
    const RowsCopy folded = fold_mask(rows, call.lease());
    const DenseMatrix sums = call.backend().gradient(folded, packed);
    call.backend().run(
        unified::FinishGradient{sums, packed, options.ridge, options.intercept, slopes, errors, loss, call.flags()});
    call.conclude({folded, packed, {slopes.coefficients, slopes.intercepts, errors, loss}});
  });
}

void queued_predict(const MatrixView& x, const ModelView& model, const OutputView& out, QueuedStatus* status,
                    const Device& device) {
  guarded([&] {
    const Rows rows{checked_features(x), {}, {}};
    check_output(out, x.rows);
    const ModelRef at = checked_model(model, x.cols, out.cols, "the model", false);
    QueuedCall call(device,
                    {{"X", rows.x},
                     {"the output", out},
                     {"the model's coefficients", at.coefficients},
                     {"the model's intercepts", at.intercepts}},
                    status);
    const DenseMatrix packed = call.begin(at, x.cols, out.cols);
    call.backend().queue_predict(rows.x, packed, out, call.flags());
    call.conclude({.rows = rows, .model = packed, .outputs = {out}, .keeps_finite = true});
  });
}

}  // namespace linreg
