// cuBLAS and cuSOLVER, answered by a real BLAS and LAPACK, which share their conventions and check the arguments.
#include <cblas.h>

#include <cstdint>
#include <initializer_list>
#include <set>
#include <string>
#include <vector>

#include "cusolverDn.h"
#include "graphs.hpp"

// NOLINTBEGIN(readability-identifier-naming): Fortran's names.
extern "C" void dpotrf_(const char* fill, const int* n, double* a, const int* lda, int* info, std::size_t);
extern "C" void dpotrs_(const char* fill, const int* n, const int* count, const double* a, const int* lda, double* b,
                        const int* ldb, int* info, std::size_t);
extern "C" void dgeqrf_(const int* m, const int* n, double* a, const int* lda, double* tau, double* work,
                        const int* work_size, int* info);
extern "C" void dsyev_(const char* job, const char* fill, const int* n, double* a, const int* lda, double* values,
                       double* work, const int* work_size, int* info, std::size_t, std::size_t);
// NOLINTEND(readability-identifier-naming)

struct Handle {
  cudaStream_t stream = nullptr;
  bool is_solver = false;
  char* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

namespace {

cublasStatus_t queue(Handle* handle, std::initializer_list<const void*> pointers, std::function<void()> work) {
  if (emulator::call_fails()) return CUBLAS_STATUS_EXECUTION_FAILED;
  for (const void* pointer : pointers) emulator::require_device(pointer);
  emulator::require_device(handle->workspace);
  if (!handle->is_solver && handle->workspace == nullptr) ++emulator::counters().blas_calls_without_workspace;
  emulator::enqueue(handle->stream, [was = *handle, work = std::move(work)] {
    if (was.workspace != nullptr) was.workspace[0] = was.workspace[was.workspace_bytes - 1] = -1;
    work();
  });
  return CUBLAS_STATUS_SUCCESS;
}

void check_leading_dimensions(cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k, int lda, int ldb,
                              int ldc) {
  // OpenBLAS takes 0 for an empty matrix, and cuBLAS does not.
  if (lda < (op_a == CUBLAS_OP_N ? m : k) || ldb < (op_b == CUBLAS_OP_N ? k : n) || ldc < m || lda < 1 || ldb < 1 ||
      ldc < 1) {
    emulator::violation("a leading dimension is too small");
  }
}

CBLAS_TRANSPOSE to_blas(cublasOperation_t op) { return op == CUBLAS_OP_N ? CblasNoTrans : CblasTrans; }
CBLAS_UPLO to_blas(cublasFillMode_t fill) { return fill == CUBLAS_FILL_MODE_UPPER ? CblasUpper : CblasLower; }
CBLAS_DIAG to_blas(cublasDiagType_t diagonal) { return diagonal == CUBLAS_DIAG_UNIT ? CblasUnit : CblasNonUnit; }
const char* to_lapack(cublasFillMode_t fill) { return fill == CUBLAS_FILL_MODE_UPPER ? "U" : "L"; }
cusolverStatus_t to_solver(cublasStatus_t status) { return static_cast<cusolverStatus_t>(status); }

cusolverStatus_t report_size(int size, int* work_size) {
  *work_size = size;
  return emulator::call_fails() ? CUSOLVER_STATUS_EXECUTION_FAILED : CUSOLVER_STATUS_SUCCESS;
}

/// cuSOLVER says only that it prefers to be asynchronous, so a routine that iterates or may do part of its work on the
/// host counts as a wait. It is not made to wait, since nothing may rely on that.
cusolverStatus_t counted_as_wait(cublasStatus_t status) {
  ++emulator::counters().waits;
  return emulator::breaks_capture() ? CUSOLVER_STATUS_EXECUTION_FAILED : to_solver(status);
}

}  // namespace

/// BLAS and LAPACK call this for an argument that they refuse, as the real libraries would.
extern "C" [[gnu::visibility("default")]] int xerbla_(char* routine, blasint* /*argument*/, blasint length) {  // NOLINT
  emulator::violation((std::string(routine, length) + " refused an argument").c_str());
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "emulated failure"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (emulator::call_fails() || emulator::breaks_capture()) return CUBLAS_STATUS_ALLOC_FAILED;
  *handle = new Handle;
  emulator::count_live(1);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  emulator::breaks_capture();
  emulator::count_live(-1);
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream, handle->is_solver};  // The workspace is reset too.
  return emulator::call_fails() ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  if (reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0) emulator::violation("cuBLAS's workspace is not aligned");
  if (emulator::call_fails()) return CUBLAS_STATUS_EXECUTION_FAILED;
  handle->workspace = static_cast<char*>(workspace);
  handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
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

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                                          int n, int k, const void* alpha, const void* a, cudaDataType /*type_a*/,
                                          int lda, long long step_a, const void* b, cudaDataType /*type_b*/, int ldb,
                                          long long step_b, const void* beta, void* c, cudaDataType /*type_c*/, int ldc,
                                          long long step_c, int count, cublasComputeType_t compute,
                                          cublasGemmAlgo_t /*algorithm*/) {
  check_leading_dimensions(op_a, op_b, m, n, k, lda, ldb, ldc);
  const auto scalar = [](const void* value) { return *static_cast<const float*>(value); };
  return queue(handle, {a, b, c}, [=, times = scalar(alpha), plus = scalar(beta)] {
    // TF32 is the coarser way to get 11 bits: it cuts off the rest.
    const std::uint32_t kept_bits = compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? ~0U << 13 : ~0U;
    const auto packed = [&](const void* from, long long first, int rows, int cols, int leading) {
      std::vector<float> copy;
      for (long long j = 0; j < cols; ++j) {
        const std::uint32_t* const column = static_cast<const std::uint32_t*>(from) + first + j * leading;
        for (int i = 0; i < rows; ++i) copy.push_back(std::bit_cast<float>(column[i] & kept_bits));
      }
      return copy;
    };
    const auto [rows_a, cols_a] = op_a == CUBLAS_OP_N ? std::pair(m, k) : std::pair(k, m);
    const auto [rows_b, cols_b] = op_b == CUBLAS_OP_N ? std::pair(k, n) : std::pair(n, k);
    for (int i = 0; i < count; ++i) {
      cblas_sgemm(CblasColMajor, to_blas(op_a), to_blas(op_b), m, n, k, times,
                  packed(a, i * step_a, rows_a, cols_a, lda).data(), rows_a,
                  packed(b, i * step_b, rows_b, cols_b, ldb).data(), rows_b, plus, static_cast<float*>(c) + i * step_c,
                  ldc);
    }
  });
}

