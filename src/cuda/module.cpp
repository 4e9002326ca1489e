// The entry point of liblinreg_cuda.so.
#include <cstring>

#include "cuda/backend.hpp"
#include "cuda/runtime.hpp"

namespace linreg::cuda {
namespace {

int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return count;
  cudaGetLastError();
  int driver = 0;
  cudaDriverGetVersion(&driver);
  fail(ErrorCode::device_unavailable,
       "there is no usable GPU: ", driver == 0 ? "no NVIDIA driver is installed" : cudaGetErrorString(status));
}

class Module final : public CudaModule {
 public:
  [[nodiscard]] Access access(const void* pointer) const override {
    count_gpus();
    // The runtime's cudaPointerGetAttributes would create a context. Memory that CUDA does not know has the type 0.
    unsigned type = 0;
    unsigned managed = 0;
    int gpu = -1;
    std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    std::array<void*, attributes.size()> values{&type, &managed, &gpu};
    const CUresult status = driver().get_attributes(attributes.size(), attributes.data(), values.data(),
                                                    reinterpret_cast<CUdeviceptr>(pointer));
    if (status != CUDA_SUCCESS)
      fail(ErrorCode::device_failure, "CUDA failed while asking where a pointer lies: driver error ", status);
    return {type == 0 ? -1 : gpu, type != CU_MEMORYTYPE_DEVICE || managed != 0};
  }

  [[nodiscard]] int current() const override {
    count_gpus();
    int index = 0;
    check(cudaGetDevice(&index), "asking which GPU is current");
    return index;
  }

  [[nodiscard]] std::unique_ptr<Gpu> open(int index, void* stream, Index memory_limit,
                                          const Allocator& allocator) const override {
    if (const int count = count_gpus(); index < 0 || index >= count) {
      fail(ErrorCode::device_unavailable, "there is no GPU ", index, ": CUDA sees ", count, ", numbered from 0");
    }
    return make_backend(index, static_cast<cudaStream_t>(stream), memory_limit, allocator);
  }
};

}  // namespace
}  // namespace linreg::cuda

extern "C" LINREG_API const linreg::CudaModule* linreg_cuda_module(const char* version) {
  static const linreg::cuda::Module instance;
  return std::strcmp(version, LINREG_VERSION) == 0 ? &instance : nullptr;
}
