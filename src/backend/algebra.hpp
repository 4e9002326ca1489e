// A backend's algebra as expressions, for the solvers. Each works on the backend of its first matrix, and is queued
// there unless it returns an Eigen type. Unlike the backend's own functions, these take empty matrices.
#pragma once

#include "backend/backend.hpp"
#include "backend/unified_kernel.hpp"
#include "base/host_algebra.hpp"

namespace linreg {

// Between the host and a backend.

/// Of an Eigen matrix, a block of one, or the transpose of either.
template <class Dense>
MatrixRef ref_of(const Dense& matrix) {
  return {const_cast<double*>(matrix.data()), matrix.rows(), matrix.cols(), matrix.rowStride(), matrix.colStride()};
}

/// The reverse, for column-major elements in host memory.
inline Eigen::Map<Matrix, 0, Eigen::OuterStride<>> map_of(const MatrixRef& on_host) {
  return {on_host.data, on_host.rows, on_host.cols, Eigen::OuterStride<>(std::max(on_host.rows, on_host.col_stride))};
}

/// Takes over a container's values, column after column, as a matrix in host memory.
template <class Container>
DenseMatrix adopt(Container values, Index rows, Index cols, Backend* host) {
  auto storage = std::make_shared<Container>(std::move(values));
  const MatrixRef elements = column_major_ref(storage->data(), rows, cols);
  return {elements, std::move(storage), host};
}

DenseMatrix upload(Backend& backend, Matrix values);

/// As `upload`, but the host's backend borrows the elements, so they must outlive the result and not be written to.
template <class Dense>
DenseMatrix lend(Backend& backend, const Dense& values) {
  return backend.upload(ref_of(values));
}

/// Downloads and waits.
DenseMatrix fetch(const DenseMatrix& matrix);
inline Matrix to_host(const DenseMatrix& matrix) { return map_of(fetch(matrix)); }
/// From a column of high parts and one of low parts.
DoubleDoubles to_double_doubles(const DenseMatrix& parts);

// Making matrices.

DenseMatrix zeros(Backend& backend, Index rows, Index cols);
DenseMatrix identity(Backend& backend, Index order);
/// Column-major and packed.
DenseMatrix copy_of(const DenseMatrix& matrix);

/// Some rows or columns and their factors, in a backend's memory, for `unified::Gather` and its like.
class Selected : public unified::Selection {
 public:
  /// No indices mean all, and no factors mean 1.
  Selected(Backend& backend, std::span<const Index> chosen, const Vector& times = {});
  Selected(Backend& backend, const Vector& times) : Selected(backend, {}, times) {}

 private:
  DenseMatrix storage_;
};

/// diag(row_factors) A diag(col_factors), where an empty vector stands for ones.
DenseMatrix scaled(const DenseMatrix& a, const Vector& row_factors, const Vector& col_factors);

// Products and factors.

/// A B.
DenseMatrix product(const DenseMatrix& a, const MatrixRef& b);
/// A B for a small B on the host, which gets the result too.
Matrix product_on_host(const DenseMatrix& a, const Matrix& b);
inline DenseMatrix transposed(const DenseMatrix& a) { return a.share(a.transposed()); }
/// A^T A, in full.
DenseMatrix gram_of(const DenseMatrix& a);
/// The squared length of each column.
Vector column_squares(const DenseMatrix& a);

/// As Backend::potrf, which overwrites H.
DenseMatrix cholesky(const DenseMatrix& h);
/// Whether `cholesky` found the matrix to be positive definite.
bool has_succeeded(const DenseMatrix& u);
/// (U^T U)^-1 B, for a small B on the host.
Matrix solve_normal_equations(const DenseMatrix& u, Matrix b);
DenseMatrix inverse_of_upper(const DenseMatrix& u);
/// As Backend::geqrf, which may overwrite `tall`.
DenseMatrix qr_triangle(const DenseMatrix& tall);

/// A V = U Σ, where V is orthogonal. Each singular value is accurate to a share of itself, whatever the units of the
/// columns of A.
struct JacobiSvd {
  /// It may overwrite A, which is square and packed. Throws Error if the squares of a column overflow.
  ///
  /// The eigenvectors of A^T A leave Jacobi's rotations little to do. Where the singular values are too far apart for
  /// that, the rotations do everything, which is serial work for the `host`.
  JacobiSvd(const DenseMatrix& a, Backend& host);

  DenseMatrix u_sigma, v;
  Vector squares;  ///< Of the singular values, in no order.
};

}  // namespace linreg
