#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "cuda/pool.hpp"

namespace linreg::cuda {

/// Every block has this many threads.
inline constexpr int kThreads = 256;
inline constexpr int kWarps = kThreads / 32;

/// What each of a workspace's scratch buffers holds. None keeps its contents from one of Backend's calls to the next,
/// but for the rows.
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
  info,
  bounce,
  products,
  pointers,
  count
};

/// The blocks of a launch.
struct Grid {
  // NOLINTNEXTLINE(google-explicit-constructor): most grids are only a number.
  Grid(Index count, bool together = false) : blocks(count), is_cooperative(together) {}

  Index blocks;
  bool is_cooperative;  ///< Whether they may call `sync_grid`. They must then be no more than `resident_blocks`.
};

/// One GPU's stream and memory. Everything here is queued on the stream, and only `wait` and `download` wait.
class Workspace {
 public:
  Workspace(int index, cudaStream_t stream, Index memory_limit);

  /// For queuing work, which the next `wait` then waits for.
  cudaStream_t stream() {
    is_idle_ = false;
    return stream_;
  }
  [[nodiscard]] int processors() const { return processors_; }
  /// The most shared memory that a block can have.
  [[nodiscard]] int shared_limit() const { return shared_limit_; }
  /// How many doubles a buffer whose size is a free choice should hold at most.
  [[nodiscard]] Index scratch_values() const { return scratch_values_; }

  /// Scratch room for `count` values. Growing loses the contents.
  template <class T = double>
  T* reserve(Use use, Index count) {
    return static_cast<T*>(reserve_bytes(use, count * Index{sizeof(T)}));
  }

  /// Memory for a matrix, which may be given up as soon as the last work on it is queued.
  std::shared_ptr<void> allocate(Index bytes);
  /// How many bytes the call can have, besides those of uploaded rows.
  Index usable_bytes() { return measure() - buffers_[static_cast<int>(Use::rows)].bytes(); }

  /// As in Gpu.
  Index available_bytes(Index wanted);
  void finish_and_trim() noexcept;
  void overlap_upload(std::function<void()> uploads) { overlapped_upload_ = std::move(uploads); }
  void wait();

  /// Host memory for a copy that is about to be queued. It is pinned, since CUDA may wait for the stream to copy from
  /// or to pageable memory; but a large block is not, since pinning takes longer than the copy.
  std::shared_ptr<void> staging(Index bytes);
  void queue_copy(void* to, const void* from, Index bytes, cudaMemcpyKind direction);

  template <class T>
  T* upload(Use use, std::span<const T> values) {
    const auto bytes = static_cast<Index>(values.size_bytes());
    T* const to = reserve<T>(use, std::ssize(values));
    const std::shared_ptr<void> staged = staging(bytes);
    std::ranges::copy(values, static_cast<T*>(staged.get()));
    queue_copy(to, staged.get(), bytes, cudaMemcpyHostToDevice);
    return to;
  }

  /// Integers that may be on the device already.
  const Index* on_device(Use use, const Labels& values) {
    return values.memory == Memory::device ? values.data : upload(use, std::span(values.data, values.count));
  }

  /// The scales, then the shifts.
  const double* upload(const Frame& frame) {
    std::vector<double> both = frame.scale;
    both.insert(both.end(), frame.shift.begin(), frame.shift.end());
    return upload<double>(Use::frame, both);
  }

  template <class T>
  std::vector<T> download(const T* from, Index count) {
    const std::shared_ptr<void> staged = staging(count * Index{sizeof(T)});
    queue_copy(staged.get(), from, count * Index{sizeof(T)}, cudaMemcpyDeviceToHost);
    wait();
    return {static_cast<T*>(staged.get()), static_cast<T*>(staged.get()) + count};
  }

  template <class T>
  T* zeros(Use use, Index count) {
    T* const to = reserve<T>(use, count);
    check(cudaMemsetAsync(to, 0, count * sizeof(T), stream()), "clearing memory");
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
  void launch(void (*kernel)(Parameters...), Grid grid, int shared_bytes,
              std::type_identity_t<Parameters>... arguments) {
    cudaLaunchAttribute cooperative{};
    cooperative.id = cudaLaunchAttributeCooperative;
    cooperative.val.cooperative = 1;
    cudaLaunchConfig_t config{};
    config.attrs = &cooperative;
    config.numAttrs = grid.is_cooperative ? 1 : 0;
    config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
    config.blockDim = dim3(kThreads);
    config.dynamicSmemBytes = shared_bytes;
    config.stream = stream();
    check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
  }

 private:
  void* reserve_bytes(Use use, Index bytes);
  [[nodiscard]] Index held() const;
  /// Sizes the scratch buffers by what is free now. Returns the bytes that all buffers may hold.
  Index measure();
  /// Calls `allocate`, for so many bytes more, within the limit, and frees the pool's idle blocks if it must.
  template <class F>
  auto grow(Index bytes, F allocate);
  void run_overlapped_upload();
  void note_idle() noexcept;

  cudaStream_t stream_;
  Owner<cudaStream_t, cudaStreamDestroy> second_stream_;
  std::function<void()> overlapped_upload_;
  Index memory_limit_;
  Index card_bytes_ = 0;
  Index scratch_values_ = 0;
  int processors_ = 0;
  int shared_limit_ = 0;
  std::array<DeviceBuffer, static_cast<int>(Use::count)> buffers_;
  Pool<Memory::device> matrices_;
  Pool<Memory::host> pinned_;
  std::vector<std::shared_ptr<void>> in_flight_;  // Host memory that the stream may still be using.
  Index bytes_in_flight_ = 0;
  bool is_idle_ = false;  // Whether this call has waited for the stream, and queued nothing since.
  std::unordered_map<const void*, int> resident_;
};

}  // namespace linreg::cuda
