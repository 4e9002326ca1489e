// What becomes of the rows in the pass of backend/projection.hpp, once cuBLAS has made their q, g and r.
#include "cuda/kernels.hpp"
#include "cuda/lanes.cuh"

namespace linreg::cuda {
namespace {

/// As `stage`, but unweighted. With `masked`, rows of weight zero become zero.
__global__ void stage_plain_kernel(Rows rows, DeviceFrame frame, bool masked, Staged to) {
  const Index p = rows.predictors();
  const Index groups = divide_up(p + to.models, kWalk);
  const Index row = block_index() / groups * kThreads + thread_index();
  if (row >= to.height) return;
  const double weight = row < rows.count() ? cell(rows, row, 0) * frame.weight_scale : 0;
  const bool blank = row >= rows.count() || (masked && weight == 0) || rows.leaves_out(weight);
  const Index first = block_index() % groups * kWalk;
  if (first == 0) to.s[row] = weight;
  for (Index c = first; c < lesser(first + kWalk, p + to.models); ++c) {
    double value = blank || c > 0 ? 0 : 1;
    if (!blank && c > 0 && (c < p || rows.y.cols > 0)) {
      const Index j = c < p ? c : p + (c - p) % rows.y.cols;
      value = cell(rows, row, j) * frame.scale_of(j) - frame.shift_of(j);
    }
    to.z[c * to.height + row] = value;
  }
}

/// Fills the scratch columns with q^2, or if `target` is not negative, with q times its score.
__global__ void scratch_kernel(Staged at, Index target, int power) {
  const Index i = grid_index();
  if (i >= at.height * at.width) return;
  const Index row = i % at.height;
  at.scratch[i] =
      at.q[i] * (target < 0 ? at.q[i] : robust_score(at.s[row], -at.r[target * at.height + row], at.g[row], power));
}

template <class Output>
__global__ void output_kernel(Staged at, Output output, MatrixView out, int* bad) {
  const Index row = grid_index() % out.rows;
  const Index column = grid_index() / out.rows;
  if (column >= out.cols) return;
  const auto r = [&](Index c) { return -at.r[c * at.height + row]; };
  const auto g = [&](Index v) { return at.g[v * at.height + row]; };
  const double value = output(column, at.s[row], r, g);
  const bool fits = store(out, row, column, value) || value != value;  // NOLINT(misc-redundant-expression): NaN.
  if (!fits || !isfinite(r(column % at.models)) || !(at.s[row] >= 0)) *bad = 1;
}

/// One warp for each column of each run, of which it adds the rows that lie in this chunk.
__global__ void runs_kernel(MatrixView columns, Index first, const Index* cuts, Index runs, double* to, Index size) {
  const Index column = grid_index() / 32 % columns.cols;
  const Index run = grid_index() / 32 / columns.cols;
  if (run >= runs) return;
  double sum = 0;
  const Index end = lesser(cuts[run + 1] - first, columns.rows);
  for (Index i = (cuts[run] > first ? cuts[run] - first : 0) + lane_index(); i < end; i += 32)
    sum += element(columns, i, column);
  sum = sum_lanes(sum);
  if (lane_index() == 0) to[run * size + column] += sum;
}

/// One warp for each model on each split.
__global__ void left_out_kernel(Staged at, Index targets, Index split, Index first, RowList pivotal, double* to) {
  const Index model = grid_index() / 32 % at.models;
  const Index top = grid_index() / 32 / at.models * split;
  if (top >= at.height) return;
  double sum = 0;
  for (Index row = top + lane_index(); row < top + split; row += 32) {
    if (!is_pivotal(at.s[row], at.g[row])) {
      sum += left_out_square(at.s[row], at.r[model * at.height + row], at.g[model / targets * at.height + row]);
    } else if (model == 0) {
      append(pivotal, first + row);
    }
  }
  sum = sum_lanes(sum);
  if (lane_index() == 0) to[grid_index() / 32] = sum;
}

}  // namespace

void stage_plain(Workspace& workspace, const Rows& rows, const DeviceFrame& frame, bool masked, const Staged& to) {
  workspace.launch(stage_plain_kernel, divide_up(to.height, kThreads) * divide_up(rows.predictors() + to.models, kWalk),
                   0, rows, frame, masked, to);
}

void fill_scratch(Workspace& workspace, const Staged& at, Index target, int power) {
  workspace.launch(scratch_kernel, divide_up(at.height * at.width, kThreads), 0, at, target, power);
}

void write_outputs(Workspace& workspace, const Staged& at, const RowOutput& output, const Predictions& to) {
  std::visit(
      [&]<class Output>(const Output& kind) {
        workspace.launch(output_kernel<Output>, divide_up(to.out.rows * to.out.cols, kThreads), 0, at, kind, to.out,
                         to.bad);
      },
      output);
}

void add_runs(Workspace& workspace, const MatrixView& columns, Index first, const Index* cuts, Index runs, double* to,
              Index size) {
  workspace.launch(runs_kernel, divide_up(runs * columns.cols, kWarps), 0, columns, first, cuts, runs, to, size);
}

void sum_left_out(Workspace& workspace, const Staged& at, Index targets, Index split, Index first,
                  const RowList& pivotal, double* to) {
  workspace.launch(left_out_kernel, divide_up(at.height / split * at.models, kWarps), 0, at, targets, split, first,
                   pivotal, to);
}

}  // namespace linreg::cuda
