// The Gram matrix on the f64 tensor cores. Panels of rows stream through a ring of shared-memory buffers, by
// asynchronous copies of single elements, so alignment never matters. The warps split the triangle and the rows, and
// hold their sums in registers. Reads each row once, for m^2 flops: bound by memory up to about 64 columns.
#pragma once

#include "cuda/intrinsics.cuh"
#include "cuda/kernels.hpp"

namespace linreg::cuda {

/// The 16 x 8 tiles that cover the upper triangle of `blocks` blocks of 8 columns.
constexpr int tile_count(int blocks) { return (blocks + 1) / 2 * (blocks / 2 + 1); }

/// The layout of a panel of `Height` rows of [X Y 1], in `Blocks` blocks of 8 columns, followed by the rows' weights.
/// The warps split the triangle `Parts` ways.
template <class T, int Blocks, int Parts, int Height, bool ByRow>
struct PanelShape {
  using Element = T;
  static constexpr int kBlocks = Blocks;
  static constexpr int kParts = Parts;
  static constexpr int kHeight = Height;
  static constexpr bool kByRow = ByRow;
  static constexpr int kSide = 8 * Blocks;
  static constexpr int kRowSplits = kWarps / Parts;
  static constexpr int kTiles = (tile_count(Blocks) + Parts - 1) / Parts;
  // The padding keeps the loads of fragments free of bank conflicts.
  static constexpr int kRowStride = !ByRow ? 1 : sizeof(T) == 8 ? kSide + 4 : kSide | 8;
  static constexpr int kColStride = ByRow ? 1 : Height + 4;
  static constexpr int kWeights = ByRow ? Height * kRowStride : kSide * kColStride;
  static constexpr int kSize = kWeights + Height;
};

/// Calls f(slot, i, j) for the tiles of one part, where i and j count blocks. All three are constants once unrolled.
template <class Shape, int Part = 0, class F>
__device__ __forceinline__ void for_tiles_of(int part, F f) {
  if (part == Part) {
    int tile = 0;
#pragma unroll
    for (int i = 0; i < Shape::kBlocks; i += 2) {
#pragma unroll
      for (int j = 0; j < Shape::kBlocks; ++j) {
        if (j < i) continue;
        if (tile / Shape::kTiles == Part) f(tile % Shape::kTiles, i, j);
        ++tile;
      }
    }
  } else if constexpr (Part + 1 < Shape::kParts) {
    for_tiles_of<Shape, Part + 1>(part, f);
  }
}

/// Starts copying the rows from `top` on, if there are any. Neighbouring threads take neighbouring elements of X.
template <class Shape, class T>
__device__ __forceinline__ void start_copy(const Rows& rows, Index top, T* panel) {
  const int height = static_cast<int>(lesser(Index{Shape::kHeight}, top < rows.count() ? rows.count() - top : 0));
  const int d = static_cast<int>(rows.x.cols);
  const int width = Shape::kByRow ? d : Shape::kHeight;
  const int step = kThreads / width;
  const int fast = thread_index() % width;
  const int slow = thread_index() / width;
  const int count = slow >= step ? 0 : Shape::kByRow ? height : fast < height ? d : 0;
  const Index fast_stride = Shape::kByRow ? rows.x.col_stride : rows.x.row_stride;
  const Index slow_stride = Shape::kByRow ? rows.x.row_stride : rows.x.col_stride;
  constexpr int kPanelStride = Shape::kByRow ? Shape::kRowStride : Shape::kColStride;
  const T* const x = static_cast<const T*>(rows.x.data);
  Index from = top * rows.x.row_stride + fast * fast_stride + slow * slow_stride;
#pragma unroll 4
  for (int i = slow; i < count; i += step, from += step * slow_stride) {
    __pipeline_memcpy_async(&panel[fast + i * kPanelStride], x + from, sizeof(T));
  }

  const int row = thread_index() % Shape::kHeight;
  const int targets = row < height ? static_cast<int>(rows.y.cols) : 0;
  for (int c = thread_index() / Shape::kHeight; c < targets; c += kThreads / Shape::kHeight) {
    const T* const y = static_cast<const T*>(rows.y.data) + (top + row) * rows.y.row_stride + c * rows.y.col_stride;
    __pipeline_memcpy_async(&panel[row * Shape::kRowStride + (d + c) * Shape::kColStride], y, sizeof(T));
  }
  if (rows.weighted() && thread_index() < height) {
    const T* const weight = static_cast<const T*>(rows.weights.data) + (top + row) * rows.weights.row_stride;
    __pipeline_memcpy_async(&panel[Shape::kWeights + row], weight, sizeof(T));
  }
  __pipeline_commit();
}

/// The ring has `stages` panels, at least two. Each row split of each block adds to a partial result of its own.
template <class Shape, int BlocksPerProcessor>
__global__ void __launch_bounds__(kThreads, BlocksPerProcessor)
    gram_panel_kernel(Rows rows, const double* shifts, bool checked, int stages, double* partials) {
  using T = typename Shape::Element;
  constexpr int kRowsPerStep = 4 * Shape::kRowSplits;
  constexpr int kPanelsPerCarry = kLongestSum * Shape::kRowSplits / Shape::kHeight;
  T* const ring = reinterpret_cast<T*>(shared_memory());
  const int part = warp_index() % Shape::kParts;
  const int split = warp_index() / Shape::kParts;
  const int g = lane_index() / 4;
  const int t = lane_index() % 4;

  // Columns past Y are never copied: zero there, less a shift of -1, makes the column of ones.
  for (int e = thread_index(); e < stages * Shape::kSize; e += kThreads) ring[e] = 0;
  const Index ones = rows.x.cols + rows.y.cols;
  double shift[Shape::kBlocks];
#pragma unroll
  for (int j = 0; j < Shape::kBlocks; ++j) shift[j] = 8 * j + g < ones ? shifts[8 * j + g] : 8 * j + g == ones ? -1 : 0;
  __syncthreads();

  const Index n = rows.count();
  const Index hop = block_count() * Shape::kHeight;
  Index top = block_index() * Shape::kHeight;
  for (int ahead = 0; ahead < stages - 1; ++ahead)
    start_copy<Shape>(rows, top + ahead * hop, &ring[ahead * Shape::kSize]);
  int stage = 0;
  double sum[Shape::kTiles][4] = {};
  while (top < n) {
    for (int taken = 0; taken < kPanelsPerCarry && top < n; ++taken, top += hop) {
      __pipeline_wait_prior(stages - 2);
      __syncthreads();
      start_copy<Shape>(rows, top + (stages - 1) * hop, &ring[(stage == 0 ? stages - 1 : stage - 1) * Shape::kSize]);
      const T* const panel = &ring[stage * Shape::kSize];
      stage = stage + 1 == stages ? 0 : stage + 1;

      const auto multiply = [&](int row, bool wanted, double weight) {
        const T* const mine = &panel[row * Shape::kRowStride + g * Shape::kColStride];
        const auto z = [&](int j) {
          return j < Shape::kBlocks && wanted ? mine[8 * j * Shape::kColStride] - shift[j % Shape::kBlocks] : 0.0;
        };
        for_tiles_of<Shape>(part,
                            [&](int slot, int i, int j) { mma(sum[slot], weight * z(i), weight * z(i + 1), z(j)); });
      };
      if (top + Shape::kHeight <= n && !rows.weighted()) {
#pragma unroll
        for (int k = 0; k < Shape::kHeight; k += kRowsPerStep) multiply(k + 4 * split + t, true, 1.0);
        continue;
      }
#pragma unroll 1
      for (int row = 4 * split + t; row < Shape::kHeight; row += kRowsPerStep) {
        const bool inside = top + row < n;
        const double weight = inside && rows.weighted() ? spoil_if_negative(panel[Shape::kWeights + row]) : 1.0;
        multiply(row, inside && !(checked && weight == 0), weight);
      }
    }

    const Index row_of_all = (block_index() * Shape::kRowSplits + split) * Shape::kSide + g;
    double* const out = partials + row_of_all * Shape::kSide + Index{2} * t;
    for_tiles_of<Shape>(part, [&](int slot, int i, int j) {
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        if (i + e / 2 >= Shape::kBlocks) continue;
        sum[slot][e] = carry(out[8 * (i + e / 2) * Shape::kSide + 8 * j + e % 2], sum[slot][e]);
      }
    });
  }
}

}  // namespace linreg::cuda
