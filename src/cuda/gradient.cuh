// [1 X]^T S r in one read of X: a thread keeps its elements in registers between X w and X^T r. 4 n d flops for
// n d elements, so bound by memory. The shape decides which strides are fast.
#pragma once

#include "cuda/intrinsics.cuh"
#include "cuda/kernels.hpp"

namespace linreg::cuda {

/// A row is spread over `Lanes` lanes of each of `Warps` warps. A thread holds `Columns` columns of `Depth` rows.
/// `Dense` promises a column stride of 1, which makes the offsets along a row constants that take no registers.
template <class T, bool Dense, int Lanes, int Warps, int Columns, int Depth>
struct GradientShape {
  using Element = T;
  static constexpr bool kDense = Dense;
  static constexpr int kLanes = Lanes;
  static constexpr int kRowWarps = Warps;
  static constexpr int kColumns = Columns;
  static constexpr int kDepth = Depth;
  /// The distance between a thread's columns.
  static constexpr int kSpread = Lanes * Warps;
  static constexpr int kWidth = kSpread * Columns;
  static constexpr int kLaneRows = 32 / Lanes;
  static constexpr int kRowSplits = kWarps / Warps;
  static constexpr int kHeight = kLaneRows * kRowSplits * Depth;
  /// As many blocks to a processor as leave a thread the registers for its elements, coefficients and sums.
  static constexpr int kResidentBlocks = Columns > 8 ? 1 : Columns* Depth <= 8 ? 3 : 2;
  /// Each warp's share of each row's X w, twice over, so that one barrier for each round is enough.
  static constexpr int kSharedBytes = Warps > 1 ? sizeof(double) * 2 * Warps* kHeight : 0;
};

/// Neighbouring blocks take the same rows for different targets, so that all but the first find them in cache.
/// Each row split of each group of such blocks writes a partial result.
template <class Shape>
__global__ void __launch_bounds__(kThreads, Shape::kResidentBlocks)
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
  const int col = share * Shape::kLanes + lane_index() % Shape::kLanes;
  const int row = split * kU * Shape::kLaneRows + lane_index() / Shape::kLanes;

  const double* const c = coefficients + target * (d + 1);
  const double b = c[0];
  double w[kC];
#pragma unroll
  for (int j = 0; j < kC; ++j) w[j] = col + j * Shape::kSpread < d ? c[1 + col + j * Shape::kSpread] : 0;
  const Index col_stride = Shape::kDense ? 1 : rows.x.col_stride;
  const FloatColumn y_column(rows.y, target);
  const FloatColumn s_column(rows.weights, 0);
  double sum[kC] = {};
  double residuals = 0;
  double squares = 0;
  double weights = 0;

  // Moves the running sums into the totals of this row split, which the `first` time are not yet there.
  const auto carry_sums = [&](bool first) {
    double* const to = partials + ((group * Shape::kRowSplits + split) * targets + target) * (d + 3);
    const auto move = [&](double& running, int place, bool wanted) {
      const double part = sum_lanes(running, Shape::kLanes);
      running = 0;
      if (!wanted || lane_index() >= Shape::kLanes) return;
      if (first) to[place] = part;
      if (!first) running = carry(to[place], part);
    };
#pragma unroll
    for (int j = 0; j < kC; ++j) move(sum[j], 1 + col + j * Shape::kSpread, col + j * Shape::kSpread < d);
    move(residuals, 0, col == 0);
    move(squares, d + 1, col == 0);
    move(weights, d + 2, col == 0);
  };

  constexpr int kRoundsPerCarry = kLongestSum / kU;
  unsigned round = 0;
  for (Index top = group * Shape::kHeight; top < n; top += block_count() / targets * Shape::kHeight) {
    const int side = static_cast<int>(round++ % 2);
    const int last = static_cast<int>(lesser(n - top, Index{Shape::kHeight})) - 1;
    const auto row_of = [&](int u) { return top + lesser(row + u * Shape::kLaneRows, last); };
    T v[kU][kC];
#pragma unroll
    for (int u = 0; u < kU; ++u) {
      Index at = row_of(u) * rows.x.row_stride + col * col_stride;
#pragma unroll
      for (int j = 0; j < kC; ++j, at += Shape::kSpread * col_stride)
        v[u][j] = col + j * Shape::kSpread < d ? x[at] : 0;
    }
    Bits y_bits[kU];
    Bits s_bits[kU];
    y_column.load(row_of, 0.0, y_bits);
    s_column.load(row_of, 1.0, s_bits);

    double dot[kU] = {};
    const auto shared_dot = [&](int of, int u) -> double& {
      return shared_memory()[(side * Shape::kRowWarps + of) * Shape::kHeight + row + u * Shape::kLaneRows];
    };
#pragma unroll
    for (int u = 0; u < kU; ++u) {
#pragma unroll
      for (int j = 0; j < kC; ++j) dot[u] = fma(static_cast<double>(v[u][j]), w[j], dot[u]);
      dot[u] = sum_lanes(dot[u], 1, Shape::kLanes);
      if (Shape::kRowWarps > 1 && lane_index() % Shape::kLanes == 0) shared_dot(share, u) = dot[u];
    }
    if (Shape::kRowWarps > 1) __syncthreads();

#pragma unroll
    for (int u = 0; u < kU; ++u) {
      if (row + u * Shape::kLaneRows > last) continue;
      const double y = y_column.widen(y_bits[u]);
      const double s = s_column.widen(s_bits[u]);
      if (rows.leaves_out(s)) continue;
      double r = b - y;
#pragma unroll
      for (int of = 0; of < Shape::kRowWarps; ++of) r += Shape::kRowWarps > 1 ? shared_dot(of, u) : dot[u];
      if (bad != nullptr && col == 0 && !store(out, row_of(u), target, r)) *bad = 1;
      // A row of weight zero may overflow r. Multiplying its values by zero lets only a NaN or an infinity show.
      if (s == 0) r = 0 * y;
      const double weighted = spoil_if_negative(s) * r;
#pragma unroll
      for (int j = 0; j < kC; ++j) sum[j] = fma(widen_again(v[u][j]), weighted, sum[j]);
      residuals += weighted;
      squares += weighted * r;
      weights += s;
    }
    if (round % kRoundsPerCarry == 0) carry_sums(round == kRoundsPerCarry);
  }
  carry_sums(round < kRoundsPerCarry);
}

}  // namespace linreg::cuda
