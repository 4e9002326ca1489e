// Small kernels that prepare or finish a pass.
#include "cuda/kernels.hpp"
#include "cuda/lanes.cuh"

namespace linreg::cuda {
namespace {

/// `lanes` lanes share each value.
__global__ void add_partials_kernel(const double* partials, Index count, Index size, int lanes, bool first,
                                    double* totals) {
  const Index i = grid_index() / lanes;
  DoubleDouble sum = sum_partials(i < size ? Partials{partials + i, count, size} : Partials{}, lanes);
  if (i >= size || thread_index() % lanes != 0) return;
  if (!first) sum += DoubleDouble{totals[i], totals[size + i]};
  totals[i] = sum.high;
  totals[size + i] = sum.low;
}

__global__ void step_kernel(Step step, const double* sums, Index p, Index k, double* coefficients) {
  const Index i = grid_index();
  if (i < p * k) coefficients[i] = step.apply(i % p, coefficients[i], sums[i / p * (p + 2) + i % p]);
}

__global__ void split_intercepts_kernel(const double* coefficients, Index p, Index k, double* to) {
  const Index i = grid_index();
  if (i < p + k) to[i] = i < p ? 0 : coefficients[(i - p) * p];
  if (i < p * k) to[p + k + i] = i % p == 0 ? 0 : coefficients[i];
}

/// One warp for each column of each run.
__global__ void squares_kernel(MatrixView view, Index split, double* to, Index size, Index step) {
  const Index column = grid_index() / 32 % view.cols;
  const Index run = grid_index() / 32 / view.cols;
  if (run * split >= view.rows) return;
  const double* const z = static_cast<const double*>(view.data) + column * view.col_stride + run * split;
  double sum = 0;
#pragma unroll 4
  for (Index i = lane_index(); i < split; i += 32) sum += z[i] * z[i];
  sum = sum_lanes(sum);
  if (lane_index() == 0) to[run * size + column * step] = sum;
}

}  // namespace

const double* add_partials(Workspace& workspace, Partials partials, bool first, double* totals) {
  if (totals == nullptr) totals = workspace.reserve(Use::totals, 2 * partials.size);
  const int lanes = lanes_for_each_sum(partials.count, partials.size);
  workspace.launch(add_partials_kernel, divide_up(partials.size * lanes, kThreads), 0, partials.data, partials.count,
                   partials.size, lanes, first, totals);
  return totals;
}

void apply_step(Workspace& workspace, const Step& step, const double* sums, Index p, Index k, double* coefficients) {
  workspace.launch(step_kernel, divide_up(p * k, kThreads), 0, step, sums, p, k, coefficients);
}

void split_intercepts(Workspace& workspace, const double* coefficients, Index p, Index k, double* to) {
  workspace.launch(split_intercepts_kernel, divide_up(p * k + 1, kThreads), 0, coefficients, p, k, to);
}

void column_squares(Workspace& workspace, const MatrixView& view, Index split, double* to, Index size, Index step) {
  workspace.launch(squares_kernel, divide_up(view.rows / split * view.cols, kWarps), 0, view, split, to, size, step);
}

}  // namespace linreg::cuda
