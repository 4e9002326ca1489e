// The two calls that apply a given model: gradient and predict.
#include <linreg/descent.hpp>

#include "api/call.hpp"
#include "models/descent/objective.hpp"

namespace linreg {

Gradient gradient(const MatrixView& x, const MatrixView& y, const Model& model, const Options& options) {
  return run({x, y, options, Work::reading, [&] { return to_bytes(model); }}, [&](RowPasses& passes) {
    const Index d = passes.rows().x.cols;
    check_model(model, d, passes.rows().y.cols);
    const Evaluation at = evaluate(passes, to_coefficients(model, d), options.ridge, options.intercept);
    if (!at.is_finite()) {
      passes.scan();
      fail(ErrorCode::overflow, "the loss or its gradient is too large for f64");
    }
    Model slopes = to_model(at.gradient);
    return Gradient{std::move(slopes.coefficients),
                    std::move(slopes.intercepts),
                    {at.mean_squared_errors.begin(), at.mean_squared_errors.end()},
                    at.loss,
                    passes.device()};
  });
}

void predict(const MatrixView& x, const Model& model, const OutputView& out, const Device& device) {
  guarded([&] {
    const Rows rows{checked_features(x), {}, {}};
    check_output(out, x.rows);
    check_model(model, x.cols, out.cols);
    LocalPasses passes(device, rows, Work::reading, out);
    const Matrix coefficients = to_coefficients(model, x.cols);
    if (passes.predict(coefficients, out)) return;
    passes.scan();
    fail(ErrorCode::overflow, "a prediction is too large for the output's type");
  });
}

}  // namespace linreg
