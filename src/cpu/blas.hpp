// The two steps that take O(d^3) time in the host's algebra, on threads and the widest vectors. Views are f64, with any
// strides. The results do not depend on the number of threads.
#pragma once

#include <linreg/matrix_view.hpp>

namespace linreg::cpu {

/// The part of a matrix that matters. What lies beside a triangle may change too.
enum class Part { all, triangle };

/// C <- C + sign A B, for a sign of 1 or -1. The triangle is C's lower one.
void gemm(double sign, const MatrixView& a, const MatrixView& b, const OutputView& c, Part part, int threads);

/// X <- X U^-1 for an upper triangular U, by substitution. The triangle is X's upper one, with zeros below it.
void trsm(const OutputView& x, const MatrixView& u, Part part, int threads);

}  // namespace linreg::cpu
