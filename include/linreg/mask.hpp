#pragma once

#include <linreg/matrix_view.hpp>

namespace linreg {

/// One integer or bool for each row, which the caller owns. Zero leaves the row out, and any other value keeps it.
///
/// A row that is left out counts as one of weight zero, except that its X, y and weight may hold anything, NaN and
/// infinity included. X and y are not copied: the call keeps a weight for each row, in the mask's memory.
struct Mask {
  const void* data = nullptr;
  Index count = 0;
  Memory memory = Memory::host;
  int element_size = 1;  ///< In bytes: 1, 2, 4 or 8.
  Index stride = 1;      ///< In elements.
};

template <std::integral T>
Mask mask(const T* data, Index count, Memory memory = Memory::host) {
  return {data, count, memory, sizeof(T)};
}

/// From a contiguous container in host memory, which `std::vector<bool>` is not.
template <class Container>
Mask mask(const Container& values) {
  return mask(std::data(values), static_cast<Index>(std::size(values)));
}

}  // namespace linreg
