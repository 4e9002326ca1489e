// Moving windows, with a stretch of them for each thread. A thread's sums lie in global memory, beside those of its
// neighbours, so that a warp reads and writes whole lines of them. Bound by the caches.
#include "cuda/lanes.cuh"
#include "cuda/series.hpp"

namespace linreg::cuda {
namespace {

using Vec = double;
constexpr int kLanes = 1;
constexpr Index kFixedStride = 0;

LINREG_HOST_DEVICE double all_lanes(double value) { return value; }
LINREG_HOST_DEVICE double load_lanes(const double* from) { return *from; }
LINREG_HOST_DEVICE void store_lanes(double value, double* to) { *to = value; }
LINREG_HOST_DEVICE double square_root(double value) { return ::sqrt(value); }
LINREG_HOST_DEVICE double larger(double a, double b) { return a > b ? a : b; }
LINREG_HOST_DEVICE bool in_any_lane(bool holds) { return holds; }

using linreg::rounded;
LINREG_HOST_DEVICE double rounded(double value) { return value; }
LINREG_HOST_DEVICE double reciprocal(double value) { return 1 / value; }
/// By a step of Newton's method from the reciprocal in f64.
LINREG_HOST_DEVICE DoubleDouble reciprocal(DoubleDouble value) {
  const double first = 1 / value.high;
  return {first, first * rounded(DoubleDouble{1} - value * first)};
}

template <class Real>
LINREG_HOST_DEVICE Real exactly(double value) {
  return Real{value};
}
template <class Real>
LINREG_HOST_DEVICE Real add_up(Real a, Real b) {
  return a + b;
}
template <class Real>
LINREG_HOST_DEVICE Real times(Real a, Real b) {
  return a * b;
}
template <class Real>
LINREG_HOST_DEVICE Real multiply_add(Real a, Real b, Real c) {
  return a * b + c;
}
template <class Real>
LINREG_HOST_DEVICE Real negated(Real value) {
  return -value;
}
template <class Real>
LINREG_HOST_DEVICE Real choose(bool condition, Real yes, Real no) {
  return condition ? yes : no;
}

#include "backend/window_fit-inl.hpp"

// In both kernels, `scratch` has room for `threads`.

template <class Real>
__global__ void nodes_kernel(WindowJob job, int level, double* scratch, Index threads) {
  if (grid_index() >= threads) return;
  const WindowWorker<Real> worker(job, {scratch + grid_index(), threads});
  for (Index node = grid_index(); node < job.nodes_at(level); node += threads) worker.sum_nodes(level, node);
}

template <class Real>
__global__ void stretches_kernel(WindowJob job, const Stretch* stretches, Index count, double* scratch, Index threads) {
  if (grid_index() >= threads) return;
  const WindowWorker<Real> worker(job, {scratch + grid_index(), threads});
  for (Index i = grid_index(); i < count; i += threads) worker.fit_stretches(stretches + i, 1);
}

}  // namespace

void fit_windows(Workspace& workspace, const Rows& rows, const WindowRequest& request, const MatrixRef& records) {
  WindowJob job(rows, request, records);
  const std::shared_ptr<void> nodes =
      job.levels > 0 ? workspace.allocate(job.nodes_below(job.levels) * job.sums_size * Index{sizeof(double)})
                     : nullptr;
  job.nodes = static_cast<double*>(nodes.get());
  const Index count = std::ssize(request.stretches);
  const Index threads = std::clamp(workspace.scratch_values() / job.scratch_size(), Index{1},
                                   std::max(count, job.levels > 0 ? job.nodes_at(0) : 0));
  double* const scratch = workspace.reserve(Use::staged, threads * job.scratch_size());
  const Index blocks = divide_up(threads, kThreads);
  for (int level = 0; level < job.levels; ++level)
    workspace.launch(request.extended ? nodes_kernel<DoubleDouble> : nodes_kernel<double>, blocks, 0, job, level,
                     scratch, threads);
  workspace.launch(request.extended ? stretches_kernel<DoubleDouble> : stretches_kernel<double>, blocks, 0, job,
                   workspace.upload(Use::starts, request.stretches), count, scratch, threads);
}

}  // namespace linreg::cuda
