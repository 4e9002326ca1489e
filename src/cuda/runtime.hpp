// Errors and owners for the CUDA runtime's handles.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <type_traits>

#include "backend/gpu.hpp"
#include "base/errors.hpp"
#include "cuda/context.hpp"

namespace linreg::cuda {

/// Throws Error unless `status` is success. `doing` completes "while ...".
inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Reported here, so it must not resurface in a later call.
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::out_of_memory : ErrorCode::device_failure, "CUDA failed while ",
       doing, ": ", cudaGetErrorString(status));
}

template <auto Destroy>
struct Destroyer {
  template <class Handle>
  void operator()(Handle handle) const noexcept {
    Destroy(handle);
  }
};

template <class Handle, auto Destroy>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

}  // namespace linreg::cuda
