// Small helpers on views, for the solvers and both backends.
#pragma once

#include <linreg/labels.hpp>

#include <cfloat>
#include <cstdlib>
#include <limits>

#include "base/rows.hpp"

namespace linreg {

/// Stands for what cannot be estimated.
inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return divide_up(a, multiple) * multiple; }

/// Whether it has fewer bits than f32, which then holds its values exactly. Only loaders know of such types: kernels
/// that read rows where they lie are compiled for f32 and f64 alone.
constexpr bool is_small_type(ElementType type) { return type > ElementType::f64; }

inline bool has_small_type(const Rows& rows) {
  return std::ranges::any_of(kViews, [&](auto view) { return is_small_type((rows.*view).type); });
}

/// Calls `f` with a value of the type, to name it.
template <class F>
constexpr decltype(auto) with_element_type(ElementType type, F&& f) {
  if (type == ElementType::f64) return f(double{});
  if (type == ElementType::f32) return f(float{});
  if (type == ElementType::f16) return f(Float16{});
  if (type == ElementType::bf16) return f(BFloat16{});
  return type == ElementType::i8 ? f(std::int8_t{}) : f(std::uint8_t{});
}

/// Calls `f` with a float if that holds the type's values, and else with a double.
template <class F>
decltype(auto) with_float_type(ElementType type, F&& f) {
  return type == ElementType::f64 ? f(double{}) : f(float{});
}

/// Whether a row's elements are closer together than a column's.
LINREG_HOST_DEVICE inline bool runs_along_rows(const MatrixView& view) {
  return view.cols > 1 && ::llabs(view.col_stride) < ::llabs(view.row_stride);
}

inline Index bytes_per_row(const MatrixView& view) { return view.cols * size_of(view.type); }

/// A view of `data` without gaps, with the shape, type and orientation of `like`.
inline OutputView compact_like(const MatrixView& like, void* data, Memory memory) {
  const bool by_row = runs_along_rows(like);
  return {data, like.type, memory, like.rows, like.cols, by_row ? like.cols : 1, by_row ? 1 : like.rows};
}

/// Element `at` of an array of a small type.
LINREG_HOST_DEVICE inline float small_element(const void* data, ElementType type, Index at) {
  if (size_of(type) == 2) {
    const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[at];
    return type == ElementType::f16 ? static_cast<float>(Float16{bits}) : static_cast<float>(BFloat16{bits});
  }
  const std::uint8_t byte = static_cast<const std::uint8_t*>(data)[at];
  return type == ElementType::i8 ? static_cast<float>(static_cast<std::int8_t>(byte)) : static_cast<float>(byte);
}

/// One element of a view in the memory of whoever asks.
LINREG_HOST_DEVICE inline double element(const MatrixView& view, Index row, Index col) {
  const Index at = row * view.row_stride + col * view.col_stride;
  if (view.type == ElementType::f64) return static_cast<const double*>(view.data)[at];
  return view.type == ElementType::f32 ? static_cast<const float*>(view.data)[at]
                                       : small_element(view.data, view.type, at);
}

/// Writes one element of an f32 or f64 view. Returns whether it is finite in the view's type.
LINREG_HOST_DEVICE inline bool store(const MatrixView& out, Index row, Index col, double value) {
  void* const data = const_cast<void*>(out.data);
  const Index at = row * out.row_stride + col * out.col_stride;
  if (out.type == ElementType::f32)
    return ::fabsf(static_cast<float*>(data)[at] = static_cast<float>(value)) <= FLT_MAX;
  return ::fabs(static_cast<double*>(data)[at] = value) <= DBL_MAX;
}

/// Labels as a column of elements of their size, for checks and copies.
inline MatrixView view_of(const Labels& labels) {
  if (labels.data32 != nullptr)
    return {labels.data32, ElementType::f32, labels.memory, labels.count, labels.count == 0 ? 0 : 1, 1, 1};
  return {labels.data, ElementType::f64, labels.memory, labels.count, labels.count == 0 ? 0 : 1, 1, 1};
}

/// Room for copies of the rows' three views, `count` rows each, one after another in `memory`.
template <class Allocate>
Rows compact_rows(const Rows& like, Index count, Memory memory, Allocate allocate) {
  const auto bytes = [&](const MatrixView& view) { return round_up(bytes_per_row(view) * count, 256); };
  void* const start = allocate(bytes(like.x) + bytes(like.y) + bytes(like.weights));
  auto* next = static_cast<char*>(start);
  Rows rows = like;
  for (MatrixView* view : {&rows.x, &rows.y, &rows.weights}) {
    view->rows = count;
    if (view->cols == 0) continue;
    *view = static_cast<MatrixView>(compact_like(*view, next, memory));
    next += bytes(*view);
  }
  return rows;
}

}  // namespace linreg
