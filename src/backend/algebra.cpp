#include "backend/algebra.hpp"

#include "base/errors.hpp"

namespace linreg {
namespace {

/// Eigenvectors of A^T A are exact only to the roundoff times the largest eigenvalue. They are a useful start for
/// Jacobi's rotations while the least eigenvalue is above this share of that.
constexpr double kLeastUsefulEigenvalue = 1e-10;

bool are_close(const Vector& squares) {
  return squares.allFinite() && squares.minCoeff() > kLeastUsefulEigenvalue * squares.maxCoeff();
}

bool counts_from_zero(std::span<const Index> indices) {
  for (Index i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] != i) return false;
  }
  return true;
}

}  // namespace

DenseMatrix upload(Backend& backend, Matrix values) {
  if (backend.memory() == Memory::device) return lend(backend, values);
  const MatrixRef shape = ref_of(values);
  return adopt(std::move(values), shape.rows, shape.cols, &backend);
}

DenseMatrix fetch(const DenseMatrix& matrix) {
  if (matrix.empty() || (matrix.memory() == Memory::host && matrix.row_stride == 1)) return matrix;
  DenseMatrix copy = matrix.backend().download(matrix);
  matrix.backend().wait();
  return copy;
}

DoubleDoubles to_double_doubles(const DenseMatrix& parts) {
  const DenseMatrix on_host = fetch(parts);
  DoubleDoubles values(parts.rows);
  for (Index i = 0; i < parts.rows; ++i) values[i] = {on_host(i, 0), on_host(i, 1)};
  return values;
}

DenseMatrix zeros(Backend& backend, Index rows, Index cols) {
  DenseMatrix out = backend.allocate(rows, cols);
  backend.run(unified::Fill{out, 0, 0});
  return out;
}

DenseMatrix identity(Backend& backend, Index order) {
  DenseMatrix out = backend.allocate(order, order);
  backend.run(unified::Fill{out, 0, 1});
  return out;
}

DenseMatrix copy_of(const DenseMatrix& matrix) { return scaled(matrix, {}, {}); }

Selected::Selected(Backend& backend, std::span<const Index> chosen, const Vector& times) {
  if (counts_from_zero(chosen)) chosen = {};
  const Index count = std::ssize(chosen);
  if (count + times.size() == 0) return;
  Matrix both(count + times.size(), 1);
  std::ranges::copy(times, std::ranges::copy(chosen, both.data()).out);
  storage_ = upload(backend, std::move(both));
  indices = storage_.block(0, 0, count, 1);
  factors = storage_.block(count, 0, times.size(), 1);
}

DenseMatrix scaled(const DenseMatrix& a, const Vector& row_factors, const Vector& col_factors) {
  Backend& backend = a.backend();
  DenseMatrix out = backend.allocate(a.rows, a.cols);
  backend.run(unified::Gather{a, out, Selected(backend, row_factors), Selected(backend, col_factors)});
  return out;
}

DenseMatrix product(const DenseMatrix& a, const MatrixRef& b) {
  if (a.empty() || b.empty()) return zeros(a.backend(), a.rows, b.cols);
  DenseMatrix c = a.backend().allocate(a.rows, b.cols);
  a.backend().gemm(1, a, b, 0, c);
  return c;
}

Matrix product_on_host(const DenseMatrix& a, const Matrix& b) { return to_host(product(a, lend(a.backend(), b))); }

DenseMatrix gram_of(const DenseMatrix& a) {
  if (a.empty()) return zeros(a.backend(), a.cols, a.cols);
  DenseMatrix c = a.backend().allocate(a.cols, a.cols);
  a.backend().syrk(a, c);
  a.backend().run(unified::Symmetrize{c});
  return c;
}

Vector column_squares(const DenseMatrix& a) {
  if (a.empty()) return Vector::Zero(a.cols);
  const DenseMatrix squares = a.backend().allocate(a.cols, 1);
  a.backend().run(unified::ColumnSquares{a, squares});
  return map_of(fetch(squares));
}

DenseMatrix cholesky(const DenseMatrix& h) { return h.empty() ? h : h.share(h.backend().potrf(h)); }

bool has_succeeded(const DenseMatrix& u) { return map_of(fetch(u.share(u.diagonal()))).allFinite(); }

Matrix solve_normal_equations(const DenseMatrix& u, Matrix b) {
  if (b.size() == 0) return b;
  const DenseMatrix solved = lend(u.backend(), b);
  u.backend().potrs(u, solved);
  if (solved.data != b.data()) b = map_of(fetch(solved));
  return b;
}

DenseMatrix inverse_of_upper(const DenseMatrix& u) { return u.empty() ? u : u.backend().trtri(u); }

DenseMatrix qr_triangle(const DenseMatrix& tall) {
  return tall.empty() ? tall.backend().allocate(0, 0) : tall.backend().geqrf(tall);
}

JacobiSvd::JacobiSvd(const DenseMatrix& a, Backend& host) : u_sigma(a), v(a), squares(column_squares(a)) {
  if (!squares.allFinite())
    fail(ErrorCode::overflow, "the squares of a column are too large for f64: rescale it, or standardize");
  if (a.empty()) return;
  Backend& backend = a.backend();
  bool has_start = are_close(squares);
  if (has_start) {
    const DenseMatrix eigenvalues = backend.allocate(a.cols, 1);
    backend.syevd(v = gram_of(a), eigenvalues);
    has_start = are_close(map_of(fetch(eigenvalues)));
  }
  if (has_start) {
    backend.gesvj(u_sigma = product(a, v), v);
  } else {
    host.gesvj(u_sigma = host.hold(a), v = identity(host, a.cols));
    u_sigma = backend.hold(u_sigma);
    v = backend.hold(v);
  }
  squares = column_squares(u_sigma);
}

}  // namespace linreg
