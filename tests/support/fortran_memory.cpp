// The emulated GPU's memory, for the Fortran tests.
#include <cuda_runtime.h>

extern "C" {

void* upload(const void* from, std::size_t bytes) {
  void* address = nullptr;
  cudaMalloc(&address, bytes);
  cudaMemcpyAsync(address, from, bytes, cudaMemcpyHostToDevice, nullptr);
  cudaStreamSynchronize(nullptr);
  return address;
}

void download(const void* from, void* to, std::size_t bytes) {
  cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, nullptr);
  cudaStreamSynchronize(nullptr);
}

void release(void* address) { cudaFree(address); }

// An allocator that counts the blocks that it has lent.
void* pool_allocate(std::size_t bytes, void* /*stream*/, void* lent) {
  void* address = nullptr;
  if (cudaMalloc(&address, bytes) == cudaSuccess) ++*static_cast<int*>(lent);
  return address;
}

void pool_deallocate(void* block, std::size_t /*bytes*/, void* /*stream*/, void* lent) {
  cudaFree(block);
  --*static_cast<int*>(lent);
}
}
