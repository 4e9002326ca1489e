// Faults on small pages take longer than filling a large array does.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <vector>

namespace linreg {

/// For memory that has not been written yet. It is only a hint, and does nothing to less than a huge page.
inline void advise_huge_pages(void* start, std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

/// An empty vector with room for so many values.
inline std::vector<double> room_for(std::size_t count) {
  std::vector<double> values;
  values.reserve(count);
  advise_huge_pages(values.data(), count * sizeof(double));
  return values;
}

}  // namespace linreg
