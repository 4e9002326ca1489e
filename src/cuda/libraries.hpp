// The few calls to cuBLAS and cuSOLVER. Their handles cost milliseconds, so each is made on first use.
#pragma once

#include <cublas_v2.h>
#include <cusolverDn.h>

#include "cuda/workspace.hpp"

namespace linreg::cuda {

/// Views here are f64, column-major and on the device.
class Libraries {
 public:
  explicit Libraries(Workspace& workspace) : workspace_(workspace) {}

  /// Y <- A C + beta Y, where C has no gaps.
  void multiply(const MatrixView& a, const double* c, double beta, const OutputView& y);

  /// A^T B for each run of `split` rows: column-major with columns `step` apart, and the runs `size` apart.
  void products(const MatrixView& a, const MatrixView& b, Index split, double* to, Index size, Index step);

  /// C <- A^T B + beta C for `count` triples, where each A and B has the shape and strides of `like`, in either layout,
  /// and each C has no gaps. `operands` lies on the device, and lists every A, then every B, then every C.
  void listed_products(const MatrixView& like, double* const* operands, Index count, double beta);

  /// A <- A R^-1, by substitution, for an upper triangular R in either layout.
  void whiten(const OutputView& a, const MatrixView& r);

  /// As Backend::cholesky.
  bool cholesky(Index order, std::span<double> h, std::span<double> b);

 private:
  cublasHandle_t blas();
  cusolverDnHandle_t solver();

  Workspace& workspace_;
  Owner<cublasHandle_t, cublasDestroy> blas_;
  Owner<cusolverDnHandle_t, cusolverDnDestroy> solver_;
};

}  // namespace linreg::cuda
