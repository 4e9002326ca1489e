#include "cuda/staged.hpp"

#include "core/views.hpp"

namespace linreg::cuda {
namespace {

/// Products cover the upper triangle in strips of this many rows.
constexpr Index kStrip = 128;

/// A chunk of rows, staged in `z`, which is padded with zeros to a whole number of splits.
struct Chunk {
  OutputView z;
  Index first;
  Index count;
  Index split;

  [[nodiscard]] Index splits() const { return z.rows / split; }
};

/// Stages the rows in `width` columns, in chunks small enough that each split can have a result of `size` values.
template <class F>
void for_each_chunk(Workspace& workspace, const Rows& rows, const Frame& frame, Index width, Index size, F visit) {
  // However wide the rows, a chunk may be as large as one result.
  const Index budget = std::max(workspace.scratch_values(), size);
  const Index split = std::clamp(budget / width, Index{1}, std::min(longest_split(width), rows.count()));
  const Index height = split * std::max(Index{1}, budget / std::max(split * width, size));
  const double* const scales = workspace.upload(frame);
  for (Index first = 0; first < rows.count(); first += height) {
    const Index count = std::min(height, rows.count() - first);
    const Index padded = round_up(count, split);
    const OutputView z = col_major(workspace.reserve(Use::staged, padded * width), padded, width, Memory::device);
    stage(workspace, rows.slice(first, count), frame, scales, z);
    visit(Chunk{z, first, count, split});
  }
}

}  // namespace

std::vector<double> staged_gram(Workspace& workspace, Libraries& libraries, const Rows& rows,
                                const GramRequest& request) {
  const Index m = rows.columns();
  const Index size = (request.leading + 1) * m;
  const double* const r = request.whitener.empty() ? nullptr : workspace.upload(Use::coefficients, request.whitener);
  const double* totals = nullptr;
  for_each_chunk(workspace, rows, request.frame, m, size, [&](const Chunk& chunk) {
    if (r != nullptr) libraries.whiten(chunk.z.slice_cols(0, rows.predictors()), r);
    auto* const partials = workspace.zeros<double>(Use::partials, chunk.splits() * size);
    for (Index top = 0; top < request.leading; top += kStrip) {
      const MatrixView strip = chunk.z.slice_cols(top, std::min(kStrip, request.leading - top));
      libraries.products(chunk.z.slice_cols(top, m - top), strip, chunk.split, partials + top * m + top, size, m);
    }
    column_squares(workspace, chunk.z, chunk.split, partials + request.leading * m, size, 1);
    totals = add_partials(workspace, {partials, chunk.splits(), size}, chunk.first == 0);
  });
  return workspace.download(totals, size);
}

const double* staged_gradient(Workspace& workspace, Libraries& libraries, const Rows& rows, const double* coefficients,
                              Index targets) {
  const Index p = rows.predictors();
  const Index size = (p + 2) * targets;
  const double* totals = nullptr;
  for_each_chunk(workspace, rows, Frame(rows.columns()), p + targets, size, [&](const Chunk& chunk) {
    const OutputView predictors = chunk.z.slice_cols(0, p);
    const OutputView r = chunk.z.slice_cols(p, targets);
    libraries.residuals(predictors, coefficients, r);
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
  for_each_chunk(workspace, {x, {}, {}}, Frame(p), p + targets, 0, [&](const Chunk& chunk) {
    const OutputView y = chunk.z.slice_cols(p, targets);
    libraries.residuals(chunk.z.slice_cols(0, p), coefficients, y);
    convert(workspace, y.slice_rows(0, chunk.count), predictions.out.slice_rows(chunk.first, chunk.count),
            predictions.bad);
  });
}

}  // namespace linreg::cuda
