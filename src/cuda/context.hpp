// The calling thread's CUDA context. Most of the runtime's calls create one on GPU 0 if the thread has none, which
// takes hundreds of megabytes there from every rank of a node. The driver's calls never do.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

#ifndef LINREG_CUDA_DRIVER
#define LINREG_CUDA_DRIVER "libcuda.so.1"
#endif

namespace linreg::cuda {

/// The driver's functions, which the module does not link, so that it loads without one. Use them only once the runtime
/// has found a GPU, and so has loaded and initialised the driver.
class Driver {
  void* library_ = dlopen(LINREG_CUDA_DRIVER, RTLD_NOW);

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

 public:
  decltype(&cuCtxGetCurrent) get_context = find<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(&cuCtxSetCurrent) set_context = find<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  decltype(&cuPointerGetAttributes) get_attributes = find<decltype(cuPointerGetAttributes)>("cuPointerGetAttributes");
};

inline const Driver& driver() {
  static const Driver found;
  return found;
}

/// Makes a GPU current, and then restores the caller's context, or the lack of one.
class CurrentDevice {
 public:
  explicit CurrentDevice(int index) noexcept {
    driver().get_context(&previous_);
    int current = -1;
    if (previous_ != nullptr) status_ = cudaGetDevice(&current);
    changed_ = status_ == cudaSuccess && current != index;
    if (changed_) status_ = cudaSetDevice(index);
  }
  ~CurrentDevice() {
    if (changed_) driver().set_context(previous_);
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

  [[nodiscard]] cudaError_t status() const { return status_; }

 private:
  CUcontext previous_ = nullptr;
  cudaError_t status_ = cudaSuccess;
  bool changed_ = false;
};

}  // namespace linreg::cuda
