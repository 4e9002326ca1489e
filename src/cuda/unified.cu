// Runs the unified kernels on the GPU: a thread for each element, or a warp for each column.
#include "backend/unified_kernel.hpp"
#include "cuda/algebra.hpp"
#include "cuda/lanes.cuh"

namespace linreg::cuda {
namespace {

struct WarpLanes {
  template <class F>
  __device__ static void each(Index count, F f) {
    for (Index i = lane_index(); i < count; i += 32) f(i);
  }

  template <class F>
  __device__ static auto sum(Index count, F f) {
    decltype(f(0)) total{};
    for (Index i = lane_index(); i < count; i += 32) total += f(i);
    return sum_lanes(total);
  }

  template <class F>
  __device__ static double largest(Index count, F f) {
    double most = 0;
    for (Index i = lane_index(); i < count; i += 32) most = fmax(most, f(i));
    for (int step = 1; step < 32; step *= 2) most = fmax(most, from_lane_across(most, step));
    return most;
  }
};

template <class Kernel>
__global__ void unified_kernel(Kernel kernel) {
  const MatrixRef domain = kernel.domain();
  if constexpr (Elementwise<Kernel>) {
    if (grid_index() < domain.size()) kernel(grid_index() % domain.rows, grid_index() / domain.rows);
  } else {
    if (grid_index() / 32 < domain.cols) kernel(grid_index() / 32, WarpLanes());
  }
}

/// Threads run along the rows of `to`, which is how a factor from `potrf` lies.
__global__ void keep_upper_kernel(MatrixRef from, MatrixRef to, const int* info) {
  if (grid_index() >= to.size()) return;
  const Index i = grid_index() / to.cols;
  const Index j = grid_index() % to.cols;
  to(i, j) = i > j ? 0 : i == j && *info != 0 ? kUnknown : from(i, j);
}

}  // namespace

void run(Workspace& workspace, const UnifiedKernel& any) {
  std::visit(
      [&]<class Kernel>(const Kernel& kernel) {
        const MatrixRef domain = kernel.domain();
        const Index threads = Elementwise<Kernel> ? domain.size() : 32 * domain.cols;
        if (threads > 0) workspace.launch(unified_kernel<Kernel>, divide_up(threads, kThreads), 0, kernel);
      },
      static_cast<const UnifiedKernel::variant&>(any));
}

void keep_upper(Workspace& workspace, const MatrixRef& from, const MatrixRef& to, const int* info) {
  workspace.launch(keep_upper_kernel, divide_up(to.size(), kThreads), 0, from, to, info);
}

}  // namespace linreg::cuda
