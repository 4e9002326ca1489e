// Sorting with no branch on the values, so that vectors can sort a list in each lane.
#pragma once

#include <algorithm>
#include <bit>

namespace linreg::cpu {

/// Sorts so many values, if `order(low, high)` leaves the smaller of two at place `low`. This is Batcher's merge
/// exchange (Knuth, The Art of Computer Programming, section 5.2.2).
template <class Order>
[[gnu::always_inline]] inline void for_each_exchange(int count, Order order) {
  const int top = static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)) / 2);
  for (int p = top; p > 0; p /= 2) {
    for (int q = 2 * top, first = 0, gap = p; q > p; q /= 2, first = p, gap = q - p) {
      for (int start = first; start + gap < count; start += 2 * p) {
        for (int i = start; i < std::min(start + p, count - gap); ++i) order(i, i + gap);
      }
    }
  }
}

}  // namespace linreg::cpu
