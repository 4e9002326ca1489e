// [1 X]^T S r in one read of X: a thread keeps its elements in registers between X w and X^T r. 4 n d flops for
// n d elements, so bound by memory. Any strides are right, and the shape decides which are fast.
#pragma once

#include "cuda/intrinsics.cuh"
#include "cuda/kernels.hpp"

namespace linreg::cuda {

/// A row is spread over `Lanes` lanes of each of `Warps` warps. A thread holds `Columns` columns of `Depth` rows.
template <class T, int Lanes, int Warps, int Columns, int Depth>
struct GradientShape {
  using Element = T;
  static constexpr int kLanes = Lanes;
  static constexpr int kRowWarps = Warps;
  static constexpr int kColumns = Columns;
  static constexpr int kDepth = Depth;
  static constexpr int kWidth = Lanes * Warps * Columns;
  static constexpr int kLaneRows = 32 / Lanes;
  static constexpr int kRowSplits = kWarps / Warps;
  static constexpr int kHeight = kLaneRows * kRowSplits * Depth;
  /// Each warp's share of each row's X w, twice over, so that one barrier for each round is enough.
  static constexpr int kSharedBytes = Warps > 1 ? sizeof(double) * 2 * Warps* kHeight : 0;
};

/// Some rows of one column, or `absent` if the view has none. The test of the type stays outside the loads, so that
/// they are all in flight together.
template <int Count>
__device__ __forceinline__ void gather(const MatrixView& view, Index col, const Index (&rows)[Count], double absent,
                                       double (&values)[Count]) {
  const auto load = [&](auto type) {
    const auto* const data = static_cast<const decltype(type)*>(view.data) + col * view.col_stride;
#pragma unroll
    for (int u = 0; u < Count; ++u) values[u] = data[rows[u] * view.row_stride];
  };
  if (view.cols == 0) {
#pragma unroll
    for (int u = 0; u < Count; ++u) values[u] = absent;
  } else if (view.type == ElementType::f32) {
    load(float{});
  } else {
    load(double{});
  }
}

/// Neighbouring blocks take the same rows for different targets, so that all but the first find them in cache.
/// Each row split of each group of such blocks writes a partial result.
template <class Shape>
__global__ void __launch_bounds__(kThreads, Shape::kColumns < 16 ? 2 : 1)
    gradient_kernel(Rows rows, const double* coefficients, Index targets, MatrixView out, int* bad, double* partials) {
  using T = typename Shape::Element;
  constexpr int kC = Shape::kColumns;
  constexpr int kU = Shape::kDepth;
  const T* const x = static_cast<const T*>(rows.x.data);
  const Index n = rows.count();
  const int d = static_cast<int>(rows.x.cols);
  const Index target = block_index() % targets;
  const Index group = block_index() / targets;
  const int share = warp_index() % Shape::kRowWarps;
  const int split = warp_index() / Shape::kRowWarps;
  const int col = share * kC * Shape::kLanes + lane_index() % Shape::kLanes;
  const int row = split * kU * Shape::kLaneRows + lane_index() / Shape::kLanes;

  const double* const c = coefficients + target * (d + 1);
  const double b = c[0];
  double w[kC];
#pragma unroll
  for (int j = 0; j < kC; ++j) w[j] = col + j * Shape::kLanes < d ? c[1 + col + j * Shape::kLanes] : 0;
  double sum[kC] = {};
  double residuals = 0;
  double squares = 0;
  double weights = 0;

  int side = 0;
  for (Index top = group * Shape::kHeight; top < n; top += block_count() / targets * Shape::kHeight, side ^= 1) {
    T v[kU][kC];
    Index at[kU];
#pragma unroll
    for (int u = 0; u < kU; ++u) {
      at[u] = lesser(top + (row + u * Shape::kLaneRows), n - 1);
#pragma unroll
      for (int j = 0; j < kC; ++j) {
        v[u][j] = x[at[u] * rows.x.row_stride + lesser(col + j * Shape::kLanes, d - 1) * rows.x.col_stride];
      }
    }
    double y[kU];
    double s[kU];
    gather(rows.y, target, at, 0.0, y);
    gather(rows.weights, 0, at, 1.0, s);

    double dot[kU] = {};
    const auto shared_dot = [&](int of, int u) -> double& {
      return shared_memory()[(side * Shape::kRowWarps + of) * Shape::kHeight + row + u * Shape::kLaneRows];
    };
#pragma unroll
    for (int u = 0; u < kU; ++u) {
#pragma unroll
      for (int j = 0; j < kC; ++j) dot[u] += v[u][j] * w[j];
      dot[u] = sum_lanes(dot[u], 1, Shape::kLanes);
      if (Shape::kRowWarps > 1 && lane_index() % Shape::kLanes == 0) shared_dot(share, u) = dot[u];
    }
    if (Shape::kRowWarps > 1) __syncthreads();

#pragma unroll
    for (int u = 0; u < kU; ++u) {
      if (top + (row + u * Shape::kLaneRows) >= n) continue;
      double r = b - y[u];
#pragma unroll
      for (int of = 0; of < Shape::kRowWarps; ++of) r += Shape::kRowWarps > 1 ? shared_dot(of, u) : dot[u];
      if (bad != nullptr && col == 0 && !store(out, at[u], target, r)) *bad = 1;
      // A row of weight zero may overflow r. Multiplying its values by zero lets only a NaN or an infinity show.
      if (s[u] == 0) r = 0 * y[u];
      const double weighted = spoil_if_negative(s[u]) * r;
#pragma unroll
      for (int j = 0; j < kC; ++j) sum[j] += v[u][j] * weighted;
      residuals += weighted;
      squares += weighted * r;
      weights += s[u];
    }
  }

  double* const to = partials + ((group * Shape::kRowSplits + split) * targets + target) * (d + 3);
  const auto write = [&](double value, int place, bool wanted) {
    const double total = sum_lanes(value, Shape::kLanes);
    if (wanted && lane_index() < Shape::kLanes) to[place] = total;
  };
#pragma unroll
  for (int j = 0; j < kC; ++j) write(sum[j], 1 + col + j * Shape::kLanes, col + j * Shape::kLanes < d);
  write(residuals, 0, col == 0);
  write(squares, d + 1, col == 0);
  write(weights, d + 2, col == 0);
}

}  // namespace linreg::cuda