cublasStatus_t cublasDsyrk(cublasHandle_t handle, cublasFillMode_t fill, cublasOperation_t op, int n, int k,
                           const double* alpha, const double* a, int lda, const double* beta, double* c, int ldc) {
  return queue(handle, {a, c}, [=, times = *alpha, plus = *beta] {
    cblas_dsyrk(CblasColMajor, to_blas(fill), to_blas(op), n, k, times, a, lda, plus, c, ldc);
  });
}

cublasStatus_t cublasDtrmv(cublasHandle_t handle, cublasFillMode_t fill, cublasOperation_t op,
                           cublasDiagType_t diagonal, int n, const double* a, int lda, double* x, int step) {
  return queue(handle, {a, x},
               [=] { cblas_dtrmv(CblasColMajor, to_blas(fill), to_blas(op), to_blas(diagonal), n, a, lda, x, step); });
}

cublasStatus_t cublasDtrsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill, cublasOperation_t op,
                           cublasDiagType_t diagonal, int m, int n, const double* alpha, const double* a, int lda,
                           double* b, int ldb) {
  return queue(handle, {a, b}, [=, times = *alpha] {
    cblas_dtrsm(CblasColMajor, side == CUBLAS_SIDE_LEFT ? CblasLeft : CblasRight, to_blas(fill), to_blas(op),
                to_blas(diagonal), m, n, times, a, lda, b, ldb);
  });
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  const cublasStatus_t status = cublasCreate(handle);
  if (status == CUBLAS_STATUS_SUCCESS) (*handle)->is_solver = true;
  return to_solver(status);
}
cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) { return to_solver(cublasDestroy(handle)); }
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  return to_solver(cublasSetStream(handle, stream));
}

cusolverStatus_t cusolverDnDpotrf_bufferSize(cusolverDnHandle_t /*handle*/, cublasFillMode_t /*fill*/, int n,
                                             double* /*a*/, int /*lda*/, int* work_size) {
  return report_size(n, work_size);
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

cusolverStatus_t cusolverDnDgeqrf_bufferSize(cusolverDnHandle_t /*handle*/, int /*m*/, int n, double* /*a*/,
                                             int /*lda*/, int* work_size) {
  return report_size(32 * n, work_size);
}

cusolverStatus_t cusolverDnDgeqrf(cusolverDnHandle_t handle, int m, int n, double* a, int lda, double* tau,
                                  double* work, int work_size, int* info) {
  return counted_as_wait(
      queue(handle, {a, tau, work, info}, [=] { dgeqrf_(&m, &n, a, &lda, tau, work, &work_size, info); }));
}

cusolverStatus_t cusolverDnDsyevd_bufferSize(cusolverDnHandle_t /*handle*/, cusolverEigMode_t /*mode*/,
                                             cublasFillMode_t /*fill*/, int n, const double* /*a*/, int /*lda*/,
                                             const double* /*values*/, int* work_size) {
  return report_size(34 * n, work_size);
}

cusolverStatus_t cusolverDnDsyevd(cusolverDnHandle_t handle, cusolverEigMode_t mode, cublasFillMode_t fill, int n,
                                  double* a, int lda, double* values, double* work, int work_size, int* info) {
  return counted_as_wait(queue(handle, {a, values, work, info}, [=] {
    dsyev_(mode == CUSOLVER_EIG_MODE_VECTOR ? "V" : "N", to_lapack(fill), &n, a, &lda, values, work, &work_size, info,
           1, 1);
  }));
}
