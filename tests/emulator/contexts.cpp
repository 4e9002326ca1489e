// The emulated contexts: a primary one for each device, and a current one, or none, for each thread.
#include <atomic>

#include "cuda.h"
#include "cuda_runtime.h"

struct Context {
  int device;
  std::atomic<long> bindings = 0;
};

namespace {

Context primary[] = {{0}, {1}};
thread_local Context* current = nullptr;

}  // namespace

int emulator::bind_context() {
  if (current == nullptr) cudaSetDevice(0);
  return current->device;
}

long emulator::bindings(int device) { return primary[device].bindings; }

cudaError_t cudaGetDevice(int* index) {
  if (emulator::call_fails()) return cudaErrorLaunchFailure;
  *index = current == nullptr ? 0 : current->device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int index) {
  current = &primary[index];
  ++current->bindings;
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* pointer) {
  emulator::bind_context();
  return emulator::locate(found, pointer);
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data, CUdeviceptr pointer) {
  cudaPointerAttributes found{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (emulator::locate(&found, reinterpret_cast<const void*>(pointer)) != cudaSuccess) return CUDA_ERROR_UNKNOWN;
  for (unsigned i = 0; i < count; ++i) {
    *static_cast<int*>(data[i]) = attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE      ? found.type
                                  : attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? found.device
                                                                                         : 0;
  }
  return CUDA_SUCCESS;
}
