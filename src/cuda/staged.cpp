#include "cuda/staged.hpp"

#include "base/views.hpp"

namespace linreg::cuda {
namespace {

template <class F>
void for_each_chunk(Workspace& workspace, const Rows& rows, const DeviceFrame& frame, Index width, Index size,
                    F visit) {
  for_each_empty_chunk(workspace, rows, width, size, [&](const Chunk& chunk) {
    stage(workspace, rows.slice(chunk.first, chunk.count), frame, chunk.z);
    visit(chunk);
  });
}

}  // namespace

const double* staged_gradient(Workspace& workspace, Libraries& libraries, const Rows& rows, const double* coefficients,
                              Index targets) {
  const Index p = rows.predictors();
  const Index size = (p + 2) * targets;
  const double* totals = nullptr;
  // A large intercept must cancel against y before anything else rounds either: the weight, or the other terms.
  DeviceFrame frame;
  if (rows.y.cols > 0) {
    double* const split = workspace.reserve(Use::frame, p + targets + p * targets);
    split_intercepts(workspace, coefficients, p, targets, split);
    frame.shift = split;
    coefficients = split + p + targets;
  }
  for_each_chunk(workspace, rows, frame, p + targets, size, [&](const Chunk& chunk) {
    const OutputView predictors = chunk.z.slice_cols(0, p);
    const OutputView r = chunk.z.slice_cols(p, targets);
    libraries.multiply(predictors, coefficients, -1, r);
    double* const partials = workspace.reserve(Use::partials, chunk.splits() * size);
    libraries.products(predictors, r, chunk.split, partials, size, p + 2);
    column_squares(workspace, r, chunk.split, partials + p, size, p + 2);
    const MatrixView roots{chunk.z.data, ElementType::f64, Memory::device, chunk.z.rows, targets, 1, 0};
    column_squares(workspace, roots, chunk.split, partials + p + 1, size, p + 2);
    totals = add_partials(workspace, {partials, chunk.splits(), size}, chunk.first == 0);
  });
  return totals;
}

void staged_predict(Workspace& workspace, Libraries& libraries, const MatrixView& x, const double* coefficients,
                    const Predictions& predictions) {
  const Index p = 1 + x.cols;
  const Index targets = predictions.out.cols;
  for_each_chunk(workspace, {x, {}, {}}, {}, p + targets, 0, [&](const Chunk& chunk) {
    const OutputView y = chunk.z.slice_cols(p, targets);
    libraries.multiply(chunk.z.slice_cols(0, p), coefficients, -1, y);
    convert(workspace, y.slice_rows(0, chunk.count), predictions.out.slice_rows(chunk.first, chunk.count),
            predictions.bad);
  });
}

}  // namespace linreg::cuda
