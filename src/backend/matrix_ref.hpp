#pragma once

#include "base/views.hpp"

namespace linreg {

/// The elements of an f64 matrix, without an owner. This is what kernels take. Only code that runs where the elements
/// lie may read them.
struct MatrixRef {
  double* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index row_stride = 1;
  Index col_stride = 0;

  [[nodiscard]] constexpr double& operator()(Index i, Index j) const { return data[i * row_stride + j * col_stride]; }
  /// An element of the first column.
  [[nodiscard]] constexpr double& operator[](Index i) const { return data[i * row_stride]; }

  [[nodiscard]] constexpr Index size() const { return rows * cols; }
  [[nodiscard]] constexpr bool empty() const { return size() == 0; }
  /// Whether it is column-major with no gaps.
  [[nodiscard]] constexpr bool is_packed() const {
    return (row_stride == 1 || rows <= 1) && (col_stride == rows || cols <= 1);
  }

  [[nodiscard]] constexpr MatrixRef block(Index top, Index left, Index height, Index width) const {
    return {height * width == 0 ? nullptr : &(*this)(top, left), height, width, row_stride, col_stride};
  }
  [[nodiscard]] constexpr MatrixRef columns(Index left, Index width) const { return block(0, left, rows, width); }
  [[nodiscard]] constexpr MatrixRef col(Index j) const { return columns(j, 1); }
  [[nodiscard]] constexpr MatrixRef transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  /// Of a square matrix, as a column.
  [[nodiscard]] constexpr MatrixRef diagonal() const { return {data, rows, 1, row_stride + col_stride, 0}; }

  [[nodiscard]] OutputView view(Memory memory) const {
    return {data, ElementType::f64, memory, rows, cols, row_stride, col_stride};
  }
};

constexpr MatrixRef column_major_ref(double* data, Index rows, Index cols) { return {data, rows, cols, 1, rows}; }

}  // namespace linreg
