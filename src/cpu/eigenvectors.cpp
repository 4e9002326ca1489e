// Eigen's solver spends most of its time rotating the vectors, O(d^3) on one thread. Inverse iteration finds them in
// O(d^2), and leaves only products to do.
#include "cpu/eigenvectors.hpp"

#include <Eigen/Eigenvalues>

#include "cpu/factorizations.hpp"

namespace linreg::cpu {
namespace {

constexpr Index kFewestIterated = 48;

/// Each row of the result is the vector of one of the `values`, which are at most 1. They are solved side by side.
Matrix iterate_inversely(const Vector& diagonal, const Vector& beside, const Vector& values) {
  const Index n = values.size();
  // A shift just off its eigenvalue favours no vector of a tight cluster, so their random starts keep them apart.
  const Eigen::ArrayXd shifts = values.array() + 1e-14;
  Eigen::ArrayXXd inverse_pivots(n, n);
  for (Index i = 0; i < n; ++i) {
    Eigen::ArrayXd pivots = diagonal[i] - shifts;
    if (i > 0) pivots -= beside[i - 1] * beside[i - 1] * inverse_pivots.col(i - 1);
    inverse_pivots.col(i) = (pivots.abs() < kRoundoff).select(kRoundoff, pivots).inverse();
  }
  Eigen::ArrayXXd z = probes(n, n);
  for (int round = 0; round < 2; ++round) {
    for (Index i = 1; i < n; ++i) z.col(i) -= beside[i - 1] * inverse_pivots.col(i - 1) * z.col(i - 1);
    z.col(n - 1) *= inverse_pivots.col(n - 1);
    for (Index i = n - 1; i-- > 0;) z.col(i) = (z.col(i) - beside[i] * z.col(i + 1)) * inverse_pivots.col(i);
  }
  return z.colwise() / row_squares(z.matrix()).array().sqrt();
}

/// By CholeskyQR, until a round has nothing left to do. Returns false if the columns are dependent.
bool orthonormalise(Matrix& z, int threads) {
  for (int round = 0; round < 3; ++round) {
    Matrix u = gram_of(z, threads);
    const bool last = (u - Matrix::Identity(z.cols(), z.cols())).norm() < 0.5;
    if (!cholesky_on_host(z.cols(), span_of(u), {}, threads)) return false;
    cpu::trsm(view_of_dense(z), view_of_dense(u), cpu::Part::all, threads);
    if (last) return true;
  }
  return false;
}

}  // namespace

void syevd(const OutputView& a, std::span<double> values, int threads) {
  const Index n = a.cols;
  auto symmetric = map_of(a);
  const double unit = symmetric.diagonal().maxCoeff();
  const Eigen::Tridiagonalization<Matrix> reduced(symmetric / unit);
  const Vector diagonal = reduced.diagonal();
  const Vector beside = reduced.subDiagonal();
  Eigen::SelfAdjointEigenSolver<Matrix> solver;
  solver.computeFromTridiagonal(diagonal, beside,
                                n < kFewestIterated ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  const double largest = solver.eigenvalues()[n - 1];
  Vector::Map(values.data(), n) = unit * solver.eigenvalues();
  if (n < kFewestIterated) {
    symmetric = reduced.matrixQ() * solver.eigenvectors();
    return;
  }

  Matrix z = iterate_inversely(diagonal / largest, beside / largest, solver.eigenvalues() / largest).transpose();
  if (!orthonormalise(z, threads)) z = solver.computeFromTridiagonal(diagonal, beside).eigenvectors();
  constexpr Index kTogether = 64;
  const Vector coefficients = reduced.householderCoefficients();
  for (Index end = n - 1; end > 0; end -= kTogether) {
    const Index first = std::max(Index{0}, end - kTogether);
    // Reversed, they multiply by Q and not by its transpose.
    const Matrix v =
        reduced.packedMatrix().block(first + 1, first, n - 1 - first, end - first).triangularView<Eigen::UnitLower>();
    apply_reflections(v.rowwise().reverse(), coefficients.segment(first, end - first).reverse(), z.bottomRows(v.rows()),
                      threads);
  }
  symmetric = z;
}

}  // namespace linreg::cpu
