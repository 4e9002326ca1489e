#pragma once

#include "backend/algebra.hpp"

namespace linreg {

/// Overwrites an upper triangular, row-major R with that of the QR factorisation of R above some more rows, which are
/// the columns of `turned`. It works by blocks of reflections, as LAPACK's dtpqrt does, and never touches the zeros of
/// R, nor those of the rows if they form a triangle too. `sizes` are those of the columns of R and the rows together.
///
/// Only so many first rows of R, the `pivots`, are made. It returns the length of what is left of each later column.
Vector update_triangle(std::span<double> r, Index pivots, Matrix turned, bool is_triangle, const Vector& sizes,
                       Backend& host);

}  // namespace linreg
