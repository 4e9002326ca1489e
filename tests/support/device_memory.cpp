#include "support/device_memory.hpp"

#include <stdexcept>
#include <utility>
#include <vector>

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

std::shared_ptr<void> allocate(std::size_t bytes) {
  void* start = nullptr;
  check(cudaMalloc(&start, bytes));
  return {start, cudaFree};
}

void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  check(cudaMemcpyAsync(to, from, bytes, kind, nullptr));
  check(cudaStreamSynchronize(nullptr));
}

}  // namespace

std::shared_ptr<void> copy_to_device(const void* from, std::size_t bytes) {
  std::shared_ptr<void> owner = allocate(bytes);
  copy(owner.get(), from, bytes, cudaMemcpyHostToDevice);
  return owner;
}

void copy_from_device(void* to, const void* from, std::size_t bytes) { copy(to, from, bytes, cudaMemcpyDeviceToHost); }

std::shared_ptr<void> make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

std::shared_ptr<void> queue_late_copy(void* to, const void* from, std::size_t bytes, void* stream) {
  const std::size_t size = kEmulated ? 8 : std::size_t{1} << 28;  // The emulator holds all work back by itself.
  std::shared_ptr<void> busy = allocate(size);
  for (int i = 0; i < 200; ++i) check(cudaMemsetAsync(busy.get(), i, size, static_cast<cudaStream_t>(stream)));
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, static_cast<cudaStream_t>(stream)));
  return busy;
}

std::shared_ptr<void> take_all_device_memory() {
#if LINREG_TEST_EMULATED
  const std::size_t all = std::exchange(emulator::settings().memory, emulator::counters().used + 1000);
  return {nullptr, [all](void* /*nothing*/) { emulator::settings().memory = all; }};
#else
  const auto pieces = std::make_shared<std::vector<std::shared_ptr<void> > >();
  for (std::size_t size = std::size_t{1} << 36; size >= 4096; size /= 2) {
    for (void* piece = nullptr; cudaMalloc(&piece, size) == cudaSuccess;) pieces->emplace_back(piece, cudaFree);
  }
  (void)cudaGetLastError();
  return pieces;
#endif
}

void overwrite_on_device(void* to, const void* from, std::size_t bytes) {
  check(cudaDeviceSynchronize());
  copy(to, from, bytes, cudaMemcpyHostToDevice);
}

void wait_for(void* stream) { check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream))); }

std::function<void(void*)> capture(void* stream, const std::function<void()>& calls) {
  check(cudaStreamBeginCapture(static_cast<cudaStream_t>(stream), cudaStreamCaptureModeGlobal));
  cudaGraph_t graph = nullptr;
  try {
    calls();
  } catch (...) {
    if (cudaStreamEndCapture(static_cast<cudaStream_t>(stream), &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  check(cudaStreamEndCapture(static_cast<cudaStream_t>(stream), &graph));
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0));
  check(cudaGraphDestroy(graph));
  return [owner = std::shared_ptr<void>(executable, cudaGraphExecDestroy)](void* on) {
    check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(owner.get()), static_cast<cudaStream_t>(on)));
  };
}

Allocator stream_ordered_allocator() {
  return {[](std::size_t bytes, void* stream) {
            void* block = nullptr;
            check(cudaMallocAsync(&block, bytes, static_cast<cudaStream_t>(stream)));
            return block;
          },
          [](void* block, std::size_t /*bytes*/, void* stream) {
            cudaFreeAsync(block, static_cast<cudaStream_t>(stream));
          }};
}
#else
// Tests that would call these are skipped first.
std::shared_ptr<void> copy_to_device(const void* /*from*/, std::size_t /*bytes*/) { throw std::logic_error("no CUDA"); }
void copy_from_device(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) { throw std::logic_error("no CUDA"); }
std::shared_ptr<void> make_stream() { throw std::logic_error("no CUDA"); }
std::shared_ptr<void> queue_late_copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/, void* /*stream*/) {
  throw std::logic_error("no CUDA");
}
std::shared_ptr<void> take_all_device_memory() { throw std::logic_error("no CUDA"); }
void overwrite_on_device(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) {
  throw std::logic_error("no CUDA");
}
void wait_for(void* /*stream*/) { throw std::logic_error("no CUDA"); }
std::function<void(void*)> capture(void* /*stream*/, const std::function<void()>& /*calls*/) {
  throw std::logic_error("no CUDA");
}
Allocator stream_ordered_allocator() { throw std::logic_error("no CUDA"); }
#endif

}  // namespace linreg::test
