// [1 X]^T S Y at any width, with every column shifted as it is read. A thread keeps to a few columns, and neighbouring
// threads read neighbouring elements in either layout. Reads X once for 4 n d flops, and is bound by memory.
#include <bit>

#include "cuda/cross_products.hpp"
#include "cuda/intrinsics.cuh"
#include "cuda/staged.hpp"

namespace linreg::cuda {
namespace {

/// With more targets than this, matrix products on staged rows read less.
constexpr Index kMostFusedTargets = 8;
/// A thread has this many columns of this many rows in flight.
constexpr int kColumns = 4;
constexpr int kDepth = 4;
/// A thread's sums: one for each of its columns, and then the three that need no X.
constexpr int kSums = kColumns + 3;
constexpr int kSharedBytes = sizeof(double) * kSums * kThreads;

constexpr Index count_strips(Index d, int across) { return d == 0 ? 1 : divide_up(d, Index{across} * kColumns); }

/// A block takes one target and a strip of columns, with `across` threads side by side, a power of two. Neighbouring
/// blocks take the same elements for different targets, so that all but the first find them in cache. Each group of
/// blocks that covers the strips and the targets writes a partial result. The frame is that of Z, of whose columns
/// Y starts at `first_target`.
template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    cross_products_kernel(Rows rows, DeviceFrame frame, Index first_target, int across, bool by_row, double* partials) {
  const T* const x = static_cast<const T*>(rows.x.data);
  const Index n = rows.count();
  const Index d = rows.x.cols;
  const Index k = rows.y.cols;
  const Index strips = count_strips(d, across);
  const Index target = block_index() % k;
  const Index group = block_index() / k / strips;
  const int down = kThreads / across;
  const int row = by_row ? thread_index() / across : thread_index() % down;
  const Index col =
      block_index() / k % strips * across * kColumns + (by_row ? thread_index() % across : thread_index() / down);
  const auto column_of = [&](int c) { return col + Index{c} * across; };

  double scales[kColumns];
  double shifts[kColumns];
#pragma unroll
  for (int c = 0; c < kColumns; ++c) {
    scales[c] = column_of(c) < d ? frame.scale[1 + column_of(c)] : 0;
    shifts[c] = column_of(c) < d ? frame.shift[1 + column_of(c)] : 0;
  }
  const double y_scale = frame.scale[first_target + target];
  const double y_shift = frame.shift[first_target + target];
  const Column y_column(rows.y, target);
  const Column s_column(rows.weights, 0);

  double sums[kSums] = {};
  const auto total = [](Index i, int ahead = 0) -> double& {
    return shared_memory()[i * kThreads + thread_index() + ahead];
  };
#pragma unroll
  for (int i = 0; i < kSums; ++i) total(i) = 0;
  int summed = 0;
  for (Index top = group * down * kDepth + row; top < n; top += block_count() / k / strips * down * kDepth) {
    const auto row_of = [&](int u) { return lesser(top + Index{u} * down, n - 1); };
    T values[kDepth][kColumns];
#pragma unroll
    for (int u = 0; u < kDepth; ++u) {
#pragma unroll
      for (int c = 0; c < kColumns; ++c)
        values[u][c] = column_of(c) < d ? x[row_of(u) * rows.x.row_stride + column_of(c) * rows.x.col_stride] : 0;
    }
    Bits y_bits[kDepth];
    Bits s_bits[kDepth];
    y_column.load(row_of, 0.0, y_bits);
    s_column.load(row_of, 1.0, s_bits);
#pragma unroll
    for (int u = 0; u < kDepth; ++u) {
      const double given = y_column.widen(y_bits[u]);
      const double s = s_column.widen(s_bits[u]) * frame.weight_scale;
      if (!rows.leaves_out(s)) sums[kColumns + 2] += 0 * given;
      if (top + Index{u} * down >= n || !(s > 0)) continue;
      const double y = given * y_scale - y_shift;
#pragma unroll
      for (int c = 0; c < kColumns; ++c)
        sums[c] = fma(fma(static_cast<double>(values[u][c]), scales[c], -shifts[c]), s * y, sums[c]);
      sums[kColumns] += s * y;
      sums[kColumns + 1] += s * y * y;
      sums[kColumns + 2] += y != 0 ? 1 : 0;
    }
    if ((summed += kDepth) < kLongestSum) continue;
    summed = 0;
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] = carry(total(i), sums[i]);
  }

