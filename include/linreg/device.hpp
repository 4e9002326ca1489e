#pragma once

#include <linreg/export.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace linreg {

/// The caller's source of device memory, such as a pool of RMM, Umpire or PyTorch. Both functions are ordered on the
/// stream that they are given, as `cudaMallocAsync` and `cudaFreeAsync` are: a block may be returned while work on it
/// is still queued there. They are called with the Device's GPU current, from any thread that uses the Device.
struct Allocator {
  /// Returns a block that is aligned to 16 bytes or more. If it has none, it returns null or throws.
  std::function<void*(std::size_t bytes, void* stream)> allocate;
  /// Must not throw.
  std::function<void(void* block, std::size_t bytes, void* stream)> deallocate;
};

/// Where a call runs. A Device owns the GPU handles and workspaces that its calls need, and frees them when its last
/// copy goes, so keep one for repeated calls. Threads may share a Device: each call borrows its own workspace.
class LINREG_API Device {
 public:
  /// As `automatic()`, with workspaces that all default Devices share and that last as long as the process.
  Device() = default;

  /// The GPU that holds X. For X on the host, the CPU, unless the job is large and wide enough to repay the trip to the
  /// calling thread's current GPU. If that GPU is full or fails, the CPU takes the job after all.
  [[nodiscard]] static Device automatic();

  /// `threads` OpenMP threads at most; 0 means OpenMP's own default.
  [[nodiscard]] static Device cpu(int threads = 0);

  /// GPU `index`. All work is queued on `stream`, a `cudaStream_t` that is borrowed and must outlive the Device's
  /// calls. All but the queued calls wait for the stream before they return. Throws Error, with the reason, if the GPU
  /// is unusable.
  ///
  /// Each call holds at most `memory_limit` bytes of the GPU's memory (0: what is free), besides what CUDA and its
  /// libraries keep for themselves. Host data that does not fit streams through in blocks.
  [[nodiscard]] static Device cuda(int index = 0, void* stream = nullptr, std::size_t memory_limit = 0);

  /// The same, with all of its device memory from `allocator`. That and the stream must outlive the Device, and any
  /// result in device memory. Buffers whose size is a free choice are sized for `memory_limit`, or without one for an
  /// eighth of the card, since what is free there says nothing of what a pool holds.
  [[nodiscard]] static Device cuda(int index, void* stream, std::size_t memory_limit, Allocator allocator);

  /// Always a GPU, on its default stream: for each call, the one that holds its data, or else the calling thread's
  /// current one. Throws Error, with the reason, if there is none.
  [[nodiscard]] static Device current_cuda();

  /// For people: "NVIDIA H100 80GB HBM3", or "2 threads, AVX2".
  [[nodiscard]] std::string description() const;

 private:
  friend class Lease;
  struct State;
  explicit Device(std::shared_ptr<State> state) : state_(std::move(state)) {}
  [[nodiscard]] State& state() const;

  std::shared_ptr<State> state_;
};

enum class DeviceKind { cpu, cuda };

/// "cpu" or "cuda".
constexpr const char* name_of(DeviceKind kind) { return kind == DeviceKind::cpu ? "cpu" : "cuda"; }

/// The library's version, as "major.minor.patch".
[[nodiscard]] LINREG_API const char* version();

}  // namespace linreg
