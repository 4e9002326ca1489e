// The last kernel of a queued call. After a call that went well, each thread reads one flag and returns.
#include "cuda/kernels.hpp"
#include "cuda/lanes.cuh"

namespace linreg::cuda {
namespace {

/// The outputs are indexed in a loop, for which each thread would first copy a plain parameter to its stack.
__global__ void conclusion_kernel(const __grid_constant__ Conclusion conclusion) {
  const int cause = conclusion(grid_index(), block_count() * kThreads);
  if (cause != 0) atomicMax(reinterpret_cast<int*>(conclusion.status), cause);
}

}  // namespace

// One block for each processor keeps the usual launch short. The search for a cause is slower for it, but is made once.
void conclude(Workspace& workspace, const Conclusion& conclusion) {
  const Index wanted = divide_up(conclusion.rows.count() * conclusion.rows.columns(), kThreads);
  workspace.launch(conclusion_kernel, std::clamp<Index>(wanted, 1, workspace.processors()), 0, conclusion);
}

}  // namespace linreg::cuda
