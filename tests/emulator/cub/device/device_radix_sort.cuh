// CUB's radix sort, answered by the standard library's stable sort.
// NOLINTBEGIN(readability-identifier-naming): the names are CUB's.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "cuda_runtime.h"

namespace cub {

struct DeviceRadixSort {
  /// It looks only at the chosen bits, of a key whose sign bit is flipped.
  template <class Key, class Value, class Count>
  static cudaError_t SortPairs(void* scratch, std::size_t& bytes, const Key* keys, Key* sorted_keys,
                               const Value* values, Value* sorted_values, Count count, int begin_bit, int end_bit,
                               cudaStream_t stream) {
    static_assert(std::is_signed_v<Key> && sizeof(Key) == 8);
    const std::size_t needed = count * (sizeof(Key) + sizeof(Value));
    return emulator::call_algorithm(scratch, bytes, needed, {keys, sorted_keys, values, sorted_values}, stream, [=] {
      const auto digits = [&](Count i) {
        return (static_cast<unsigned long long>(keys[i]) ^ 1ULL << 63) << (64 - end_bit) >> (64 - end_bit) >> begin_bit;
      };
      std::vector<Count> order(count);
      std::iota(order.begin(), order.end(), Count{0});
      std::ranges::stable_sort(order, {}, digits);
      std::ranges::transform(order, sorted_keys, [&](Count i) { return keys[i]; });
      std::ranges::transform(order, sorted_values, [&](Count i) { return values[i]; });
    });
  }
};

}  // namespace cub
// NOLINTEND(readability-identifier-naming)
