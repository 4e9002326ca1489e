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
    workspace_.refuse_cold_capture();
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle));
    decltype(blas_) fresh(handle);
    check(cublasSetStream(handle, stream));
    blas_ = std::move(fresh);
  }
  lend_blas_scratch();
  return blas_.get();
}

void Libraries::lend_blas_scratch() {
  // By its manual, cuBLAS needs this alignment, never fails with 16 KiB, and is fastest on Hopper with 32 MiB.
  constexpr Index kAlignment = 256;
  constexpr Index kLeastBytes = Index{16} << 10;
  constexpr Index kMostBytes = Index{32} << 20;
  // Its own scratch would bypass the caller's allocator, and in a graph it would be allocated at each launch.
  if (!workspace_.has_allocator() && !workspace_.is_queued() && blas_scratch_.empty()) return;
  const Index bytes = std::clamp(workspace_.scratch_values() * Index{sizeof(double)} / 4, kLeastBytes, kMostBytes);
  char* const start = workspace_.reserve<char>(Use::blas, bytes + kAlignment);
  const std::span<char> scratch(start + (0 - reinterpret_cast<std::uintptr_t>(start)) % kAlignment, bytes);
  if (scratch.data() == blas_scratch_.data() && scratch.size() == blas_scratch_.size()) return;
  check(cublasSetWorkspace(blas_.get(), scratch.data(), scratch.size()));
  blas_scratch_ = scratch;
}

cusolverDnHandle_t Libraries::solver() {
  cudaStream_t stream = workspace_.stream();
  if (!solver_) {
    workspace_.refuse_cold_capture();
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
                    narrow(a.col_stride), c, leading_dimension(a.cols), &beta, values(y), narrow(y.col_stride)));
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
