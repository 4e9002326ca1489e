// cuBLAS and cuSOLVER, answered by a real BLAS and LAPACK, which share their conventions and check the arguments.
#include <cblas.h>

#include <initializer_list>
#include <set>

#include "cusolverDn.h"

// NOLINTBEGIN(readability-identifier-naming): Fortran's names.
extern "C" void dpotrf_(const char* fill, const int* n, double* a, const int* lda, int* info, std::size_t);
extern "C" void dpotrs_(const char* fill, const int* n, const int* count, const double* a, const int* lda, double* b,
                        const int* ldb, int* info, std::size_t);
// NOLINTEND(readability-identifier-naming)

struct Handle {
  cudaStream_t stream = nullptr;
};

namespace {

cublasStatus_t queue(Handle* handle, std::initializer_list<const void*> pointers, std::function<void()> work) {
  if (emulator::call_fails()) return CUBLAS_STATUS_EXECUTION_FAILED;
  for (const void* pointer : pointers) emulator::require_device(pointer);
  emulator::enqueue(handle->stream, std::move(work));
  return CUBLAS_STATUS_SUCCESS;
}

void check_leading_dimensions(cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k, int lda, int ldb,
                              int ldc) {
  if (lda < (op_a == CUBLAS_OP_N ? m : k) || ldb < (op_b == CUBLAS_OP_N ? k : n) || ldc < m) {
    emulator::violation("a leading dimension is too small");
  }
}

CBLAS_TRANSPOSE to_blas(cublasOperation_t op) { return op == CUBLAS_OP_N ? CblasNoTrans : CblasTrans; }
const char* to_lapack(cublasFillMode_t fill) { return fill == CUBLAS_FILL_MODE_UPPER ? "U" : "L"; }
cusolverStatus_t to_solver(cublasStatus_t status) { return static_cast<cusolverStatus_t>(status); }

}  // namespace

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "emulated failure"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (emulator::call_fails()) return CUBLAS_STATUS_ALLOC_FAILED;
  *handle = new Handle;
  emulator::count_live(1);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  emulator::count_live(-1);
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return emulator::call_fails() ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDgemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
                           const double* alpha, const double* a, int lda, const double* b, int ldb, const double* beta,
                           double* c, int ldc) {
  return cublasDgemmStridedBatched(handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

cublasStatus_t cublasDgemmStridedBatched(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                                         int n, int k, const double* alpha, const double* a, int lda, long long step_a,
                                         const double* b, int ldb, long long step_b, const double* beta, double* c,
                                         int ldc, long long step_c, int count) {
  check_leading_dimensions(op_a, op_b, m, n, k, lda, ldb, ldc);
  return queue(handle, {a, b, c}, [=, times = *alpha, plus = *beta] {
    for (int i = 0; i < count; ++i) {
      cblas_dgemm(CblasColMajor, to_blas(op_a), to_blas(op_b), m, n, k, times, a + i * step_a, lda, b + i * step_b, ldb,
                  plus, c + i * step_c, ldc);
    }
  });
}

cublasStatus_t cublasDgemmBatched(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n,
                                  int k, const double* alpha, const double* const* a, int lda, const double* const* b,
                                  int ldb, const double* beta, double* const* c, int ldc, int count) {
  check_leading_dimensions(op_a, op_b, m, n, k, lda, ldb, ldc);
  return queue(handle, {a, b, c}, [=, times = *alpha, plus = *beta] {
    if (std::ssize(std::set(c, c + count)) != count) emulator::violation("two products of a batch share a result");
    for (int i = 0; i < count; ++i) {
      for (const double* pointer : std::initializer_list<const double*>{a[i], b[i], c[i]})
        emulator::require_device(pointer);
      cblas_dgemm(CblasColMajor, to_blas(op_a), to_blas(op_b), m, n, k, times, a[i], lda, b[i], ldb, plus, c[i], ldc);
    }
  });
}

cublasStatus_t cublasDtrsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill, cublasOperation_t op,
                           cublasDiagType_t diagonal, int m, int n, const double* alpha, const double* a, int lda,
                           double* b, int ldb) {
  return queue(handle, {a, b}, [=, times = *alpha] {
    cblas_dtrsm(CblasColMajor, side == CUBLAS_SIDE_LEFT ? CblasLeft : CblasRight,
                fill == CUBLAS_FILL_MODE_UPPER ? CblasUpper : CblasLower, to_blas(op),
                diagonal == CUBLAS_DIAG_UNIT ? CblasUnit : CblasNonUnit, m, n, times, a, lda, b, ldb);
  });
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) { return to_solver(cublasCreate(handle)); }
cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) { return to_solver(cublasDestroy(handle)); }
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  return to_solver(cublasSetStream(handle, stream));
}

cusolverStatus_t cusolverDnDpotrf_bufferSize(cusolverDnHandle_t handle, cublasFillMode_t /*fill*/, int n, double* a,
                                             int /*lda*/, int* work_size) {
  *work_size = n;
  return to_solver(queue(handle, {a}, [] {}));
}

cusolverStatus_t cusolverDnDpotrf(cusolverDnHandle_t handle, cublasFillMode_t fill, int n, double* a, int lda,
                                  double* work, int work_size, int* info) {
  return to_solver(queue(handle, {a, work, info}, [=] {
    for (int i = 0; i < work_size; ++i) work[i] = NAN;
    dpotrf_(to_lapack(fill), &n, a, &lda, info, 1);
  }));
}

cusolverStatus_t cusolverDnDpotrs(cusolverDnHandle_t handle, cublasFillMode_t fill, int n, int count, const double* a,
                                  int lda, double* b, int ldb, int* info) {
  return to_solver(
      queue(handle, {a, b, info}, [=] { dpotrs_(to_lapack(fill), &n, &count, a, &lda, b, &ldb, info, 1); }));
}
