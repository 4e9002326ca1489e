#pragma once

#include <memory>
#include <span>

#include "backend/gpu.hpp"

namespace linreg {

/// The host's backend, on at most so many threads.
std::unique_ptr<Backend> make_host_backend(int threads);

/// The hardware for one call, chosen by a Device and borrowed from it.
class Lease {
 public:
  /// `views` are all that the call touches, X first. `flops` is its arithmetic, which guides `Device::automatic`.
  Lease(const Device& device, std::span<const MatrixView> views, double flops, Pace pace = Pace::waiting);
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  /// The backend that computes.
  [[nodiscard]] Backend& backend() const { return on_gpu_ ? *gpu_ : *host_; }
  [[nodiscard]] DeviceKind kind() const { return on_gpu_ ? DeviceKind::cuda : DeviceKind::cpu; }
  [[nodiscard]] Memory memory() const { return backend().memory(); }

  /// Every call has the host's backend.
  [[nodiscard]] Backend& host() const { return *host_; }
  /// The GPU that computes or holds data. There is one whenever either is so.
  [[nodiscard]] Gpu& gpu() const { return *gpu_; }
  [[nodiscard]] bool has_gpu() const { return gpu_ != nullptr; }
  /// Whether a GPU computes only because `tries_gpu` says so.
  [[nodiscard]] bool has_tried_gpu() const { return has_tried_gpu_; }
  [[nodiscard]] Backend& owner_of(Memory memory) const { return memory == Memory::host ? *host_ : *gpu_; }

  /// How many host threads the call may use.
  [[nodiscard]] int threads() const { return threads_; }
  static int threads_of(const Device& device);
  /// Whether the Device is automatic, and X on the host repays the trip to a GPU.
  static bool tries_gpu(const Device& device, const MatrixView& x, double flops);

 private:
  Device::State& state_;
  int threads_;
  bool on_gpu_ = false;
  bool has_tried_gpu_ = false;
  std::unique_ptr<Backend> host_;
  std::unique_ptr<Gpu> gpu_;
};

}  // namespace linreg
