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

/// Memory that only grows, so that a warm call allocates nothing. On the host it is pinned.
template <Memory Where>
class Buffer {
 public:
  [[nodiscard]] Index bytes() const { return bytes_; }

  /// Room for `count` values. Growing loses the contents.
  template <class T = double>
  T* reserve(Index count) {
    const Index wanted = count * Index{sizeof(T)};
    if (wanted > bytes_) {
      release();
      void* fresh = nullptr;
      const cudaError_t status = kOnDevice ? cudaMalloc(&fresh, wanted) : cudaMallocHost(&fresh, wanted);
      const char* kind = kOnDevice ? " on the GPU" : " of pinned host memory";
      check(status, join("allocating ", size_in_words(static_cast<double>(wanted)), kind).c_str());
      data_.reset(fresh);
      bytes_ = wanted;
    }
    return data<T>();
  }

  template <class T = double>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(data_.get());
  }

  void release() noexcept {
    data_.reset();
    bytes_ = 0;
  }

 private:
  static constexpr bool kOnDevice = Where == Memory::device;
  static void free(void* data) { kOnDevice ? cudaFree(data) : cudaFreeHost(data); }

  Owner<void*, free> data_;
  Index bytes_ = 0;
};

using DeviceBuffer = Buffer<Memory::device>;

}  // namespace linreg::cuda
