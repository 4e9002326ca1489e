#include "cuda/libraries.hpp"

#include "base/views.hpp"

namespace linreg::cuda {
namespace {

const double* values(const MatrixView& view) { return static_cast<const double*>(view.data); }
double* values(const OutputView& view) { return static_cast<double*>(view.writable()); }

}  // namespace

cublasHandle_t Libraries::blas() {
  cudaStream_t stream = workspace_.stream();
  if (!blas_) {
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle));
    decltype(blas_) fresh(handle);
    check(cublasSetStream(handle, stream));
    blas_ = std::move(fresh);
  }
  return blas_.get();
}

cusolverDnHandle_t Libraries::solver() {
  cudaStream_t stream = workspace_.stream();
  if (!solver_) {
    cusolverDnHandle_t handle = nullptr;
    check(cusolverDnCreate(&handle));
    decltype(solver_) fresh(handle);
    check(cusolverDnSetStream(handle, stream));
    solver_ = std::move(fresh);
  }
  return solver_.get();
}

void Libraries::multiply(const MatrixView& a, const double* c, double beta, const OutputView& y) {
  check(cublasDgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, narrow(y.rows), narrow(y.cols), narrow(a.cols), &kOne, values(a),
                    narrow(a.col_stride), c, narrow(a.cols), &beta, values(y), narrow(y.col_stride)));
}

void Libraries::products(const MatrixView& a, const MatrixView& b, Index split, double* to, Index size, Index step) {
  check(cublasDgemmStridedBatched(blas(), CUBLAS_OP_T, CUBLAS_OP_N, narrow(a.cols), narrow(b.cols), narrow(split),
                                  &kOne, values(a), narrow(a.col_stride), split, values(b), narrow(b.col_stride), split,
                                  &kZero, to, narrow(step), size, narrow(a.rows / split)));
}

void Libraries::listed_products(const MatrixView& like, double* const* operands, Index count, double beta) {
  // Read as column-major, a row-major matrix is its own transpose.
  const bool by_row = runs_along_rows(like);
  const int order = narrow(like.cols);
  const int step = narrow(by_row ? like.row_stride : like.col_stride);
  check(cublasDgemmBatched(blas(), by_row ? CUBLAS_OP_N : CUBLAS_OP_T, by_row ? CUBLAS_OP_T : CUBLAS_OP_N, order, order,
                           narrow(like.rows), &kOne, operands, step, operands + count, step, &beta,
                           operands + 2 * count, order, narrow(count)));
}

}  // namespace linreg::cuda
