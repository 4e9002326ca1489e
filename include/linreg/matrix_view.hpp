#pragma once

#include <linreg/element.hpp>
#include <linreg/error.hpp>

#include <concepts>
#include <cstdint>
#include <iterator>
#include <type_traits>

namespace linreg {

using Index = std::int64_t;

enum class Memory { host, device };

/// How a matrix is stored: in full, or as compressed sparse rows or columns.
enum class Format : std::uint8_t { dense, csr, csc };

/// The arrays of a sparse matrix, which `csr` and `csc` in sparse.hpp fill in. Line l, a row or a column, has the
/// entries from `offsets[l]` up to `offsets[l + 1]`, and an entry's index gives its place along the line.
struct SparseArrays {
  const void* values = nullptr;
  const void* offsets = nullptr;
  const void* indices = nullptr;
  Index count = 0;  ///< The length of `values` and of `indices`.
  Format format = Format::dense;
  std::uint8_t offset_size = 0, index_size = 0;  ///< In bytes: 4 or 8.
  std::uint8_t base = 0;                         ///< What offsets and indices count from: 0 or 1.
};

/// A matrix that the caller owns. Element (i, j) lies `i * row_stride + j * col_stride` elements after `data`.
///
/// A view runs at full speed when either stride is 1, at any address aligned to its element. Other strides, zero
/// and negative ones included, give the same answer more slowly.
struct MatrixView {
  const void* data = nullptr;
  ElementType type = ElementType::f64;
  Memory memory = Memory::host;
  Index rows = 0;
  Index cols = 0;
  Index row_stride = 0;
  Index col_stride = 0;
  /// Only X may be sparse. It then has no `data` or strides, and can be sliced only into whole lines.
  SparseArrays sparse{};

  [[nodiscard]] constexpr bool is_sparse() const { return sparse.format != Format::dense; }

  /// `count` rows from `first` on. Throws Error if they are not all inside.
  [[nodiscard]] MatrixView slice_rows(Index first, Index count) const {
    if (is_sparse()) return slice_lines(Format::csr, &MatrixView::rows, first, count);
    return {address(first, count, rows, row_stride), type, memory, count, cols, row_stride, col_stride};
  }
  /// `count` columns from `first` on. Throws Error if they are not all inside.
  [[nodiscard]] MatrixView slice_cols(Index first, Index count) const {
    if (is_sparse()) return slice_lines(Format::csc, &MatrixView::cols, first, count);
    return {address(first, count, cols, col_stride), type, memory, rows, count, row_stride, col_stride};
  }

 private:
  [[nodiscard]] MatrixView slice_lines(Format lines, Index MatrixView::*extent, Index first, Index count) const {
    (void)address(first, count, this->*extent, 0);
    if (sparse.format != lines && count < this->*extent)
      throw Error(ErrorCode::invalid_argument, "a CSR view can be sliced only by rows, and a CSC view by columns");
    MatrixView part = *this;
    part.*extent = count;
    if (sparse.format == lines && sparse.offsets != nullptr)
      part.sparse.offsets = static_cast<const char*>(sparse.offsets) + first * sparse.offset_size;
    return part;
  }

  [[nodiscard]] const void* address(Index first, Index count, Index extent, Index stride) const {
    if (first < 0 || count < 0 || first > extent || count > extent - first) {
      throw Error(ErrorCode::invalid_argument, "a slice of " + std::to_string(count) + " from " +
                                                   std::to_string(first) + " lies outside an extent of " +
                                                   std::to_string(extent));
    }
    return data == nullptr ? nullptr : static_cast<const char*>(data) + first * stride * size_of(type);
  }
};

/// A view that may be written through. The functions below return one for a pointer that is not const.
struct OutputView : MatrixView {
  OutputView(void* first, ElementType element, Memory where, Index n, Index m, Index row_step, Index col_step)
      : MatrixView{first, element, where, n, m, row_step, col_step} {}

  [[nodiscard]] void* writable() const { return const_cast<void*>(data); }
  [[nodiscard]] OutputView slice_rows(Index first, Index count) const {
    return OutputView(MatrixView::slice_rows(first, count));
  }
  [[nodiscard]] OutputView slice_cols(Index first, Index count) const {
    return OutputView(MatrixView::slice_cols(first, count));
  }

 private:
  explicit OutputView(const MatrixView& view) : MatrixView(view) {}
};

template <Element T>
using ViewOf = std::conditional_t<std::is_const_v<T>, MatrixView, OutputView>;

template <Element T>
ViewOf<T> strided(T* data, Index rows, Index cols, Index row_stride, Index col_stride, Memory memory = Memory::host) {
  return {data, element_type<T>, memory, rows, cols, row_stride, col_stride};
}

/// C order: the elements of a row are neighbours.
template <Element T>
ViewOf<T> row_major(T* data, Index rows, Index cols, Memory memory = Memory::host) {
  return strided(data, rows, cols, cols, 1, memory);
}

/// Fortran order: the elements of a column are neighbours.
template <Element T>
ViewOf<T> col_major(T* data, Index rows, Index cols, Memory memory = Memory::host) {
  return strided(data, rows, cols, 1, rows, memory);
}

/// One column.
template <Element T>
ViewOf<T> column(T* data, Index rows, Memory memory = Memory::host) {
  return col_major(data, rows, 1, memory);
}

/// A pointer to device memory that has a type of its own, as `thrust::device_ptr` does.
template <class Pointer>
concept DevicePointer = requires(Pointer pointer) {
  { *pointer.get() } -> std::convertible_to<double>;
  typename Pointer::iterator_category;
};

template <DevicePointer Pointer>
auto row_major(Pointer data, Index rows, Index cols) {
  return row_major(data.get(), rows, cols, Memory::device);
}

template <DevicePointer Pointer>
auto col_major(Pointer data, Index rows, Index cols) {
  return col_major(data.get(), rows, cols, Memory::device);
}

template <DevicePointer Pointer>
auto column(Pointer data, Index rows) {
  return col_major(data, rows, 1);
}

/// One column, from a contiguous container: a `std::vector`, say, or a `thrust::device_vector`.
template <class Container>
auto column(Container& values) -> decltype(column(std::data(values), 0)) {
  return column(std::data(values), static_cast<Index>(std::size(values)));
}

}  // namespace linreg
