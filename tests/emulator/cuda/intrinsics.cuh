// Takes the place of src/cuda/intrinsics.cuh.
#pragma once

#include "cuda/lanes.cuh"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are CUDA's.
inline void __pipeline_memcpy_async(void* to, const void* from, std::size_t bytes) {
  emulator::start_copy(to, from, bytes);
}
inline void __pipeline_commit() { emulator::commit_copies(); }
inline void __pipeline_wait_prior(std::size_t groups) { emulator::wait_for_copies(groups); }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace linreg::cuda {

using emulator::shared_memory;
using emulator::sync_grid;

inline double widen_again(double value) { return value; }

/// What mma_by_shuffles does, in one exchange rather than 32.
[[gnu::noinline]] inline void mma(double (&c)[4], double a0, double a1, double b) {
  const double* const posted = emulator::exchange(a0, a1, b);
  const int g = lane_index() / 4;
  const int t = lane_index() % 4;
  for (int k = 0; k < 4; ++k) {
    for (int i = 0; i < 4; ++i) c[i] += posted[3 * (4 * g + k) + i / 2] * posted[3 * (4 * (2 * t + i % 2) + k) + 2];
  }
}

}  // namespace linreg::cuda
