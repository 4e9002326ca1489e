#pragma once

#include "base/rows.hpp"

namespace linreg {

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
