// The waiting gradient and predict. They run the kernels of the queued calls, and add what needs the host: rows from
// the other side or from other ranks, and the place of a bad value.
#include <linreg/descent.hpp>

#include "api/call.hpp"
#include "base/huge_pages.hpp"
#include "models/descent/objective.hpp"

namespace linreg {
namespace {

/// How many targets have about a megabyte of coefficients. Each group reads X again, which costs little beside the
/// products of the least number.
Index targets_in_cache(Index predictors) {
  constexpr Index kLeastTargets = 32;
  return round_up(divide_up(Index{1} << 17, predictors), kLeastTargets);
}

/// Appends the gradient for the targets of `passes`, which are the next ones of the model. Returns whether it is
/// finite.
bool append_gradient(RowPasses& passes, const Model& model, const Options& options, Gradient& at) {
  const Index d = passes.rows().x.cols;
  const Index k = passes.rows().y.cols;
  const Index first = std::ssize(at.intercepts);
  const Matrix packed = to_coefficients(model, d, {first, k});
  std::vector<double> sums = passes.gradient(span_of(packed), true);
  at.coefficients.resize((first + k) * d);
  at.intercepts.resize(first + k);
  at.mean_squared_errors.resize(first + k);
  double loss = 0;
  CallFlags flags{};
  passes.host().run(
      unified::FinishGradient{column_major_ref(sums.data(), d + 3, k),
                              ref_of(packed),
                              options.ridge,
                              options.intercept,
                              {col_major(at.coefficients.data() + first * d, d, k), column(&at.intercepts[first], k)},
                              column(&at.mean_squared_errors[first], k),
                              column(&loss, 1),
                              &flags});
  at.loss += loss;
  return flags.failure == 0 && std::isfinite(at.loss);
}

/// Where rows are few beside the targets, copies of all coefficients and sums would cost more than the products do. So
/// the CPU finishes a group of targets while those are in cache.
bool find_gradient(RowPasses& passes, const Model& model, const Options& options, Gradient& at) {
  const Rows& rows = passes.rows();
  const Index group = targets_in_cache(rows.predictors());
  const bool is_on_host = passes.backend().memory() == Memory::host &&
                          std::ranges::all_of(kViews, [&](auto view) { return (rows.*view).memory == Memory::host; });
  if (rows.y.cols <= group || options.team != nullptr || !is_on_host || rows.x.is_sparse())
    return append_gradient(passes, model, options, at);
  for (Index first = 0; first < rows.y.cols; first += group) {
    Rows some = rows;
    some.y = rows.y.slice_cols(first, std::min(group, rows.y.cols - first));
    LocalPasses local(passes.local(), some);
    if (RowPasses own(local); !append_gradient(own, model, options, at)) return false;
  }
  return true;
}

}  // namespace

Gradient gradient(const MatrixView& x, const MatrixView& y, const Model& model, const Options& options) {
  return run({x, y, options, Work::reading, [&] { return to_bytes(model); }}, [&](RowPasses& passes) {
    check_model(model, passes.rows().x.cols, passes.rows().y.cols);
    Gradient at{room_for(model.coefficients.size()), {}, {}, 0, passes.device()};
    if (find_gradient(passes, model, options, at)) return at;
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
