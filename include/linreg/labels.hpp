#pragma once

#include <linreg/matrix_view.hpp>

namespace linreg {

/// One integer for each row, in any order and with any values, which the caller owns. Rows with equal labels belong
/// together. Sorted labels are the fastest.
struct Labels {
  const Index* data = nullptr;
  Index count = 0;
  Memory memory = Memory::host;
  const std::int32_t* data32 = nullptr;  ///< In place of `data`. The call keeps a copy in 64 bits, in the same memory.
};

inline Labels labels(const Index* data, Index count, Memory memory = Memory::host) { return {data, count, memory}; }
inline Labels labels(const std::int32_t* data, Index count, Memory memory = Memory::host) {
  return {nullptr, count, memory, data};
}

/// From a contiguous container in host memory.
template <class Container>
Labels labels(const Container& values) {
  return labels(std::data(values), static_cast<Index>(std::size(values)));
}

}  // namespace linreg
