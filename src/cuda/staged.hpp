// The passes for what the fused kernels do not take: gradients and predictions of many columns or targets.
// Rows are staged as f64, a chunk at a time, for cuBLAS to multiply.
#pragma once

#include "cuda/kernels.hpp"
#include "cuda/libraries.hpp"

namespace linreg::cuda {

/// cuBLAS sums this many rows at a time, which also gives tall products their parallelism. Wide rows take longer
/// runs, or writing each run's result would cost more than computing it.
constexpr Index longest_split(Index columns) { return columns <= 136 ? kLongestSum : Index{4} * kLongestSum; }

/// A chunk of rows, staged in `z`, which is padded with zeros to a whole number of splits.
struct Chunk {
  OutputView z;
  Index first;
  Index count;
  Index split;

  [[nodiscard]] Index splits() const { return z.rows / split; }
};

/// Makes room for the rows in `width` columns, in chunks small enough that each split can have a result of `size`
/// values.
template <class F>
void for_each_empty_chunk(Workspace& workspace, const Rows& rows, Index width, Index size, F visit) {
  // However wide the rows, a chunk may be as large as one result.
  const Index budget = std::max(workspace.scratch_values(), size);
  const Index split = std::clamp(budget / width, Index{1}, std::min(longest_split(width), rows.count()));
  const Index height = split * std::max(Index{1}, budget / std::max(split * width, size));
  for (Index first = 0; first < rows.count(); first += height) {
    const Index count = std::min(height, rows.count() - first);
    const Index padded = round_up(count, split);
    const OutputView z = col_major(workspace.reserve(Use::staged, padded * width), padded, width, Memory::device);
    visit(Chunk{z, first, count, split});
  }
}

/// The sums of Backend::gradient, on the device.
const double* staged_gradient(Workspace& workspace, Libraries& libraries, const Rows& rows, const double* coefficients,
                              Index targets);

void staged_predict(Workspace& workspace, Libraries& libraries, const MatrixView& x, const double* coefficients,
                    const Predictions& predictions);

}  // namespace linreg::cuda
