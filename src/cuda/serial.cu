// The scores of rows, and their moving sums, in column-major matrices. Both kernels are bound by memory.
#include "cuda/lanes.cuh"
#include "cuda/series.hpp"

namespace linreg::cuda {
namespace {

/// A warp sums its first window afresh, and then slides it down this many rows, or as many as a window has.
constexpr Index kLeastSlide = 1024;

__global__ void scores_kernel(Staged at, MatrixRef scores) {
  if (grid_index() >= scores.size()) return;
  const Index row = grid_index() % scores.rows;
  const Index column = grid_index() / scores.rows;
  const Index first_residual = at.models * at.width;
  const Index target = column < first_residual ? column / at.width : column - first_residual;
  const double r = -at.r[target * at.height + row];
  scores(row, column) =
      column < first_residual ? at.q[column % at.width * at.height + row] * (at.s[row] * r) : sqrt(at.s[row]) * r;
}

/// One warp for each `slide` rows of each column. It takes 32 steps at a time, by a scan of their changes.
__global__ void moving_sums_kernel(MatrixRef values, MatrixRef sums, Index slide) {
  const Index column = grid_index() / 32 % sums.cols;
  const Index first = grid_index() / 32 / sums.cols * slide;
  if (first >= sums.rows) return;
  const Index lags = values.rows - sums.rows;
  const Index end = lesser(first + slide, sums.rows);
  double running = 0;
  for (Index i = lane_index(); i < lags; i += 32) running += values(first + i, column);
  running = sum_lanes(running);
  for (Index top = first; top < end; top += 32) {
    const Index i = top + lane_index();
    double change = i < end ? values(i + lags, column) - (i > first ? values(i - 1, column) : 0) : 0;
    for (int step = 1; step < 32; step *= 2) {
      const double earlier = __shfl_sync(kAllLanes, change, (lane_index() + 32 - step) % 32);
      change += lane_index() >= step ? earlier : 0;
    }
    if (i < end) sums(i, column) = running + change;
    running += __shfl_sync(kAllLanes, change, 31);
  }
}

}  // namespace

void write_scores(Workspace& workspace, const Staged& at, const MatrixRef& scores) {
  workspace.launch(scores_kernel, divide_up(scores.size(), kThreads), 0, at, scores);
}

void moving_sums(Workspace& workspace, const MatrixRef& values, const MatrixRef& sums) {
  const Index slide = std::max(kLeastSlide, values.rows - sums.rows);
  workspace.launch(moving_sums_kernel, divide_up(divide_up(sums.rows, slide) * sums.cols, kWarps), 0, values, sums,
                   slide);
}

}  // namespace linreg::cuda
