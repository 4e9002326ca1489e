// Elementwise unified kernels for the caller's masks and labels.
#pragma once

#include "backend/matrix_ref.hpp"

namespace linreg::unified {

/// Writes the weights of masked Rows. The caller's `weights` may be absent, and may be `out`.
struct FoldMask {
  Mask mask;
  MatrixView weights, out;

  [[nodiscard]] constexpr MatrixRef domain() const { return column_major_ref(nullptr, mask.count, 1); }

  LINREG_HOST_DEVICE void operator()(Index i, Index /*j*/) const {
    const double given = weights.cols > 0 ? element(weights, i, 0) : 1;
    const double kept = given == 0 ? 0 : given;  // The caller's own -0 is an ordinary zero.
    store(out, i, 0, keeps(i * mask.stride) ? kept : kLeftOut);
  }

  [[nodiscard]] LINREG_HOST_DEVICE bool keeps(Index at) const {
    if (mask.element_size == 1) return static_cast<const std::uint8_t*>(mask.data)[at] != 0;
    if (mask.element_size == 2) return static_cast<const std::uint16_t*>(mask.data)[at] != 0;
    if (mask.element_size == 4) return static_cast<const std::uint32_t*>(mask.data)[at] != 0;
    return static_cast<const std::uint64_t*>(mask.data)[at] != 0;
  }
};

/// In a sample of masked rows of [s X Y], clears the X and Y of those that are left out.
struct ClearLeftOut {
  MatrixRef sample;

  [[nodiscard]] constexpr MatrixRef domain() const { return sample; }
  LINREG_HOST_DEVICE void operator()(Index i, Index j) const {
    if (j > 0 && is_left_out(sample(i, 0))) sample(i, j) = 0;
  }
};

struct WidenLabels {
  Labels narrow;
  Index* out;

  [[nodiscard]] constexpr MatrixRef domain() const { return column_major_ref(nullptr, narrow.count, 1); }
  constexpr void operator()(Index i, Index /*j*/) const { out[i] = narrow.data32[i]; }
};

}  // namespace linreg::unified
