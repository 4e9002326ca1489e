// The Gram matrix on the f64 tensor cores. Panels of rows stream through a ring of shared-memory buffers, by
// asynchronous copies of single elements, so alignment never matters. The warps split the triangle and the rows, and
// hold their sums in registers. Reads each row once, for m^2 flops: bound by memory up to about 64 columns.
// Wider X is cut into blocks of columns, and the kernel then sums the triangle of each.
#pragma once

#include "cuda/gram_kernels.hpp"
#include "cuda/intrinsics.cuh"

namespace linreg::cuda {

/// The 16 x 8 tiles that cover the upper triangle of `octets` groups of 8 columns.
constexpr int tile_count(int octets) { return (octets + 1) / 2 * (octets / 2 + 1); }

/// The layout of a panel of `Height` rows of [block Y 1], in `Octets` groups of 8 columns, followed by the rows'
/// weights. The warps split the triangle `Parts` ways.
template <class T, int Octets, int Parts, int Height, bool ByRow>
struct PanelShape {
  using Element = T;
  static constexpr int kOctets = Octets;
  static constexpr int kParts = Parts;
  static constexpr int kHeight = Height;
  static constexpr bool kByRow = ByRow;
  static constexpr int kSide = 8 * Octets;
  static constexpr int kRowSplits = kWarps / Parts;
  static constexpr int kTiles = (tile_count(Octets) + Parts - 1) / Parts;
  // The padding keeps the loads of fragments free of bank conflicts.
  static constexpr int kRowStride = !ByRow ? 1 : sizeof(T) == 8 ? kSide + 4 : kSide | 8;
  static constexpr int kColStride = ByRow ? 1 : Height + 4;
  static constexpr int kWeights = ByRow ? Height * kRowStride : kSide * kColStride;
  static constexpr int kSize = kWeights + Height;
  static constexpr int kBytes = kSize * sizeof(T);
  static constexpr Index kTriangle = Index{Parts} * kTiles * kTileSize;
  static constexpr bool kCanCopy = Height == kCopiedRows;
  static constexpr int kRowsPerStep = 4 * kRowSplits;
  static constexpr int kPanelsPerCarry = kLongestSum * kRowSplits / Height;
  /// Whether `gram_panel_kernel` works with this shape.
  static constexpr bool kCanStream = kTiles <= kPanelsPerCarry && Height % kRowsPerStep == 0 && kThreads % Height == 0;
};

/// Calls f(slot, i, j) for the tiles of one part, where i and j count octets. All three are constants once unrolled.
template <class Shape, int Part = 0, class F>
__device__ __forceinline__ void for_tiles_of(int part, F f) {
  if (part == Part) {
    int tile = 0;
#pragma unroll
    for (int i = 0; i < Shape::kOctets; i += 2) {
#pragma unroll
      for (int j = 0; j < Shape::kOctets; ++j) {
        if (j < i) continue;
        if (tile / Shape::kTiles == Part) f(tile % Shape::kTiles, i, j);
        ++tile;
      }
    }
  } else if constexpr (Part + 1 < Shape::kParts) {
    for_tiles_of<Shape, Part + 1>(part, f);
  }
}

/// Starts copying the rows from `top` on, if there are any, with the block of X that starts at column `left`.
/// Neighbouring threads take neighbouring elements of X.
template <class Shape, class T>
__device__ __forceinline__ void start_copy(const Rows& rows, const PanelJob& job, int left, Index top, T* panel) {
  const int height = static_cast<int>(lesser(Index{Shape::kHeight}, top < rows.count() ? rows.count() - top : 0));
  const int beside = static_cast<int>(job.blocks.width);
  const int d = lesser(beside, static_cast<int>(rows.x.cols) - left);
  const int width = Shape::kByRow ? d : Shape::kHeight;
  const int step = kThreads / width;
  const int fast = thread_index() % width;
  const int slow = thread_index() / width;
  const int count = slow >= step ? 0 : Shape::kByRow ? height : fast < height ? d : 0;
  const Index fast_stride = Shape::kByRow ? rows.x.col_stride : rows.x.row_stride;
  const Index slow_stride = Shape::kByRow ? rows.x.row_stride : rows.x.col_stride;
  constexpr int kPanelStride = Shape::kByRow ? Shape::kRowStride : Shape::kColStride;
  const T* const x = static_cast<const T*>(rows.x.data);
  Index from = top * rows.x.row_stride + left * rows.x.col_stride + fast * fast_stride + slow * slow_stride;
#pragma unroll 4
  for (int i = slow; i < count; i += step, from += step * slow_stride) {
    __pipeline_memcpy_async(&panel[fast + i * kPanelStride], x + from, sizeof(T));
  }

  const int row = thread_index() % Shape::kHeight;
  const int targets = row < height ? static_cast<int>(rows.y.cols) : 0;
  for (int c = thread_index() / Shape::kHeight; c < targets; c += kThreads / Shape::kHeight) {
    const T* const y = static_cast<const T*>(rows.y.data) + (top + row) * rows.y.row_stride + c * rows.y.col_stride;
    __pipeline_memcpy_async(&panel[row * Shape::kRowStride + (beside + c) * Shape::kColStride], y, sizeof(T));
  }
  if (rows.weighted() && thread_index() < height) {
    const T* const weight = static_cast<const T*>(rows.weights.data) + (top + row) * rows.weights.row_stride;
    const int ones = row * Shape::kRowStride + (beside + targets) * Shape::kColStride;
    __pipeline_memcpy_async(&panel[job.staged ? ones : Shape::kWeights + row], weight, sizeof(T));
  }
  __pipeline_commit();
}

/// The shift of a column of a panel. Columns past Y are never copied: zero there, less a shift of -1, makes the ones.
__device__ inline double panel_shift(const Rows& rows, const PanelJob& job, int left, int column) {
  const Index target = column - job.blocks.width;
  if (target >= rows.y.cols) return target == rows.y.cols && !job.staged ? -1 : 0;
  if (job.shift == nullptr || (target < 0 && left + column >= rows.x.cols)) return 0;
  return job.shift[target < 0 ? left + column : rows.x.cols + target];
}

/// Moves the running sums of one tile into its `totals`, which were loaded from `to`.
__device__ __forceinline__ void carry_tile(double (&sum)[4], double (&totals)[4], double* to) {
#pragma unroll
  for (int e = 0; e < 4; ++e) {
    sum[e] = carry(totals[e], sum[e]);
    to[Index{32} * e] = totals[e];
  }
}

/// Neighbouring blocks of the grid take the same rows, for different blocks of columns. The ring has `stages` panels,
/// at least two. Each row split of each block adds to a triangle of its own.
///
/// Running sums must be carried into those triangles every kLongestSum rows. The tiles take turns, one to a panel, and
/// a tile's totals are fetched before the panel's products, so neither the copies nor the tensor cores wait for them.
template <class Shape, int BlocksPerProcessor>
__global__ void __launch_bounds__(kThreads, BlocksPerProcessor)
    gram_panel_kernel(Rows rows, PanelJob job, int stages, double* triangles) {
  using T = typename Shape::Element;
  static_assert(Shape::kCanStream);
  T* const ring = reinterpret_cast<T*>(shared_memory());
  const int part = warp_index() % Shape::kParts;
  const int split = warp_index() / Shape::kParts;
  const int g = lane_index() / 4;
  const int t = lane_index() % 4;
  const int blocks = static_cast<int>(job.blocks.count);
  const int width = static_cast<int>(job.blocks.width);
  const int block = static_cast<int>(block_index()) % blocks;
  const int group = static_cast<int>(block_index()) / blocks;
  const int left = block * width;

  for (int e = thread_index(); e < stages * Shape::kSize; e += kThreads) ring[e] = 0;
  double shift[Shape::kOctets];
#pragma unroll
  for (int j = 0; j < Shape::kOctets; ++j) shift[j] = panel_shift(rows, job, left, 8 * j + g);
  __syncthreads();

  const Index n = rows.count();
  const int hop = static_cast<int>(block_count()) / blocks * Shape::kHeight;
  const bool weighted = rows.weighted() && !job.staged;
  const int copied = Shape::kCanCopy && job.copy != nullptr ? width : 0;
  double* const out = triangles + (Index{group * Shape::kRowSplits + split} * blocks + block) * Shape::kTriangle +
                      (part * Shape::kTiles * kTileSize + lane_index());
  Index top = Index{group} * Shape::kHeight;
  for (int ahead = 0; ahead < stages - 1; ++ahead) {
    start_copy<Shape>(rows, job, left, top + Index{ahead} * hop, &ring[ahead * Shape::kSize]);
  }
  double sum[Shape::kTiles][4] = {};

  for (int stage = 0, turn = 0; top < n; top += hop, turn = (turn + 1) % Shape::kPanelsPerCarry) {
    __pipeline_wait_prior(stages - 2);
    __syncthreads();
    start_copy<Shape>(rows, job, left, top + Index{stages - 1} * hop,
                      &ring[(stage == 0 ? stages - 1 : stage - 1) * Shape::kSize]);
    const T* const panel = &ring[stage * Shape::kSize];
    stage = stage + 1 == stages ? 0 : stage + 1;
    double totals[4];
#pragma unroll
    for (int e = 0; e < 4; ++e) totals[e] = turn < Shape::kTiles ? out[turn * kTileSize + 32 * e] : 0;

    const auto multiply = [&](int row, bool wanted, double weight) {
      const T* const mine = &panel[row * Shape::kRowStride + g * Shape::kColStride];
      const auto z = [&](int j) {
        return j < Shape::kOctets && wanted ? mine[8 * j * Shape::kColStride] - shift[j % Shape::kOctets] : 0.0;
      };
      const double root = copied > 0 ? sqrt(weight) : 0;
      const Index copy_at = (top + row) * (Index{blocks} * width) + (left + g);
      for_tiles_of<Shape>(part, [&](int slot, int i, int j) {
        mma(sum[slot], weight * z(i), weight * z(i + 1), z(j));
        // Each octet lies in one tile on the diagonal, whose warp holds its shifted values already.
        if (j <= i + 1 && 8 * j < copied) job.copy[copy_at + Index{8} * j] = root * z(j);
      });
    };
    if (top + Shape::kHeight <= n && !weighted) {
#pragma unroll
      for (int k = 0; k < Shape::kHeight; k += Shape::kRowsPerStep) multiply(k + 4 * split + t, true, 1.0);
    } else {
#pragma unroll 1
      for (int row = 4 * split + t; row < Shape::kHeight; row += Shape::kRowsPerStep) {
        const bool inside = top + row < n;
        const double weight = inside && weighted ? spoil_if_negative(panel[Shape::kWeights + row]) : 1.0;
        multiply(row, inside && !(job.checked && weight == 0) && !rows.leaves_out(weight), weight);
      }
    }

#pragma unroll
    for (int slot = 0; slot < Shape::kTiles; ++slot) {
      if (slot == turn) carry_tile(sum[slot], totals, &out[Index{slot} * kTileSize]);
    }
  }

#pragma unroll
  for (int slot = 0; slot < Shape::kTiles; ++slot) {
#pragma unroll
    for (int e = 0; e < 4; ++e) out[slot * kTileSize + 32 * e] += sum[slot][e];
  }
}

}  // namespace linreg::cuda
