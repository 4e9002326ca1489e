#pragma once

#include <bit>
#include <linreg/matrix_view.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace linreg::cli {

/// Texts and their codes, in a hash table with linear probing. With the levels of a large category, std::unordered_map
/// takes most of the command's time to allocate and to follow its nodes.
class Dictionary {
 public:
  struct Entry {
    std::string text;
    Index code;
  };

  [[nodiscard]] Index size() const { return std::ssize(entries_); }
  /// In the order in which they were added.
  [[nodiscard]] const Entry& operator[](Index place) const { return entries_[place]; }

  /// The text's code, or -1.
  [[nodiscard]] Index find(std::string_view text) const {
    if (entries_.empty()) return -1;
    const Index place = slots_[slot_of(text, hash_of(text))].place;
    return place < 0 ? -1 : entries_[place].code;
  }

  /// Returns the text's code, which is `code` unless it has one already.
  Index add(std::string_view text, Index code) {
    reserve(entries_.size() + 1);
    const std::size_t hash = hash_of(text);
    Slot& slot = slots_[slot_of(text, hash)];
    if (slot.place < 0) {
      entries_.push_back({std::string(text), code});
      slot = {hash, size() - 1};
    }
    return entries_[slot.place].code;
  }

  /// At most half of the slots are in use, which keeps searches short.
  void reserve(std::size_t count) {
    if (2 * count <= slots_.size()) return;
    std::vector<Slot> old(std::bit_ceil(2 * count));
    old.swap(slots_);
    entries_.reserve(slots_.size() / 2);
    for (const Slot& slot : old) {
      if (slot.place >= 0) slots_[slot_of(entries_[slot.place].text, slot.hash)] = slot;
    }
  }

 private:
  struct Slot {
    std::size_t hash = 0;
    Index place = -1;
  };

  static std::size_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

  /// The one that has the text, or else the empty one where it belongs.
  [[nodiscard]] std::size_t slot_of(std::string_view text, std::size_t hash) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = hash & mask;
    while (slots_[at].place >= 0 && (slots_[at].hash != hash || entries_[slots_[at].place].text != text))
      at = (at + 1) & mask;
    return at;
  }

  std::vector<Entry> entries_;
  std::vector<Slot> slots_;
};

}  // namespace linreg::cli
