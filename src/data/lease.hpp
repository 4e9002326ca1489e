#pragma once

#include <memory>
#include <span>

#include "backend/backend.hpp"

namespace linreg {

/// The hardware for one call, chosen by a Device and borrowed from it.
class Lease {
 public:
  /// `views` are all that the call touches, X first. `flops` is its arithmetic, which guides `Device::automatic`.
  Lease(const Device& device, std::span<const MatrixView> views, double flops);
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  [[nodiscard]] DeviceKind kind() const { return cpu_ ? DeviceKind::cpu : DeviceKind::cuda; }
  [[nodiscard]] Memory memory() const { return cpu_ ? Memory::host : Memory::device; }
  [[nodiscard]] Backend& backend() const { return cpu_ ? *cpu_ : *gpu_; }
  /// The GPU that computes or holds data. There is one whenever either is so.
  [[nodiscard]] Gpu& gpu() const { return *gpu_; }
  [[nodiscard]] bool has_gpu() const { return gpu_ != nullptr; }
  /// How many host threads the call may use.
  [[nodiscard]] int threads() const { return threads_; }
  static int threads_of(const Device& device);

 private:
  Device::State& state_;
  int threads_;
  std::unique_ptr<Backend> cpu_;
  std::unique_ptr<Gpu> gpu_;
};

}  // namespace linreg
