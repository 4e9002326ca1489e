// The handles of cuBLAS and cuSOLVER, and the products that passes over staged rows need.
#pragma once

#include <cublas_v2.h>
#include <cusolverDn.h>

#include <limits>

#include "cuda/workspace.hpp"

namespace linreg::cuda {

inline constexpr double kOne = 1;
inline constexpr double kZero = 0;

inline void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::out_of_memory : ErrorCode::device_failure,
       "cuBLAS failed: ", cublasGetStatusString(status));
}

inline void check(cusolverStatus_t status) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  fail(status == CUSOLVER_STATUS_ALLOC_FAILED ? ErrorCode::out_of_memory : ErrorCode::device_failure,
       "cuSOLVER failed with status ", static_cast<int>(status));
}

/// Both libraries take 32-bit sizes. Rows come in chunks, so only a count of columns can be too large.
inline int narrow(Index size) {
  if (size > std::numeric_limits<int>::max()) {
    fail(ErrorCode::invalid_argument, "the GPU takes fewer than 2^31 columns and targets, not ", size);
  }
  return static_cast<int>(size);
}

/// They refuse a leading dimension of 0, even for a matrix that has no rows.
inline int leading_dimension(Index stride) { return narrow(std::max(Index{1}, stride)); }

/// Views here are f64, column-major and on the device.
class Libraries {
 public:
  explicit Libraries(Workspace& workspace) : workspace_(workspace) {}

  [[nodiscard]] Workspace& workspace() const { return workspace_; }
  /// For queuing work on the workspace's stream. A handle costs milliseconds, so each is made on first use.
  cublasHandle_t blas();
  cusolverDnHandle_t solver();

  /// Y <- A C + beta Y, where C has no gaps.
  void multiply(const MatrixView& a, const double* c, double beta, const OutputView& y);

  /// A^T B for each run of `split` rows: column-major with columns `step` apart, and the runs `size` apart.
  void products(const MatrixView& a, const MatrixView& b, Index split, double* to, Index size, Index step);

  /// C <- A^T B + beta C for `count` triples, where each A and B has the shape and strides of `like`, in either layout,
  /// and each C has no gaps. `operands` lies on the device, and lists every A, then every B, then every C.
  void listed_products(const MatrixView& like, double* const* operands, Index count, double beta);

 private:
  void lend_blas_scratch();

  Workspace& workspace_;
  std::span<char> blas_scratch_;  // What cuBLAS was last given.
  Owner<cublasHandle_t, cublasDestroy> blas_;
  Owner<cusolverDnHandle_t, cusolverDnDestroy> solver_;
};

}  // namespace linreg::cuda
