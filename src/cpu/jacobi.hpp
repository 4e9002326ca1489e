#pragma once

#include <linreg/matrix_view.hpp>

namespace linreg::cpu {

/// One-sided Jacobi SVD (Demmel and Veselić, 1992): rotates the columns of A until all their cosines are under 1e-13,
/// whatever their scales, and applies the same rotations to V, `rotations`. Both are column-major, and the columns end
/// in no order. Those shorter than 1e-146 count as zero. The less there is left to rotate, the less it costs. If V
/// starts as the identity, it is also refined until each column is A v to within the rounding of that product.
void gesvj(const OutputView& a, const OutputView& rotations, int threads);

}  // namespace linreg::cpu
