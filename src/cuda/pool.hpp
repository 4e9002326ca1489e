#pragma once

#include <bit>
#include <list>

#include "cuda/runtime.hpp"

namespace linreg::cuda {

/// Blocks of memory that are lent out and come back, so that a warm call allocates nothing. A block comes back when the
/// last owner of the loan goes. Work that was queued on it may then still be waiting, which is safe as long as its next
/// use is queued on the same stream.
template <Memory Where>
class Pool {
 public:
  /// Sizes are rounded up by an eighth at most, so that a call that is repeated at a similar size finds its blocks.
  static Index rounded_size(Index bytes) {
    constexpr Index kLeastStep = 256;
    return round_up(bytes, std::max(kLeastStep, static_cast<Index>(std::bit_floor<std::uint64_t>(bytes) / 8)));
  }

  /// An idle block for so many bytes, or null if there is none.
  std::shared_ptr<void> reuse(Index bytes) {
    for (Block& block : blocks_) {
      if (block.is_idle() && block.buffer->bytes() == rounded_size(bytes)) return block.lend();
    }
    return nullptr;
  }

  std::shared_ptr<void> allocate(Index bytes) {
    Block block;
    block.buffer->template reserve<char>(rounded_size(bytes));
    bytes_ += rounded_size(bytes);
    return blocks_.emplace_back(std::move(block)).lend();
  }

  [[nodiscard]] Index bytes() const { return bytes_; }

  /// Frees the idle blocks. CUDA first waits for whatever is queued on them.
  void release_idle() noexcept {
    release_if([](const Block& /*block*/) { return true; });
  }

  /// Ends a call. Blocks that it did not use are freed if the pool holds over `most` bytes.
  void trim(Index most) noexcept {
    if (bytes_ > most) release_if([](const Block& block) { return !block.used; });
    for (Block& block : blocks_) block.used = false;
  }

 private:
  struct Block {
    std::shared_ptr<Buffer<Where>> buffer = std::make_shared<Buffer<Where>>();
    bool used = false;  // Since the last `trim`.

    [[nodiscard]] bool is_idle() const { return buffer.use_count() == 1; }
    std::shared_ptr<void> lend() {
      used = true;
      return {buffer, buffer->data()};
    }
  };

  template <class F>
  void release_if(F is_unwanted) noexcept {
    blocks_.remove_if([&](const Block& block) {
      const bool goes = block.is_idle() && is_unwanted(block);
      if (goes) bytes_ -= block.buffer->bytes();
      return goes;
    });
  }

  std::list<Block> blocks_;
  Index bytes_ = 0;
};

}  // namespace linreg::cuda
