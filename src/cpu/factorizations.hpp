// Algebra that takes O(d^3) time. Eigen is compiled for the oldest processors and one thread, so these leave it only
// small blocks, and give the rest to the kernels of cpu/blas.hpp.
#pragma once

#include "base/host_algebra.hpp"
#include "cpu/blas.hpp"

namespace linreg::cpu {

/// Of a matrix, a block of one, or the transpose of either.
template <class Dense>
OutputView view_of_dense(const Dense& matrix) {
  return {const_cast<double*>(matrix.data()),
          ElementType::f64,
          Memory::host,
          matrix.rows(),
          matrix.cols(),
          matrix.rowStride(),
          matrix.colStride()};
}

/// The reverse, for a column-major f64 view.
inline auto map_of(const OutputView& view) {
  return Matrix::Map(static_cast<double*>(view.writable()), view.rows, view.cols,
                     Eigen::OuterStride<>(view.col_stride));
}

/// A B, for what `view_of_dense` takes.
template <class A, class B>
Matrix product(const A& a, const B& b, int threads) {
  Matrix c = Matrix::Zero(a.rows(), b.cols());
  gemm(1, view_of_dense(a), view_of_dense(b), view_of_dense(c), Part::all, threads);
  return c;
}

/// A^T A.
Matrix gram_of(const Eigen::Ref<const Matrix>& a, int threads);

/// U^-1, for an upper triangular U.
Matrix inverse_of_upper(const Eigen::Ref<const Matrix>& u, int threads);

/// Overwrites B with (U^T U)^-1 B.
void solve_normal(const Eigen::Ref<const Matrix>& u, Eigen::Ref<Matrix> b, int threads);

/// Overwrites the upper triangle of H with U, where U^T U = H, and B with H^-1 B. Both are column-major with `order`
/// rows. Returns false if H is not positive definite.
bool cholesky_on_host(Index order, std::span<double> h, std::span<double> b, int threads);

/// Multiplies `to` by I - coefficient v v^T for each column of V in turn.
void apply_reflections(Matrix v, const Eigen::ArrayXd& coefficients, Eigen::Ref<Matrix> to, int threads);

/// R of the QR factorisation of `tall`. Zeros at the starts of its rows save work, so stacked triangles cost little.
Matrix qr_triangle(const Eigen::Ref<const Matrix>& tall, int threads);

}  // namespace linreg::cpu
