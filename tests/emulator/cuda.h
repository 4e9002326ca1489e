// As much of CUDA's driver as linreg uses.
// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
#pragma once

#define LINREG_CUDA_DRIVER "libemulator.so"

enum CUresult { CUDA_SUCCESS, CUDA_ERROR_UNKNOWN = 999 };
enum CUmemorytype { CU_MEMORYTYPE_HOST = 1, CU_MEMORYTYPE_DEVICE };
enum CUpointer_attribute {
  CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
  CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
};
using CUcontext = struct Context*;
using CUdeviceptr = unsigned long long;

#pragma GCC visibility push(default)
extern "C" {
CUresult cuCtxGetCurrent(CUcontext* context);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data, CUdeviceptr pointer);
}

namespace emulator {
/// The device of this thread's context. As in the runtime, a thread that has none gets that of device 0.
int bind_context();
/// How often any thread has made a device's primary context current, which creates it if need be.
long bindings(int device);
}  // namespace emulator
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
