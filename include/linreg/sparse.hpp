/// Views of sparse matrices. Such a view stands for X wherever docs/api.md says so, and borrows its three arrays.
///
/// As in SciPy, a line's indices may be in any order, the values of a repeated index add up, and a stored zero is a
/// zero. Each call checks the offsets and indices before it reads by them, and throws Error for the first bad one.
#pragma once

#include <linreg/matrix_view.hpp>

namespace linreg {

template <class T>
concept SparseIndex = std::signed_integral<T> && sizeof(T) >= sizeof(std::int32_t);

/// Compressed sparse rows, with `rows` + 1 offsets, and `count` values and column indices. Offsets and indices count
/// from `base`, which is 0 or 1.
template <Element T, SparseIndex Offset, SparseIndex Place>
MatrixView csr(const T* values, const Offset* offsets, const Place* indices, Index rows, Index cols, Index count,
               Memory memory = Memory::host, std::uint8_t base = 0) {
  const SparseArrays arrays{values, offsets, indices, count, Format::csr, sizeof(Offset), sizeof(Place), base};
  return {nullptr, element_type<T>, memory, rows, cols, 0, 0, arrays};
}

/// Compressed sparse columns, with `cols` + 1 offsets, and `count` values and row indices.
template <Element T, SparseIndex Offset, SparseIndex Place>
MatrixView csc(const T* values, const Offset* offsets, const Place* indices, Index rows, Index cols, Index count,
               Memory memory = Memory::host, std::uint8_t base = 0) {
  MatrixView view = csr(values, offsets, indices, rows, cols, count, memory, base);
  view.sparse.format = Format::csc;
  return view;
}

}  // namespace linreg
