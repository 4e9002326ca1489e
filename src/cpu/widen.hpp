#pragma once

#include <linreg/matrix_view.hpp>

namespace linreg::cpu {

/// Copies a view of a small type to f32 in `room`, with no gaps and in the view's own orientation.
MatrixView widen(const MatrixView& view, float* room);

}  // namespace linreg::cpu
