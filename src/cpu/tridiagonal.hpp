// The two halves of the symmetric eigenproblem. Both expect a matrix scaled so that its largest entry is about 1.
#pragma once

#include "base/host_algebra.hpp"

namespace linreg::cpu {

struct Tridiagonal {
  Vector diagonal;
  Vector subdiagonal;
};

/// Householder's reduction of a symmetric A, given in full, to Q^T A Q. Q is the product of the reflections
/// I - coefficients[k] v v^T, where v has a 1 in row k + 1, and the rest of it is left below that in column k of A.
Tridiagonal sytrd(Eigen::Ref<Matrix> a, Vector& coefficients, int threads);

/// Returns the eigenvectors, and overwrites the diagonal with their eigenvalues, which are in no order.
Matrix stedc(Tridiagonal& t, int threads);

}  // namespace linreg::cpu
