// The Gram matrix of a few columns, in any layout. A thread owns whole rows and holds the triangle in registers.
// Reads each row once, and is bound by memory.
#pragma once

#include "cuda/gram_kernels.hpp"
#include "cuda/lanes.cuh"

namespace linreg::cuda {

/// The triangle lies in the upper half of one tile.
inline constexpr Index kNarrowTriangle = kTileSize / 2;

/// [X Y] has D columns. A thread reads U rows at a time. Each warp adds to a partial result of its own.
template <class T, int D, int U>
__global__ void __launch_bounds__(kThreads)
    gram_narrow_kernel(Rows rows, const double* shifts, bool checked, double* partials) {
  constexpr int kSide = D + 1;
  static_assert(Index{kSide} * kSide <= kNarrowTriangle);
  const T* column[D];
  Index stride[D];
  double shift[D];
#pragma unroll
  for (int c = 0; c < D; ++c) {
    const bool in_x = c < rows.x.cols;
    column[c] = in_x ? static_cast<const T*>(rows.x.data) + c * rows.x.col_stride
                     : static_cast<const T*>(rows.y.data) + (c - rows.x.cols) * rows.y.col_stride;
    stride[c] = in_x ? rows.x.row_stride : rows.y.row_stride;
    shift[c] = shifts[c];
  }
  const T* const weights = static_cast<const T*>(rows.weights.data);
  double* const out = partials + (block_index() * kWarps + warp_index()) * kNarrowTriangle;
  const Index n = rows.count();
  const Index hop = block_count() * kThreads * U;

  Index top = block_index() * kThreads * U;
  double sum[kSide][kSide] = {};
  while (top < n) {
    for (int taken = 0; taken < kLongestSum / 2 && top < n; taken += U, top += hop) {
      T raw[U][kSide];
#pragma unroll
      for (int u = 0; u < U; ++u) {
        const Index row = lesser(top + (u * kThreads + thread_index()), n - 1);
#pragma unroll
        for (int c = 0; c < D; ++c) raw[u][c] = column[c][row * stride[c]];
        raw[u][D] = rows.weighted() ? weights[row * rows.weights.row_stride] : 1;
      }
#pragma unroll
      for (int u = 0; u < U; ++u) {
        const double weight = spoil_if_negative(raw[u][D]);
        if (top + (u * kThreads + thread_index()) >= n || (checked && weight == 0) || rows.leaves_out(weight)) continue;
        double z[kSide];
#pragma unroll
        for (int c = 0; c < kSide; ++c) z[c] = c < D ? raw[u][c] - shift[c % D] : 1;
#pragma unroll
        for (int i = 0; i < kSide; ++i) {
#pragma unroll
          for (int j = i; j < kSide; ++j) sum[i][j] = fma(weight * z[i], z[j], sum[i][j]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
#pragma unroll
      for (int j = i; j < kSide; ++j) {
        const double total = sum_lanes(sum[i][j]);
        sum[i][j] = lane_index() == 0 ? carry(out[Triangles::place(1, i, j)], total) : 0;
      }
    }
  }
}

/// The kernel's D and U.
struct NarrowChoice {
  int columns, depth;
};

template <class T, int Deepest = 32 / sizeof(T)>
inline constexpr std::array<NarrowChoice, 5> kNarrowChoices{{{2, Deepest}, {3, Deepest}, {4, 4}, {5, 4}, {6, 4}}};

/// A GramLauncher, for rows of type T.
template <class T, int D, int U>
bool launch_narrow(Workspace& workspace, const Rows& rows, const PanelJob& job, Triangles& sums) {
  if (rows.x.cols + rows.y.cols != D) return false;
  const auto kernel = gram_narrow_kernel<T, D, U>;
  const Index blocks =
      workspace.resident_blocks(kernel, divide_up(rows.count(), Index{kThreads} * U), 0, kWarps * kNarrowTriangle);
  sums = {workspace.zeros<double>(Use::partials, blocks * kWarps * kNarrowTriangle), blocks * kWarps, kNarrowTriangle,
          1};
  workspace.launch(kernel, blocks, 0, rows, job.shift, job.checked, sums.data);
  return true;
}

}  // namespace linreg::cuda
