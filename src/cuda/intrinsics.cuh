// All that kernels use beyond portable CUDA C++. The tests' emulator has its own version of this one header.
#pragma once

#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include "cuda/lanes.cuh"

namespace linreg::cuda {

__device__ inline double* shared_memory() {
  extern __shared__ double memory[];
  return memory;
}

/// A barrier for all threads of a cooperative grid, after which each sees what the others wrote before it.
__device__ inline void sync_grid() { cooperative_groups::this_grid().sync(); }

/// Converts a value for the second time. The compiler would rather keep the first result, in twice the registers, so
/// this hides the value from it behind two changes of sign.
__device__ inline double widen_again(float value) {
  asm("neg.f32 %0, %0;" : "+f"(value));
  return -static_cast<double>(value);
}
__device__ inline double widen_again(double value) { return value; }

/// As `mma_by_shuffles`, on the f64 tensor cores where there are any.
__device__ inline void mma(double (&c)[4], double a0, double a1, double b) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
      : "d"(a0), "d"(a1), "d"(b));
#elif __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
      : "+d"(c[0]), "+d"(c[1])
      : "d"(a0), "d"(b));
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
      : "+d"(c[2]), "+d"(c[3])
      : "d"(a1), "d"(b));
#else
  mma_by_shuffles(c, a0, a1, b);
#endif
}

}  // namespace linreg::cuda
