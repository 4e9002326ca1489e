#pragma once

#include <algorithm>
#include <bit>
#include <list>

#include "cuda/memory.hpp"

namespace linreg::cuda {

/// Blocks of memory that are lent out and come back, so that a warm call allocates nothing. A block comes back when the
/// last owner of the loan goes. Work that was queued on it may then still be waiting, which is safe as long as its next
/// use is queued on the same stream.
class Pool {
 public:
  /// Sizes are rounded up by an eighth at most, so that a call that is repeated at a similar size finds its blocks.
  static Index rounded_size(Index bytes) {
    constexpr Index kLeastStep = 256;
    return round_up(bytes, std::max(kLeastStep, static_cast<Index>(std::bit_floor<std::uint64_t>(bytes) / 8)));
  }

  /// An idle block for so many bytes, or null if there is none.
  std::shared_ptr<void> reuse(Index bytes) {
    const auto found = find_idle(bytes);
    return found == entries_.end() ? nullptr : found->lend();
  }

  /// Keeps a block of a rounded size, and lends it.
  std::shared_ptr<void> add(Block block) {
    Entry& entry = entries_.emplace_back(Entry{std::move(block)});
    bytes_ += entry.block.bytes;
    return entry.lend();
  }

  /// As `reuse`, of a block that leaves `other` for this pool.
  std::shared_ptr<void> take_from(Pool& other, Index bytes) {
    const auto found = other.find_idle(bytes);
    if (found == other.entries_.end()) return nullptr;
    entries_.splice(entries_.end(), other.entries_, found);
    other.bytes_ -= found->block.bytes;
    bytes_ += found->block.bytes;
    return found->lend();
  }

  [[nodiscard]] Index bytes() const { return bytes_; }

  void release_idle() noexcept {
    release_if([](const Entry& /*entry*/) { return true; });
  }

  /// Ends a call. Blocks that it did not use are freed if the pool holds over `most` bytes.
  void trim(Index most) noexcept {
    if (bytes_ > most) release_if([](const Entry& entry) { return !entry.used; });
    for (Entry& entry : entries_) entry.used = false;
  }

 private:
  struct Entry {
    Block block;
    bool used = false;  // Since the last `trim`.

    [[nodiscard]] bool is_idle() const { return block.data.use_count() == 1; }
    std::shared_ptr<void> lend() {
      used = true;
      return block.data;
    }
  };

  std::list<Entry>::iterator find_idle(Index bytes) {
    return std::ranges::find_if(entries_, [size = rounded_size(bytes)](const Entry& entry) {
      return entry.is_idle() && entry.block.bytes == size;
    });
  }

  template <class F>
  void release_if(F is_unwanted) noexcept {
    entries_.remove_if([&](const Entry& entry) {
      const bool goes = entry.is_idle() && is_unwanted(entry);
      if (goes) bytes_ -= entry.block.bytes;
      return goes;
    });
  }

  std::list<Entry> entries_;
  Index bytes_ = 0;
};

}  // namespace linreg::cuda
