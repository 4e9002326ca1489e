// Errors and owners for the CUDA runtime's handles.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <type_traits>

#include "backend/gpu.hpp"
#include "base/errors.hpp"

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

/// Makes a GPU current, and then restores the caller's.
class CurrentDevice {
 public:
  explicit CurrentDevice(int index) noexcept : index_(index) {
    status_ = cudaGetDevice(&previous_);
    if (status_ == cudaSuccess && previous_ != index) status_ = cudaSetDevice(index);
  }
  ~CurrentDevice() {
    if (status_ == cudaSuccess && previous_ != index_) cudaSetDevice(previous_);
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

  [[nodiscard]] cudaError_t status() const { return status_; }

 private:
  int index_;
  int previous_ = 0;
  cudaError_t status_;
};

}  // namespace linreg::cuda
