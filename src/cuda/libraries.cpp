#include "cuda/libraries.hpp"

#include <limits>

#include "base/views.hpp"

namespace linreg::cuda {
namespace {

constexpr double kOne = 1;
constexpr double kZero = 0;

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::out_of_memory : ErrorCode::device_failure,
       "cuBLAS failed: ", cublasGetStatusString(status));
}

void check(cusolverStatus_t status) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  fail(status == CUSOLVER_STATUS_ALLOC_FAILED ? ErrorCode::out_of_memory : ErrorCode::device_failure,
       "cuSOLVER failed with status ", static_cast<int>(status));
}

/// Both libraries take 32-bit sizes. Rows come in chunks, so only a count of columns can be too large.
int narrow(Index size) {
  if (size > std::numeric_limits<int>::max()) {
    fail(ErrorCode::invalid_argument, "the GPU takes fewer than 2^31 columns and targets, not ", size);
  }
  return static_cast<int>(size);
}

const double* values(const MatrixView& view) { return static_cast<const double*>(view.data); }
double* values(const OutputView& view) { return static_cast<double*>(view.writable()); }

}  // namespace

cublasHandle_t Libraries::blas() {
  if (!blas_) {
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle));
    decltype(blas_) fresh(handle);
    check(cublasSetStream(handle, workspace_.stream()));
    blas_ = std::move(fresh);
  }
  return blas_.get();
}

cusolverDnHandle_t Libraries::solver() {
  if (!solver_) {
    cusolverDnHandle_t handle = nullptr;
    check(cusolverDnCreate(&handle));
    decltype(solver_) fresh(handle);
    check(cusolverDnSetStream(handle, workspace_.stream()));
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

void Libraries::whiten(const OutputView& a, const MatrixView& r) {
  // Read as column-major, a row-major R is its own transpose, which is lower triangular.
  const bool by_row = runs_along_rows(r);
  check(cublasDtrsm(blas(), CUBLAS_SIDE_RIGHT, by_row ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER,
                    by_row ? CUBLAS_OP_T : CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, narrow(a.rows), narrow(a.cols), &kOne,
                    values(r), narrow(by_row ? r.row_stride : r.col_stride), values(a), narrow(a.col_stride)));
}

bool Libraries::cholesky(Index order, std::span<double> h, std::span<double> b) {
  constexpr cublasFillMode_t kUpper = CUBLAS_FILL_MODE_UPPER;
  const int n = narrow(order);
  auto* const matrix = workspace_.upload<double>(Use::staged, h);
  int* const info = workspace_.reserve<int>(Use::flags, 2);
  int work = 0;
  check(cusolverDnDpotrf_bufferSize(solver(), kUpper, n, matrix, n, &work));
  double* const scratch = workspace_.reserve(Use::partials, std::max(work, 1));
  check(cusolverDnDpotrf(solver(), kUpper, n, matrix, n, scratch, work, info));
  if (!b.empty()) {
    auto* const right = workspace_.upload<double>(Use::coefficients, b);
    check(cusolverDnDpotrs(solver(), kUpper, n, narrow(std::ssize(b) / order), matrix, n, right, n, info + 1));
    workspace_.download(right, b);
  }
  workspace_.download(matrix, h);
  return workspace_.download(info, 1)[0] == 0;
}

}  // namespace linreg::cuda
