#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <thread>
#include <unordered_map>
#include <vector>

#include "cuda/pool.hpp"
#include "cuda/tuning.hpp"

namespace linreg::cuda {

/// Every block has this many threads.
inline constexpr int kThreads = 256;
inline constexpr int kWarps = kThreads / 32;

/// What each of a workspace's scratch buffers holds. None keeps its contents from one of Backend's calls to the next,
/// but for the rows.
enum class Use {
  blas,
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
///
/// A captured graph keeps the addresses that its calls were given, and may run at any time. So memory that a captured
/// call touches passes to the graphs for good: other calls no longer use it, and it is freed only with the workspace.
class Workspace {
 public:
  Workspace(int index, cudaStream_t stream, Index memory_limit, const Allocator& allocator = {}, Tuning tuning = {});

  /// For queuing work, which the next `wait` then waits for.
  cudaStream_t stream() {
    is_idle_ = false;
    return stream_;
  }
  [[nodiscard]] const Tuning& tuning() const { return tuning_; }
  [[nodiscard]] int processors() const { return processors_; }
  /// The most shared memory that a block can have.
  [[nodiscard]] int shared_limit() const { return shared_limit_; }
  /// How many doubles a buffer whose size is a free choice should hold at most.
  [[nodiscard]] Index scratch_values() const { return scratch_values_; }

  [[nodiscard]] bool has_allocator() const { return memory_.has_allocator(); }
  [[nodiscard]] bool is_queued() const { return pace_ == Pace::queued; }
  /// Comes before what only a first call does, which would break a capture. Throws Error if one is under way.
  void refuse_cold_capture() const;

  /// Scratch room for `count` values. Growing loses the contents.
  template <class T = double>
  T* reserve(Use use, Index count) {
    return static_cast<T*>(reserve_bytes(use, count * Index{sizeof(T)}));
  }

  /// Memory for a matrix, which may be given up as soon as the last work on it is queued.
  std::shared_ptr<void> allocate(Index bytes);
  /// How many bytes the call can have, besides those of uploaded rows.
  Index usable_bytes() { return measure() - own_[Use::rows].bytes; }

  /// As in Gpu.
  Index available_bytes(Index wanted);
  std::shared_ptr<void> allocate_for_caller(Index bytes);
  void begin_call(Pace pace);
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
      blocks = std::max(1, static_cast<int>(std::max(1, each) * processors_ * tuning_.waves));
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
  struct Holdings {
    std::array<Block, static_cast<int>(Use::count)> buffers;
    Pool matrices;

    Block& operator[](Use use) { return buffers[static_cast<int>(use)]; }
    [[nodiscard]] Index bytes() const;
  };

  void* reserve_bytes(Use use, Index bytes);
  void* reserve_for_graph(Use use, Index bytes);
  [[nodiscard]] Index held() const;
  void refuse_captured_wait() const;
  void order_after_other_threads();
  [[nodiscard]] Index scratch_values_within(Index bytes) const;
  /// Sizes the scratch buffers by what is free now. Returns the bytes that all buffers may hold.
  Index measure();
  void resize_scratch();
  /// A new block, within the limit. It frees the pool's idle blocks if it must.
  Block grow(Index bytes);
  void run_overlapped_upload();
  void note_idle() noexcept;

  Tuning tuning_;
  cudaStream_t stream_;
  Owner<cudaStream_t, cudaStreamDestroy> second_stream_;
  std::function<void()> overlapped_upload_;
  DeviceMemory memory_;
  Index memory_limit_;
  Index card_bytes_ = 0;
  Index scratch_values_;
  bool is_measured_ = false;  // Whether the scratch was sized since the last allocation that failed.
  bool is_cramped_ = false;   // Whether it would have been larger on an empty card.
  int processors_ = 0;
  int shared_limit_ = 0;
  Holdings own_, graphs_;
  std::vector<Block> outgrown_;  // Buffers that only earlier graphs use.
  Pool pinned_;
  std::vector<std::shared_ptr<void>> in_flight_;  // Host memory that the stream may still be using.
  Index bytes_in_flight_ = 0;
  bool is_idle_ = false;  // Whether this call has waited for the stream, and queued nothing since.
  Pace pace_ = Pace::waiting;
  bool is_captured_ = false;
  std::thread::id queued_by_;  // The thread whose queued call may still be running, if there is one.
  std::unordered_map<const void*, int> resident_;
};

}  // namespace linreg::cuda
