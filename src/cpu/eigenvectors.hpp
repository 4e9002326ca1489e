#pragma once

#include <linreg/matrix_view.hpp>

#include <span>

namespace linreg::cpu {

/// Overwrites a symmetric matrix, column-major and given in full, with its orthonormal eigenvectors. The eigenvalues go
/// to `values`, in ascending order. As in LAPACK's routine, errors are relative to the largest eigenvalue. An entry
/// that is not finite makes every result NaN.
void syevd(const OutputView& a, std::span<double> values, int threads);

}  // namespace linreg::cpu
