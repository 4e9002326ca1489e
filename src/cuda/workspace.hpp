#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "cuda/runtime.hpp"

namespace linreg::cuda {

/// Every block has this many threads.
inline constexpr int kThreads = 256;
inline constexpr int kWarps = kThreads / 32;

/// What each of a workspace's buffers holds.
enum class Use { rows, staged, partials, totals, frame, coefficients, terms, starts, flags, bounce, count };

/// One GPU's stream and scratch memory. Everything here is queued on the stream, and only downloads wait.
class Workspace {
 public:
  Workspace(int index, cudaStream_t stream) : stream_(stream) {
    check(cudaDeviceGetAttribute(&processors_, cudaDevAttrMultiProcessorCount, index), "querying the GPU");
    check(cudaDeviceGetAttribute(&shared_limit_, cudaDevAttrMaxSharedMemoryPerBlockOptin, index), "querying the GPU");
  }

  [[nodiscard]] cudaStream_t stream() const { return stream_; }
  /// The most shared memory that a block can have.
  [[nodiscard]] int shared_limit() const { return shared_limit_; }
  DeviceBuffer& operator[](Use use) { return buffers_[static_cast<int>(use)]; }
  std::span<DeviceBuffer> buffers() { return buffers_; }

  void wait() const { check(cudaStreamSynchronize(stream_), "running the queued work"); }

  /// `values` lie in pageable memory, which CUDA has read by the time the call returns.
  template <class T>
  T* upload(Use use, std::span<const T> values) {
    T* const to = (*this)[use].template reserve<T>(std::ssize(values));
    check(cudaMemcpyAsync(to, values.data(), values.size_bytes(), cudaMemcpyHostToDevice, stream_), "uploading");
    return to;
  }

  /// The scales, then the shifts.
  const double* upload(const Frame& frame) {
    std::vector<double> both = frame.scale;
    both.insert(both.end(), frame.shift.begin(), frame.shift.end());
    return upload<double>(Use::frame, both);
  }

  template <class T>
  void download(const T* from, std::span<T> to) const {
    check(cudaMemcpyAsync(to.data(), from, to.size_bytes(), cudaMemcpyDeviceToHost, stream_), "downloading");
    wait();
  }

  template <class T>
  std::vector<T> download(const T* from, Index count) const {
    std::vector<T> values(count);
    download(from, std::span(values));
    return values;
  }

  template <class T>
  T* zeros(Use use, Index count) {
    T* const to = (*this)[use].template reserve<T>(count);
    check(cudaMemsetAsync(to, 0, count * sizeof(T), stream_), "clearing memory");
    return to;
  }

  /// How many blocks of a kernel run at once, but no more than `wanted`. A kernel has one `shared_bytes` for good.
  template <class... Parameters>
  Index resident_blocks(void (*kernel)(Parameters...), Index wanted, int shared_bytes = 0) {
    int& blocks = resident_[reinterpret_cast<const void*>(kernel)];
    if (blocks == 0) {
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes), "loading a kernel");
      int each = 0;
      check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, kThreads, shared_bytes), "loading a kernel");
      blocks = std::max(1, each) * processors_;
    }
    return std::min<Index>(blocks, wanted);
  }

  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), Index blocks, int shared_bytes,
              std::type_identity_t<Parameters>... arguments) const {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(kThreads);
    config.dynamicSmemBytes = shared_bytes;
    config.stream = stream_;
    check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
  }

 private:
  cudaStream_t stream_;
  int processors_ = 0;
  int shared_limit_ = 0;
  std::array<DeviceBuffer, static_cast<int>(Use::count)> buffers_;
  std::unordered_map<const void*, int> resident_;
};

}  // namespace linreg::cuda
