#pragma once

#include <linreg/matrix_view.hpp>

namespace linreg {

/// One integer for each row, in any order and with any values, which the caller owns. Rows with equal labels belong
/// together. Sorted labels are the fastest.
struct Labels {
  const Index* data = nullptr;
  Index count = 0;
  Memory memory = Memory::host;
};

/// From a contiguous container in host memory.
template <class Container>
Labels labels(const Container& values) {
  return {std::data(values), static_cast<Index>(std::size(values))};
}

}  // namespace linreg
