#pragma once

#include <span>

#include "base/views.hpp"

namespace linreg::cpu {

/// Whether there is one target with a contiguous output, and X is f32 or f64 with contiguous columns, or has rows of
/// fewer than eight columns with no gaps between them.
bool suits_predict_one(const MatrixView& x, const OutputView& out);

/// As Backend::predict, on the calling thread.
bool predict_one(const MatrixView& x, std::span<const double> coefficients, const OutputView& out);

}  // namespace linreg::cpu
