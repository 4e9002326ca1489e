#pragma once

#include <linreg/matrix_view.hpp>

namespace linreg::cpu {

/// One-sided Jacobi SVD (Demmel and Veselić, 1992): rotates pairs of columns of A until they are all orthogonal, and
/// applies the same rotations to V, `rotations`. Both are column-major. The less there is left to rotate, the less it
/// costs.
void gesvj(const OutputView& a, const OutputView& rotations, int threads);

}  // namespace linreg::cpu
