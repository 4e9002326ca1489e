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
enum class Use {
  rows,
  staged,
  partials,
  totals,
  frame,
  coefficients,
  terms,
  starts,
  flags,
  bounce,
  gathered,
  products,
  pointers,
  answer,
  count
};

/// One GPU's stream and scratch memory. Everything here is queued on the stream, and only downloads wait.
class Workspace {
 public:
  Workspace(int index, cudaStream_t stream, Index memory_limit);

  [[nodiscard]] cudaStream_t stream() const { return stream_; }
  /// The most shared memory that a block can have.
  [[nodiscard]] int shared_limit() const { return shared_limit_; }
  /// How many doubles a buffer whose size is a free choice should hold at most.
  [[nodiscard]] Index scratch_values() const { return scratch_values_; }

  /// Room for `count` values. Growing loses the contents.
  template <class T = double>
  T* reserve(Use use, Index count) {
    return static_cast<T*>(reserve_bytes(use, count * Index{sizeof(T)}));
  }

  /// As in Gpu.
  Index available_bytes(Index wanted);
  void finish_and_trim() noexcept;
  void overlap_upload(std::function<void()> uploads) { overlapped_upload_ = std::move(uploads); }
  void wait();

  /// `values` lie in pageable memory, which CUDA has read by the time the call returns.
  template <class T>
  T* upload(Use use, std::span<const T> values) {
    T* const to = reserve<T>(use, std::ssize(values));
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
  void download(const T* from, std::span<T> to) {
    run_overlapped_upload();  // A copy to pageable memory blocks.
    check(cudaMemcpyAsync(to.data(), from, to.size_bytes(), cudaMemcpyDeviceToHost, stream_), "downloading");
    wait();
  }

  template <class T>
  std::vector<T> download(const T* from, Index count) {
    std::vector<T> values(count);
    download(from, std::span(values));
    return values;
  }

  template <class T>
  T* zeros(Use use, Index count) {
    T* const to = reserve<T>(use, count);
    check(cudaMemsetAsync(to, 0, count * sizeof(T), stream_), "clearing memory");
    return to;
  }

  /// How many blocks of a kernel run at once, but no more than `wanted`, nor than can each have a result of
  /// `result_size` values. A kernel has one `shared_bytes` for good.
  template <class... Parameters>
  Index resident_blocks(void (*kernel)(Parameters...), Index wanted, int shared_bytes = 0, Index result_size = 1) {
    int& blocks = resident_[reinterpret_cast<const void*>(kernel)];
    if (blocks == 0) {
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
            "loading a kernel");
      int each = 0;
      check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, kThreads, shared_bytes), "loading a kernel");
      blocks = std::max(1, each) * processors_;
    }
    return std::min<Index>({blocks, wanted, std::max(Index{1}, scratch_values_ / result_size)});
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
  void* reserve_bytes(Use use, Index bytes);
  [[nodiscard]] Index held() const;
  /// Sizes the scratch buffers by what is free now. Returns the bytes that all buffers may hold.
  Index measure();
  void run_overlapped_upload();

  cudaStream_t stream_;
  Owner<cudaStream_t, cudaStreamDestroy> second_stream_;
  std::function<void()> overlapped_upload_;
  Index memory_limit_;
  Index scratch_values_ = 0;
  int processors_ = 0;
  int shared_limit_ = 0;
  std::array<DeviceBuffer, static_cast<int>(Use::count)> buffers_;
  std::unordered_map<const void*, int> resident_;
};

}  // namespace linreg::cuda
