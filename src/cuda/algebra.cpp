#include "cuda/algebra.hpp"

namespace linreg::cuda {
namespace {

/// A matrix as BLAS takes it: column-major, or the transpose of a matrix that is.
struct Operand {
  explicit Operand(const MatrixRef& matrix)
      : data(matrix.data), is_transposed(matrix.row_stride != 1 && matrix.rows > 1) {
    const MatrixRef stored = is_transposed ? matrix.transposed() : matrix;
    leading = leading_dimension(stored.cols == 1 ? stored.rows : stored.col_stride);
  }

  [[nodiscard]] cublasOperation_t operation(Transpose transpose = Transpose::no) const {
    return is_transposed == (transpose == Transpose::yes) ? CUBLAS_OP_N : CUBLAS_OP_T;
  }
  /// Where the upper triangle is stored.
  [[nodiscard]] cublasFillMode_t upper() const {
    return is_transposed ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
  }

  double* data;
  bool is_transposed;
  int leading;
};

/// What a cuSOLVER routine needs besides its operands.
struct SolverScratch {
  SolverScratch(Workspace& workspace, int size)
      : work(workspace.reserve(Use::partials, std::max(size, 1))), info(workspace.reserve<int>(Use::info, 1)) {}

  double* work;
  int* info;
};

}  // namespace

void gemm(Libraries& libraries, double alpha, const MatrixRef& a, const MatrixRef& b, double beta, const MatrixRef& c) {
  const Operand left(a);
  const Operand right(b);
  check(cublasDgemm(libraries.blas(), left.operation(), right.operation(), narrow(c.rows), narrow(c.cols),
                    narrow(a.cols), &alpha, a.data, left.leading, b.data, right.leading, &beta, c.data,
                    Operand(c).leading));
}

void syrk(Libraries& libraries, const MatrixRef& a, const MatrixRef& c) {
  const Operand operand(a);
  check(cublasDsyrk(libraries.blas(), CUBLAS_FILL_MODE_LOWER, operand.operation(Transpose::yes), narrow(a.cols),
                    narrow(a.rows), &kOne, a.data, operand.leading, &kZero, c.data, Operand(c).leading));
}

void trmv(Libraries& libraries, const MatrixRef& u, Transpose transpose, const MatrixRef& x) {
  const Operand operand(u);
  check(cublasDtrmv(libraries.blas(), operand.upper(), operand.operation(transpose), CUBLAS_DIAG_NON_UNIT,
                    narrow(u.rows), u.data, operand.leading, x.data, narrow(x.row_stride)));
}

void trsm(Libraries& libraries, cublasSideMode_t side, const MatrixRef& u, const MatrixRef& x, Transpose transpose) {
  const Operand operand(u);
  check(cublasDtrsm(libraries.blas(), side, operand.upper(), operand.operation(transpose), CUBLAS_DIAG_NON_UNIT,
                    narrow(x.rows), narrow(x.cols), &kOne, u.data, operand.leading, x.data, Operand(x).leading));
}

// cuSOLVER is said to factor the lower triangle faster than the upper. Its L is U transposed.
MatrixRef potrf(Libraries& libraries, const MatrixRef& h) {
  const int order = narrow(h.rows);
  const int leading = Operand(h).leading;
  int size = 0;
  check(cusolverDnDpotrf_bufferSize(libraries.solver(), CUBLAS_FILL_MODE_LOWER, order, h.data, leading, &size));
  const SolverScratch scratch(libraries.workspace(), size);
  check(cusolverDnDpotrf(libraries.solver(), CUBLAS_FILL_MODE_LOWER, order, h.data, leading, scratch.work, size,
                         scratch.info));
  keep_upper(libraries.workspace(), h.transposed(), h.transposed(), scratch.info);
  return h.transposed();
}

void potrs(Libraries& libraries, const MatrixRef& u, const MatrixRef& b) {
  const Operand operand(u);
  // cuBLAS promises that its calls can be captured in a graph, and cuSOLVER does not.
  if (libraries.workspace().is_queued()) {
    for (const Transpose transpose : {Transpose::yes, Transpose::no})
      trsm(libraries, CUBLAS_SIDE_LEFT, u, b, transpose);
    return;
  }
  check(cusolverDnDpotrs(libraries.solver(), operand.upper(), narrow(u.rows), narrow(b.cols), u.data, operand.leading,
                         b.data, Operand(b).leading, libraries.workspace().reserve<int>(Use::info, 1)));
}

void geqrf(Libraries& libraries, const MatrixRef& a, const MatrixRef& r) {
  const int leading = Operand(a).leading;
  int size = 0;
  check(cusolverDnDgeqrf_bufferSize(libraries.solver(), narrow(a.rows), narrow(a.cols), a.data, leading, &size));
  const SolverScratch scratch(libraries.workspace(), size);
  check(cusolverDnDgeqrf(libraries.solver(), narrow(a.rows), narrow(a.cols), a.data, leading,
                         libraries.workspace().reserve(Use::totals, a.cols), scratch.work, size, scratch.info));
  keep_upper(libraries.workspace(), a, r, scratch.info);
}

void syevd(Libraries& libraries, const MatrixRef& a, const MatrixRef& values) {
  const int order = narrow(a.rows);
  const int leading = Operand(a).leading;
  int size = 0;
  check(cusolverDnDsyevd_bufferSize(libraries.solver(), CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, order, a.data,
                                    leading, values.data, &size));
  const SolverScratch scratch(libraries.workspace(), size);
  check(cusolverDnDsyevd(libraries.solver(), CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, order, a.data, leading,
                         values.data, scratch.work, size, scratch.info));
  keep_upper(libraries.workspace(), values.transposed(), values.transposed(), scratch.info);
}

}  // namespace linreg::cuda
