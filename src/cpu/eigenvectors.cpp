// The steps of LAPACK's dsyevd: reduce to tridiagonal form, divide and conquer, and reflect the vectors back.
#include "cpu/eigenvectors.hpp"

#include <Eigen/Eigenvalues>
#include <limits>

#include "cpu/factorizations.hpp"
#include "cpu/tridiagonal.hpp"

namespace linreg::cpu {
namespace {

/// Below this order Eigen's QR algorithm is faster.
constexpr Index kFewestBlocked = 28;
/// So many reflections make one matrix product.
constexpr Index kReflectionsTogether = 64;

/// Multiplies Z by the Q that `sytrd` left.
void reflect_back(const Eigen::Ref<const Matrix>& a, const Vector& coefficients, Matrix& z, int threads) {
  const Index n = a.cols();
  for (Index end = n - 1; end > 0; end -= kReflectionsTogether) {
    const Index first = std::max(Index{0}, end - kReflectionsTogether);
    // Reversed, they multiply by Q and not by its transpose.
    const Matrix v = a.block(first + 1, first, n - 1 - first, end - first).triangularView<Eigen::Lower>();
    apply_reflections(v.rowwise().reverse(), coefficients.segment(first, end - first).reverse(), z.bottomRows(v.rows()),
                      threads);
  }
}

}  // namespace

void syevd(const OutputView& a, std::span<double> values, int threads) {
  const Index n = a.cols;
  if (n == 0) return;
  auto symmetric = map_of(a);
  if (!symmetric.allFinite()) {
    symmetric.setConstant(std::numeric_limits<double>::quiet_NaN());
    std::ranges::fill(values, symmetric(0, 0));
    return;
  }
  if (n < kFewestBlocked) {
    const Eigen::SelfAdjointEigenSolver<Matrix> solver(symmetric);
    Vector::Map(values.data(), n) = solver.eigenvalues();
    symmetric = solver.eigenvectors();
    return;
  }
  const double largest = symmetric.cwiseAbs().maxCoeff();
  if (largest > 0) symmetric /= largest;
  Vector coefficients;
  Tridiagonal t = sytrd(symmetric, coefficients, threads);
  Matrix z = stedc(t, threads);
  reflect_back(symmetric, coefficients, z, threads);
  Indices ascending = first_indices(n);
  std::ranges::sort(ascending, {}, [&](Index i) { return t.diagonal[i]; });
  for (Index j = 0; j < n; ++j) {
    values[j] = largest * t.diagonal[ascending[j]];
    symmetric.col(j) = z.col(ascending[j]);
  }
}

}  // namespace linreg::cpu
