#pragma once

#include "backend/matrix_ref.hpp"

namespace linreg::cpu {

/// Whether B has so few columns that packing A into panels would take longer than all the arithmetic.
bool suits_dots(const MatrixRef& a, const MatrixRef& b, const MatrixRef& c);
/// C <- C + sign A B for such matrices.
void add_dots(double sign, const MatrixRef& a, const MatrixRef& b, const MatrixRef& c, int threads);

}  // namespace linreg::cpu
