// Copies rows to a column-major matrix for the passes that cannot read them where they lie. A block takes a tile of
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
  for (int u = 0; u < kWalk; ++u) raw[u] = u < count ? static_cast<const T*>(view.data)[first + u * step] : T{};
#pragma unroll
  for (int u = 0; u < kWalk; ++u) values[u] = raw[u];
  if (!by_row) return;
#pragma unroll
  for (int u = 0; u < kWalk; ++u) shared_memory()[(row + u * kRowsAtOnce) * kPitch + col] = values[u];
  __syncthreads();
#pragma unroll
  for (int u = 0; u < kWalk; ++u) values[u] = shared_memory()[thread_index() * kPitch + u];
}

__device__ inline void put(double value, Precision /*precision*/, double& to) { to = value; }

/// The tensor cores may cut off the 13 bits that TF32 lacks, which would bias every product. So they are rounded here.
__device__ inline void put(double value, Precision precision, float& to) {
  const auto single = static_cast<float>(value != 0 && fabs(value) < kLeastNarrowed ? kLeastNarrowed : value);
  const bool rounds = precision == Precision::tf32 && isfinite(single);
  to = rounds ? __uint_as_float((__float_as_uint(single) + (1U << 12)) & ~0U << 13) : single;
}

/// Each band of rows has tiles for X and for Y, and then one block for the ones and for the columns past Y.
template <class Out>
__global__ void __launch_bounds__(kThreads, 3)
    stage_kernel(Rows rows, DeviceFrame frame, bool x_by_row, bool y_by_row, Precision precision, MatrixView to) {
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
    with_element_type(view.type, [&](auto type) { load_tile<decltype(type)>(view, by_row, top, left, values); });
  }
  if (row >= to.rows) return;

  Out* const out = static_cast<Out*>(const_cast<void*>(to.data)) + row;
  const double root = row < rows.count() ? sqrt(weights.widen(weight[0]) * frame.weight_scale) : 0;
  if (tile == tiles) {
    put(root, precision, out[0]);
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
    if (left + u < view.cols) put(skipped ? 0 : root * values[u], precision, out[(first + u) * to.col_stride]);
  }
}

}  // namespace

void stage(Workspace& workspace, const Rows& rows, const DeviceFrame& frame, const OutputView& to,
           Precision precision) {
  const Index tiles = divide_up(rows.x.cols, kWalk) + divide_up(rows.y.cols, kWalk);
  const auto kernel = precision == Precision::f64 ? stage_kernel<double> : stage_kernel<float>;
  workspace.launch(kernel, divide_up(to.rows, kThreads) * (tiles + 1), kSharedBytes, rows, frame,
                   runs_along_rows(rows.x), runs_along_rows(rows.y), precision, to);
}

}  // namespace linreg::cuda
