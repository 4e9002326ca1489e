#include "support/device_memory.hpp"

#include <stdexcept>

#if LINREG_TEST_CUDA
#include <cuda_runtime.h>
#endif

namespace linreg::test {

const bool kEmulated = LINREG_TEST_EMULATED;

#if LINREG_TEST_CUDA
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  check(cudaMemcpyAsync(to, from, bytes, kind, nullptr));
  check(cudaStreamSynchronize(nullptr));
}

}  // namespace

std::shared_ptr<void> copy_to_device(const void* from, std::size_t bytes) {
  void* to = nullptr;
  check(cudaMalloc(&to, bytes));
  std::shared_ptr<void> owner(to, cudaFree);
  copy(to, from, bytes, cudaMemcpyHostToDevice);
  return owner;
}

void copy_from_device(void* to, const void* from, std::size_t bytes) { copy(to, from, bytes, cudaMemcpyDeviceToHost); }

std::shared_ptr<void> make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}
#else
// Tests that would call these are skipped first.
std::shared_ptr<void> copy_to_device(const void* /*from*/, std::size_t /*bytes*/) { throw std::logic_error("no CUDA"); }
void copy_from_device(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) { throw std::logic_error("no CUDA"); }
std::shared_ptr<void> make_stream() { throw std::logic_error("no CUDA"); }
#endif

}  // namespace linreg::test
