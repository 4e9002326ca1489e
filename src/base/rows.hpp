// The rows of a problem. Columns are numbered as in Z = [1 X Y], which has m = 1 + d + k of them. The first p = 1 + d
// are the predictors. S is the diagonal matrix of the weights s.
#pragma once

#include <linreg/mask.hpp>
#include <linreg/matrix_view.hpp>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>
#include <vector>

#include "base/double_double.hpp"

namespace linreg {

/// The weight of a row that a mask leaves out. It is a zero, so the row counts for nothing, and only the code that
/// loads rows needs its sign: any other row of weight zero must still be finite.
inline constexpr double kLeftOut = -0.0;

LINREG_HOST_DEVICE inline bool is_left_out(double weight) { return weight == 0 && ::copysign(1.0, weight) < 0; }

/// Rows of a problem. `y` and `weights` have no columns where they are absent.
struct Rows {
  MatrixView x, y, weights;
  /// Whether a mask has been folded into the weights. Rows of weight kLeftOut may then hold anything.
  bool masked = false;
  /// The caller's, until LocalPasses folds it. No backend reads it.
  Mask mask{};

  /// Rows with no data.
  static Rows of_shape(Index n, Index d, Index k) {
    constexpr ElementType kType = ElementType::f64;
    return {{nullptr, kType, Memory::host, n, d, 0, 0}, {nullptr, kType, Memory::host, n, k, 0, 0}, {}};
  }

  [[nodiscard]] constexpr Index count() const { return x.rows; }
  [[nodiscard]] constexpr Index predictors() const { return 1 + x.cols; }
  [[nodiscard]] constexpr Index columns() const { return 1 + x.cols + y.cols; }
  [[nodiscard]] constexpr bool weighted() const { return weights.cols > 0; }
  [[nodiscard]] LINREG_HOST_DEVICE bool leaves_out(double weight) const { return masked && is_left_out(weight); }
  [[nodiscard]] Rows slice(Index first, Index rows) const {
    const auto part = [&](const MatrixView& view) { return view.cols > 0 ? view.slice_rows(first, rows) : view; };
    Rows some{part(x), part(y), part(weights), masked};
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
