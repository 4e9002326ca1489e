// Copies rows to a column-major f64 matrix for the passes that cannot read them where they lie. A block takes a tile of
// kThreads rows and kWalk columns, with all its loads in flight together. A row-major tile is read along its rows, and
// turned in shared memory. Reads and writes each element once, and is bound by memory.
#include "cuda/intrinsics.cuh"
#include "cuda/kernels.hpp"

namespace linreg::cuda {
namespace {

/// The padding keeps both directions free of bank conflicts.
constexpr int kPitch = kWalk + 1;
constexpr int kSharedBytes = sizeof(double) * kThreads * kPitch;

/// Gives each thread its row of the tile at (top, left), as far as that lies inside the view.
template <class T>
__device__ __forceinline__ void load_tile(const MatrixView& view, bool by_row, Index top, Index left,
                                          double (&values)[kWalk]) {
  constexpr int kRowsAtOnce = kThreads / kWalk;
  const int row = by_row ? thread_index() / kWalk : thread_index();
  const int col = by_row ? thread_index() % kWalk : 0;
  const Index rows_left = view.rows - top - row;
  const Index cols_left = view.cols - left - col;
  const Index ahead = by_row ? divide_up(rows_left, kRowsAtOnce) : cols_left;
  const int count = rows_left > 0 && cols_left > 0 ? static_cast<int>(lesser(ahead, Index{kWalk})) : 0;
  const Index first = (top + row) * view.row_stride + (left + col) * view.col_stride;
  const Index step = by_row ? kRowsAtOnce * view.row_stride : view.col_stride;
  T raw[kWalk];
#pragma unroll
  for (int u = 0; u < kWalk; ++u) raw[u] = u < count ? static_cast<const T*>(view.data)[first + u * step] : 0;
#pragma unroll
  for (int u = 0; u < kWalk; ++u) values[u] = raw[u];
  if (!by_row) return;
#pragma unroll
  for (int u = 0; u < kWalk; ++u) shared_memory()[(row + u * kRowsAtOnce) * kPitch + col] = values[u];
  __syncthreads();
#pragma unroll
  for (int u = 0; u < kWalk; ++u) values[u] = shared_memory()[thread_index() * kPitch + u];
}

/// Each band of rows has tiles for X and for Y, and then one block for the ones and for the columns past Y.
__global__ void __launch_bounds__(kThreads, 3)
    stage_kernel(Rows rows, DeviceFrame frame, bool x_by_row, bool y_by_row, MatrixView to) {
  const Index x_tiles = divide_up(rows.x.cols, kWalk);
  const Index tiles = x_tiles + divide_up(rows.y.cols, kWalk);
  const Index tile = block_index() % (tiles + 1);
  const Index top = block_index() / (tiles + 1) * kThreads;
  const Index row = top + thread_index();
  const Column weights(rows.weights, 0);
  Bits weight[1];
  weights.load([&](int /*u*/) { return lesser(row, rows.count() - 1); }, 1.0, weight);

  const bool in_x = tile < x_tiles;
  const MatrixView view = in_x ? rows.x : rows.y;
  const Index left = (in_x ? tile : tile - x_tiles) * kWalk;
  double values[kWalk] = {};
  if (tile < tiles) {
    const bool by_row = in_x ? x_by_row : y_by_row;
    if (view.type == ElementType::f32) {
      load_tile<float>(view, by_row, top, left, values);
    } else {
      load_tile<double>(view, by_row, top, left, values);
    }
  }
  if (row >= to.rows) return;

  double* const out = static_cast<double*>(const_cast<void*>(to.data)) + row;
  const double root = row < rows.count() ? sqrt(weights.widen(weight[0]) * frame.weight_scale) : 0;
  if (tile == tiles) {
    out[0] = root;
    for (Index j = rows.columns(); j < to.cols; ++j) out[j * to.col_stride] = 0;
    return;
  }
  const bool skipped = row >= rows.count() || (frame.checked && root == 0) || rows.leaves_out(weights.widen(weight[0]));
  const Index first = (in_x ? 1 : rows.predictors()) + left;
#pragma unroll
  for (int u = 0; u < kWalk; ++u) {
    if (left + u < view.cols) values[u] = values[u] * frame.scale_of(first + u) - frame.shift_of(first + u);
  }
#pragma unroll
  for (int u = 0; u < kWalk; ++u) {
    if (left + u < view.cols) out[(first + u) * to.col_stride] = skipped ? 0 : root * values[u];
  }
}

}  // namespace

void stage(Workspace& workspace, const Rows& rows, const DeviceFrame& frame, const OutputView& to) {
  const Index tiles = divide_up(rows.x.cols, kWalk) + divide_up(rows.y.cols, kWalk);
  workspace.launch(stage_kernel, divide_up(to.rows, kThreads) * (tiles + 1), kSharedBytes, rows, frame,
                   runs_along_rows(rows.x), runs_along_rows(rows.y), to);
}

}  // namespace linreg::cuda
