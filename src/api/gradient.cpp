// The waiting gradient and predict. They run the kernels of the queued calls, and add what needs the host: rows from
// the other side or from other ranks, and the place of a bad value.
#include <linreg/descent.hpp>

#include "api/call.hpp"
#include "models/descent/objective.hpp"

namespace linreg {

Gradient gradient(const MatrixView& x, const MatrixView& y, const Model& model, const Options& options) {
  return run({x, y, options, Work::reading, [&] { return to_bytes(model); }}, [&](RowPasses& passes) {
    const Index d = passes.rows().x.cols;
    const Index k = passes.rows().y.cols;
    check_model(model, d, k);
    const Matrix packed = to_coefficients(model, d);
    std::vector<double> sums = passes.gradient(span_of(packed), true);
    Gradient at{std::vector<double>(d * k), std::vector<double>(k), std::vector<double>(k), 0, passes.device()};
    CallFlags flags{};
    passes.host().run(unified::FinishGradient{column_major_ref(sums.data(), d + 3, k),
                                              ref_of(packed),
                                              options.ridge,
                                              options.intercept,
                                              {col_major(at.coefficients.data(), d, k), column(at.intercepts)},
                                              column(at.mean_squared_errors),
                                              column(&at.loss, 1),
                                              &flags});
    if (flags.failure == 0) return at;
    passes.scan();
    fail(ErrorCode::overflow, "the loss or its gradient is too large for f64");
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
