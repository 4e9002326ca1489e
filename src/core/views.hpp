// Small helpers on views, for the core and both backends.
#pragma once

#include <linreg/matrix_view.hpp>

#include <cstdlib>

#include "core/pair.hpp"

namespace linreg {

constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return divide_up(a, multiple) * multiple; }

/// Calls `f` with a float or a double, to name the type.
template <class F>
decltype(auto) with_element_type(ElementType type, F&& f) {
  return type == ElementType::f32 ? f(float{}) : f(double{});
}

/// Whether a row's elements are closer together than a column's.
inline bool runs_along_rows(const MatrixView& view) {
  return view.cols > 1 && std::abs(view.col_stride) < std::abs(view.row_stride);
}

inline Index bytes_per_row(const MatrixView& view) { return view.cols * size_of(view.type); }

/// A view of `data` without gaps, with the shape, type and orientation of `like`.
inline OutputView compact_like(const MatrixView& like, void* data, Memory memory) {
  const bool by_row = runs_along_rows(like);
  return {data, like.type, memory, like.rows, like.cols, by_row ? like.cols : 1, by_row ? 1 : like.rows};
}

/// One element of a view in the memory of whoever asks.
LINREG_HOST_DEVICE inline double element(const MatrixView& view, Index row, Index col) {
  const Index at = row * view.row_stride + col * view.col_stride;
  return view.type == ElementType::f32 ? static_cast<const float*>(view.data)[at]
                                       : static_cast<const double*>(view.data)[at];
}

}  // namespace linreg
