// Rows, and how a pass sees them. Columns are numbered as in Z = [1 X Y], which has m = 1 + d + k of them. The first
// p = 1 + d are the predictors.
#pragma once

#include <linreg/matrix_view.hpp>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>
#include <vector>

#include "base/double_double.hpp"

namespace linreg {

/// Rows of a problem. `y` and `weights` have no columns where they are absent.
struct Rows {
  MatrixView x, y, weights;

  /// Rows with no data.
  static Rows of_shape(Index n, Index d, Index k, ElementType type = ElementType::f64) {
    return {{nullptr, type, Memory::host, n, d, 0, 0}, {nullptr, type, Memory::host, n, k, 0, 0}, {}};
  }

  [[nodiscard]] constexpr Index count() const { return x.rows; }
  [[nodiscard]] constexpr Index predictors() const { return 1 + x.cols; }
  [[nodiscard]] constexpr Index columns() const { return 1 + x.cols + y.cols; }
  [[nodiscard]] constexpr bool weighted() const { return weights.cols > 0; }
  [[nodiscard]] Rows slice(Index first, Index rows) const {
    const auto part = [&](const MatrixView& view) { return view.cols > 0 ? view.slice_rows(first, rows) : view; };
    Rows some{part(x), part(y), part(weights)};
    some.x.rows = rows;
    return some;
  }
};

inline constexpr std::array kViews{&Rows::x, &Rows::y, &Rows::weights};

/// How a pass sees the data: column j as z * scale[j] - shift[j], and a weight as s * weight_scale.
/// Scales are powers of two, so they round nothing. Column 0 always has scale 1 and shift 0.
struct Frame {
  explicit Frame(Index columns = 0) : scale(columns, 1.0), shift(columns, 0.0) {}

  std::vector<double> scale, shift;
  double weight_scale = 1.0;
  /// The data is known to be finite, so rows of weight zero are skipped: they might overflow in this frame.
  /// Until then they are multiplied by zero, which lets a NaN in them show.
  bool checked = false;

  auto tie() { return std::tie(scale, shift, weight_scale, checked); }
};

}  // namespace linreg
