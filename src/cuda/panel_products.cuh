// A panel of rows times a matrix, on the f64 tensor cores. The matrix is too large for shared memory, so it is packed
// once into the order of mma's fragments, and streams from the cache. A warp multiplies a strip of 32 rows by a band of
// 16 columns, for six loads to four products.
#pragma once

#include "cuda/row_panels.cuh"

namespace linreg::cuda {

inline constexpr int kStripRows = 32;
inline constexpr int kBandColumns = 16;
/// A step of a product takes 4 rows of a band.
inline constexpr int kStepSize = 4 * kBandColumns;

/// Bands of `steps` steps each, padded with zeros.
struct PackedMatrix {
  const double* data;
  /// For each band, the steps after which it has only zeros. That halves the work for a triangular matrix.
  const int* depths;
  int bands, steps;
};

/// Packs `factor` times a matrix, with each column taken `repeats` times over. `owner` must outlive the last launch.
PackedMatrix pack(Workspace& workspace, const MatrixRef& matrix, double factor, Index repeats,
                  std::shared_ptr<void>& owner);

/// The bytes that each of so many blocks can have on one processor. CUDA keeps a kilobyte for each.
inline int shared_bytes_for(const Workspace& workspace, int blocks_per_processor) {
  return (workspace.shared_limit() + 1024) / blocks_per_processor - 1024;
}

/// A lane's share of the product of a strip and a band: 8 rows of 2 columns.
struct StripProduct {
  double values[4][4] = {};

  /// Calls f(u, e, row, side) for each of `values[u][e]`, which lies in that row of the strip and in `column(side)`.
  template <class F>
  __device__ __forceinline__ static void for_each(F f) {
#pragma unroll
    for (int u = 0; u < 4; ++u) {
#pragma unroll
      for (int e = 0; e < 4; ++e) f(u, e, 8 * u + 2 * (lane_index() % 4) + e % 2, e / 2);
    }
  }
  __device__ static int column(int band, int side) { return band * kBandColumns + 8 * side + lane_index() / 4; }

  /// Adds the strip of `left` from row `top` on, times a band of `right`. mma computes the transpose of that.
  __device__ __forceinline__ void add(const SharedMatrix& left, int top, const PackedMatrix& right, int band) {
    const double* const fragments = right.data + Index{band} * right.steps * kStepSize + lane_index();
    const SharedMatrix mine{&left(top + lane_index() / 4, lane_index() % 4), left.row_stride, left.col_stride};
    const int depth = right.depths[band];
#pragma unroll 4
    for (int step = 0; step < depth; ++step) {
      const double first = fragments[Index{step} * kStepSize];
      const double second = fragments[Index{step} * kStepSize + 32];
#pragma unroll
      for (int u = 0; u < 4; ++u) mma(values[u], first, second, mine(8 * u, 4 * step));
    }
  }
};

/// Writes f(q) for each element q of a panel times the `basis`, up to so many `columns`. The warps take the deepest
/// bands first, in one order and then the other, which evens out their shares of a triangle.
template <class F>
__device__ __forceinline__ void project_panel(const Panel& panel, const PackedMatrix& basis, const SharedMatrix& to,
                                              int columns, F f) {
  const int strips = static_cast<int>(divide_up(panel.count, kStripRows));
  for (int round = 0; round * kWarps < basis.bands * strips; ++round) {
    const int task = round * kWarps + (round % 2 == 0 ? warp_index() : kWarps - 1 - warp_index());
    if (task >= basis.bands * strips) continue;
    const int band = basis.bands - 1 - task / strips;
    const int top = task % strips * kStripRows;
    StripProduct q;
    q.add(panel.z, top, basis, band);
    StripProduct::for_each([&](int u, int e, int row, int side) {
      const int column = StripProduct::column(band, side);
      // A row of weight zero must not count, whatever it holds.
      if (column < columns) to(top + row, column) = panel.weights[top + row] == 0 ? 0 : f(q.values[u][e]);
    });
  }
}

}  // namespace linreg::cuda
