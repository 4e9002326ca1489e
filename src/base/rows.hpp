// The rows of a problem. Columns are numbered as in Z = [1 X Y], which has m = 1 + d + k of them. The first p = 1 + d
// are the predictors. S is the diagonal matrix of the weights s.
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
  static Rows of_shape(Index n, Index d, Index k) {
    constexpr ElementType kType = ElementType::f64;
    return {{nullptr, kType, Memory::host, n, d, 0, 0}, {nullptr, kType, Memory::host, n, k, 0, 0}, {}};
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

struct Range {
  Index first = 0;
  Index count = 0;

  auto tie() { return std::tie(first, count); }
};

}  // namespace linreg