  // The threads of a column add their sums pairwise.
#pragma unroll
  for (int i = 0; i < kSums; ++i) total(i) += sums[i];
  for (int half = down / 2; half > 0; half /= 2) {
    __syncthreads();
    const int other = by_row ? half * across : half;
    for (int i = 0; i < kSums && row < half; ++i) total(i) += total(i, other);
  }
  if (row != 0) return;
  double* const to = partials + (group * k + target) * (d + 3);
  for (int c = 0; c < kColumns && column_of(c) < d; ++c) to[1 + column_of(c)] = total(c);
  for (int i = 0; i < 3 && col == 0; ++i) to[i == 0 ? 0 : d + i] = total(kColumns + i);
}

/// Gives the (d + 3) x k sums, in scratch memory.
MatrixView fused_sums(Workspace& workspace, const Rows& rows, const DeviceFrame& frame, Index first_target) {
  const auto kernel = rows.x.type == ElementType::f32 ? cross_products_kernel<float> : cross_products_kernel<double>;
  const bool by_row = runs_along_rows(rows.x);
  // In column-major order a warp reads 32 consecutive rows, and the warps of a block share those rows' targets.
  const Index most = std::min<Index>(divide_up(rows.x.cols, kColumns), by_row ? 32 : kWarps);
  const int across = static_cast<int>(std::bit_ceil(static_cast<unsigned>(most)));
  const Index blocks_in_group = count_strips(rows.x.cols, across) * rows.y.cols;
  const Index wanted = blocks_in_group * divide_up(rows.count(), Index{kThreads} / across * kDepth);
  const Index blocks = workspace.resident_blocks(kernel, wanted, kSharedBytes, across * kColumns + 3);
  const Index groups = std::max(Index{1}, blocks / blocks_in_group);
  const Index size = (rows.x.cols + 3) * rows.y.cols;
  double* const partials = workspace.reserve(Use::partials, groups * size);
  workspace.launch(kernel, groups * blocks_in_group, kSharedBytes, rows, frame, first_target, across, by_row, partials);
  return col_major(add_partials(workspace, {partials, groups, size}), rows.x.cols + 3, rows.y.cols, Memory::device);
}

/// Gives the p x k products, in scratch memory.
MatrixView staged_sums(Libraries& libraries, const Rows& rows, const DeviceFrame& frame) {
  Workspace& workspace = libraries.workspace();
  const Index p = rows.predictors();
  const Index k = rows.y.cols;
  const double* totals = nullptr;
  for_each_empty_chunk(workspace, rows, p + k, p * k, [&](const Chunk& chunk) {
    stage(workspace, rows.slice(chunk.first, chunk.count), frame, chunk.z);
    double* const partials = workspace.reserve(Use::partials, chunk.splits() * p * k);
    libraries.products(chunk.z.slice_cols(0, p), chunk.z.slice_cols(p, k), chunk.split, partials, p * k, p);
    totals = add_partials(workspace, {partials, chunk.splits(), p * k}, chunk.first == 0);
  });
  return col_major(totals, p, k, Memory::device);
}

}  // namespace

void cross_products(Libraries& libraries, const Rows& rows, const CrossRequest& request, const MatrixRef& answer) {
  Workspace& workspace = libraries.workspace();
  const DeviceFrame frame{&request.frame(0, 0), &request.frame(0, 1), request.weight_scale, true};
  const OutputView out = answer.view(Memory::device);
  const Index p = rows.predictors();
  if (rows.y.cols <= kMostFusedTargets && !is_small_type(rows.x.type))
    return convert(workspace, fused_sums(workspace, rows, frame, p), out);
  convert(workspace, staged_sums(libraries, rows, frame), out.slice_rows(0, p));
  const Rows without_x{rows.x.slice_cols(0, 0), rows.y, rows.weights, rows.masked};
  convert(workspace, fused_sums(workspace, without_x, frame, p).slice_rows(1, 2), out.slice_rows(p, 2));
}

}  // namespace linreg::cuda
