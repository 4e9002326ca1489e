// The first row and the diagonal of a Gram matrix, at any width. A thread keeps to one column, and neighbouring threads
// read neighbouring elements in either layout. Reads each row once, and is bound by memory.
#include <bit>

#include "cuda/gram_kernels.hpp"
#include "cuda/intrinsics.cuh"

namespace linreg::cuda {
namespace {

/// A thread has this many loads in flight, and adds this many terms before it compensates.
constexpr int kDepth = 8;
constexpr int kSharedBytes = sizeof(DoubleDouble) * 2 * kThreads;

/// A block takes `across` columns, a power of two, of a view that starts at column `first` of Z. A view with no
/// columns stands for the ones. Each group of blocks that covers the columns writes their sums, then their squares.
__global__ void __launch_bounds__(kThreads, 3)
    sum_columns_kernel(MatrixView view, MatrixView weights, bool masked, DeviceFrame frame, Index first, int across,
                       bool by_row, double* partials) {
  const Index width = view.cols == 0 ? 1 : view.cols;
  const Index strips = divide_up(width, across);
  const Index group = block_index() / strips;
  const int down = kThreads / across;
  const int row = by_row ? thread_index() / across : thread_index() % down;
  const Index wanted = block_index() % strips * across + (by_row ? thread_index() % across : thread_index() / down);
  const Index col = lesser(wanted, width - 1);
  const double scale = frame.scale_of(first + col);
  const double shift = frame.shift_of(first + col);
  const Column values(view, col);
  const Column weight_column(weights, 0);
  const Index n = wanted < width ? view.rows : 0;

  DoubleDouble sum;
  DoubleDouble squares;
  for (Index top = group * down * kDepth + row; top < n; top += block_count() / strips * down * kDepth) {
    const auto row_of = [&](int u) { return lesser(top + Index{u} * down, n - 1); };
    Bits z[kDepth];
    Bits s[kDepth];
    values.load(row_of, 1.0, z);
    weight_column.load(row_of, 1.0, s);
    double some = 0;
    double some_squares = 0;
#pragma unroll
    for (int u = 0; u < kDepth; ++u) {
      const double weight = spoil_if_negative(weight_column.widen(s[u])) * frame.weight_scale;
      if (top + Index{u} * down >= n || (frame.checked && weight == 0) || (masked && is_left_out(weight))) continue;
      const double value = values.widen(z[u]) * scale - shift;
      some += weight * value;
      some_squares += weight * value * value;
    }
    sum += DoubleDouble{some};
    squares += DoubleDouble{some_squares};
  }

  // The threads of a column add their sums pairwise.
  DoubleDouble* const mine = reinterpret_cast<DoubleDouble*>(shared_memory()) + thread_index();
  mine[0] = sum;
  mine[kThreads] = squares;
  for (int half = down / 2; half > 0; half /= 2) {
    __syncthreads();
    if (row >= half) continue;
    const int other = by_row ? half * across : half;
    mine[0] += mine[other];
    mine[kThreads] += mine[kThreads + other];
  }
  if (row != 0 || wanted >= width) return;
  partials[2 * group * width + col] = mine[0].high;
  partials[(2 * group + 1) * width + col] = mine[kThreads].high;
}

void sum_view(Workspace& workspace, const MatrixView& view, const Rows& rows, const DeviceFrame& frame, Index first,
              double* answer) {
  const Index width = std::max(Index{1}, view.cols);
  const bool by_row = runs_along_rows(view);
  // In column-major order a warp reads 32 consecutive rows, and the warps of a block share those rows' weights.
  const auto most = static_cast<unsigned>(std::min<Index>(width, by_row ? 64 : kWarps));
  const int across = static_cast<int>(std::bit_ceil(most));
  const Index strips = divide_up(width, across);
  const Index wanted = strips * divide_up(view.rows, Index{kThreads} / across * kDepth);
  const Index blocks = workspace.resident_blocks(sum_columns_kernel, wanted, kSharedBytes, Index{2} * across);
  const Index groups = std::max(Index{1}, blocks / strips);
  double* const partials = workspace.reserve(Use::partials, 2 * groups * width);
  workspace.launch(sum_columns_kernel, groups * strips, kSharedBytes, view, rows.weights, rows.masked, frame, first,
                   across, by_row, partials);
  const double* const totals = add_partials(workspace, {partials, groups, 2 * width});
  convert(workspace, row_major(totals, 2, width, Memory::device),
          row_major(answer, 2, rows.columns(), Memory::device).slice_cols(first, width));
}

}  // namespace

void sum_columns(Workspace& workspace, const Rows& rows, const DeviceFrame& frame, double* answer) {
  sum_view(workspace, Rows::of_shape(rows.count(), 0, 0).x, rows, frame, 0, answer);
  if (rows.x.cols > 0) sum_view(workspace, rows.x, rows, frame, 1, answer);
  if (rows.y.cols > 0) sum_view(workspace, rows.y, rows, frame, rows.predictors(), answer);
}

}  // namespace linreg::cuda
