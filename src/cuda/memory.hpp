// Where blocks of memory come from.
#pragma once

#include "cuda/runtime.hpp"

namespace linreg::cuda {

/// It is freed with the last owner of `data`. Work on it may then still be queued on the Device's stream.
struct Block {
  std::shared_ptr<void> data;
  Index bytes = 0;
};

Block allocate_pinned(Index bytes);

/// A GPU's memory, from the caller's allocator if there is one, and else from cudaMalloc. Blocks may outlive this.
class DeviceMemory {
 public:
  DeviceMemory(int index, cudaStream_t stream, const Allocator& allocator);

  [[nodiscard]] bool has_allocator() const { return allocator_ != nullptr; }
  [[nodiscard]] cudaStream_t stream() const { return stream_; }
  /// The GPU must be current. Only work on the Device's stream may use the block at once.
  [[nodiscard]] Block allocate(Index bytes) const;

 private:
  [[nodiscard]] Block allocate_from_caller(Index bytes) const;

  int index_;
  cudaStream_t stream_;
  std::shared_ptr<const Allocator> allocator_;
};

}  // namespace linreg::cuda
