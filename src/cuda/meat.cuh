// The middle of the sandwich estimator in one read of the rows, in any layout and types. For each panel, a block finds
// q = z basis, then each row's score, and then adds to the Gram matrix of q with the squared scores as weights. q never
// leaves shared memory. About 2 p^2 flops for each row and target, so bound by the tensor cores past some 30 columns.
#pragma once

#include "cuda/gram_panel.cuh"
#include "cuda/panel_products.cuh"

namespace linreg::cuda {

/// The terms of a row's r and g.
struct RowSums {
  double residual, gain;

  __device__ void operator+=(const RowSums& other) {
    residual += other.residual;
    gain += other.gain;
  }
};
__device__ inline RowSums from_lane_across(const RowSums& sums, int step) {
  return {from_lane_across(sums.residual, step), from_lane_across(sums.gain, step)};
}

struct MeatJob {
  PanelLayout layout;
  DeviceFrame frame;
  PackedMatrix basis;
  const double *gains, *coefficients;
  int width, leverage_power;
};

/// Replaces each row's weight by its squared score.
__device__ __forceinline__ void square_scores(const Panel& panel, const SharedMatrix& q, const MeatJob& job, int p,
                                              const double* c) {
  const int gains = job.leverage_power == 0 ? 0 : job.width;
  for_each_sum(
      panel.count, p,
      [&](int i, int j) {
        return RowSums{panel.z(i, j) * c[j], j < gains ? job.gains[j] * q(i, j) * q(i, j) : 0};
      },
      [&](int i, const RowSums& sums) {
        const double score =
            robust_score(panel.weights[i], panel.z(i, p) - sums.residual, sums.gain, job.leverage_power);
        panel.weights[i] = score * score;
      });
}

/// Neighbouring blocks take the same rows for different targets, so that all but the first find them in cache. As in
/// the Gram pass, the warps split the triangle and the rows, and each row split of each block has a triangle of its
/// own.
template <class Shape, int BlocksPerProcessor>
__global__ void __launch_bounds__(kThreads, BlocksPerProcessor) meat_kernel(Rows rows, MeatJob job, double* triangles) {
  const Index targets = rows.y.cols;
  const Index target = block_index() % targets;
  const Index group = block_index() / targets;
  const int p = static_cast<int>(rows.predictors());
  const int height = job.layout.height;
  const int part = warp_index() % Shape::kParts;
  const int split = warp_index() / Shape::kParts;
  const Index hop = block_count() / targets * height;
  double* const out = triangles + ((group * Shape::kRowSplits + split) * targets + target) * Shape::kTriangle +
                      (part * Shape::kTiles * kTileSize + lane_index());

  PanelRing ring(rows, job.frame, job.layout, target, rows_from(group * height, height, rows.count()));
  const SharedMatrix q{ring.rest(), 1, padded_stride(height)};
  double sum[Shape::kTiles][4] = {};
  for (Index top = group * height; top < rows.count();) {
    for (int summed = 0; summed < kLongestSum && top < rows.count(); summed += height / Shape::kRowSplits, top += hop) {
      const Panel panel = ring.turn(rows_from(top + hop, height, rows.count()));
      project_panel(panel, job.basis, q, job.width, [](double value) { return value; });
      __syncthreads();
      square_scores(panel, q, job, p, job.coefficients + target * p);
      __syncthreads();
      // The columns of q past the basis hold anything, which reaches only entries that nobody reads.
#pragma unroll 2
      for (int first = 4 * split; first < panel.count; first += 4 * Shape::kRowSplits) {
        const int row = first + lane_index() % 4;
        const double weight = panel.weights[row];
        const auto at = [&](int j) { return j < Shape::kOctets ? q(row, 8 * j + lane_index() / 4) : 0.0; };
        for_tiles_of<Shape>(part,
                            [&](int slot, int i, int j) { mma(sum[slot], weight * at(i), weight * at(i + 1), at(j)); });
      }
    }
#pragma unroll
    for (int slot = 0; slot < Shape::kTiles; ++slot) {
#pragma unroll
      for (int e = 0; e < 4; ++e) sum[slot][e] = carry(out[slot * kTileSize + 32 * e], sum[slot][e]);
    }
  }
}

/// Adds up the triangles of each target, and writes them as symmetric squares. `lanes` lanes share each entry.
static __global__ void unfold_kernel(Triangles triangles, int lanes, MatrixRef squares) {
  const Index at = grid_index() / lanes;
  const Index width = squares.rows;
  const auto i = static_cast<int>(at % width);
  const auto j = static_cast<int>(at / width % width);
  const Index place =
      at / width / width * triangles.size + Triangles::place(triangles.octets, lesser(i, j), i + j - lesser(i, j));
  const bool inside = at < squares.size();
  const DoubleDouble sum = sum_partials(
      inside ? Partials{triangles.data + place, triangles.count, squares.cols / width * triangles.size} : Partials{},
      lanes);
  if (inside && thread_index() % lanes == 0) squares.data[at] = sum.high;
}

struct MeatChoice {
  int octets, parts, blocks_per_processor;
};

/// The first that fits is taken. Narrow panels are done with too soon to hide their barriers, so two blocks share a
/// processor.
inline constexpr std::array<MeatChoice, 5> kMeatChoices{{{2, 1, 2}, {5, 2, 2}, {9, 4, 1}, {13, 8, 1}, {17, 8, 1}}};

/// A MeatLauncher.
template <int Octets, int Parts, int BlocksPerProcessor>
bool launch_meat(Workspace& workspace, const Rows& rows, const Projection& projection, int leverage_power,
                 const MatrixRef& squares) {
  using Shape = PanelShape<double, Octets, Parts, 4, true>;
  const int bytes = shared_bytes_for(workspace, BlocksPerProcessor);
  const std::optional<PanelLayout> layout =
      fit_panels(rows, 1, kStripRows, std::min<Index>(kLongestSum, rows.count()), bytes,
                 [](int height) { return Shape::kSide * padded_stride(height); });
  if (projection.width() > Shape::kSide || !layout) return false;

  const auto kernel = meat_kernel<Shape, BlocksPerProcessor>;
  const Index targets = projection.targets;
  const Index blocks = workspace.resident_blocks(kernel, divide_up(rows.count(), layout->height) * targets, bytes,
                                                 Shape::kRowSplits * Shape::kTriangle);
  const Index groups = std::max(Index{1}, blocks / targets);
  const Index count = groups * Shape::kRowSplits;
  const Triangles triangles{workspace.zeros<double>(Use::partials, count * targets * Shape::kTriangle), count,
                            Shape::kTriangle, Octets};
  std::shared_ptr<void> basis;
  const MeatJob job{*layout,
                    upload_frame(workspace, projection.frame),
                    pack(workspace, projection.basis, 1, 1, basis),
                    projection.gains.data,
                    projection.coefficients.data,
                    static_cast<int>(projection.width()),
                    leverage_power};
  workspace.launch(kernel, groups * targets, bytes, rows, job, triangles.data);
  const int lanes = lanes_for_each_sum(count, squares.size());
  workspace.launch(unfold_kernel, divide_up(squares.size() * lanes, kThreads), 0, triangles, lanes, squares);
  return true;
}

}  // namespace linreg::cuda
