// The one-sided Jacobi SVD, for columns that are nearly orthogonal already. A sweep takes the pairs in the round-robin
// order of Brent and Luk (1985), so that the pairs of a round share no column, and a warp rotates each.
//
// cuSOLVER's gesvdj stops at a share of the matrix's norm, which says nothing of its short columns.
#include "backend/accuracy.hpp"
#include "cuda/algebra.hpp"
#include "cuda/lanes.cuh"

namespace linreg::cuda {
namespace {

/// Sweeps converge quadratically, so a few are enough. LAPACK's gesvj has the same bound.
constexpr int kMostSweeps = 30;

/// From the lower triangle of A^T A, for i > j.
__device__ inline bool are_orthogonal(const MatrixRef& products, Index i, Index j) {
  return !(fabs(products(i, j)) > kOrthogonalCosine * sqrt(products(i, i)) * sqrt(products(j, j)));
}

__global__ void find_oblique_kernel(MatrixRef products, int* found) {
  const Index i = grid_index() % products.rows;
  const Index j = grid_index() / products.rows;
  if (j < i && !are_orthogonal(products, i, j)) *found = 1;
}

__device__ inline void rotate(const MatrixRef& matrix, Index i, Index j, double cosine, double sine) {
  for (Index row = lane_index(); row < matrix.rows; row += 32) {
    const double first = matrix(row, i);
    const double second = matrix(row, j);
    matrix(row, i) = cosine * first - sine * second;
    matrix(row, j) = sine * first + cosine * second;
  }
}

/// There is an odd number of `rounds`. Pairs that were orthogonal as the sweep started are passed over.
__global__ void round_kernel(MatrixRef a, MatrixRef v, MatrixRef products, Index round, Index rounds) {
  const Index pair = grid_index() / 32;
  if (pair > rounds / 2) return;
  const Index one = (round + pair) % rounds;
  const Index other = pair == 0 ? rounds : (round + rounds - pair) % rounds;
  const Index i = lesser(one, other);
  const Index j = one + other - i;
  if (j >= a.cols || are_orthogonal(products, j, i)) return;

  double first = 0;
  double second = 0;
  double product = 0;
  for (Index row = lane_index(); row < a.rows; row += 32) {
    first += a(row, i) * a(row, i);
    second += a(row, j) * a(row, j);
    product += a(row, i) * a(row, j);
  }
  const double half_gap = (sum_lanes(second) - sum_lanes(first)) / 2;
  product = sum_lanes(product);
  if (product == 0) return;
  const double tangent = product / (half_gap + copysign(hypot(half_gap, product), half_gap));
  const double cosine = 1 / sqrt(1 + tangent * tangent);
  rotate(a, i, j, cosine, cosine * tangent);
  rotate(v, i, j, cosine, cosine * tangent);
}

}  // namespace

void gesvj(Libraries& libraries, const MatrixRef& a, const MatrixRef& v) {
  Workspace& workspace = libraries.workspace();
  const MatrixRef products = column_major_ref(workspace.reserve(Use::partials, a.cols * a.cols), a.cols, a.cols);
  const Index rounds = (a.cols - 1) | 1;
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    syrk(libraries, a, products);
    int* const oblique = workspace.zeros<int>(Use::flags, 1);
    workspace.launch(find_oblique_kernel, divide_up(products.size(), kThreads), 0, products, oblique);
    if (workspace.download(oblique, 1)[0] == 0) return;
    for (Index round = 0; round < rounds; ++round)
      workspace.launch(round_kernel, divide_up(rounds / 2 + 1, kWarps), 0, a, v, products, round, rounds);
  }
  fail(ErrorCode::not_converged, "the singular values did not converge in ", kMostSweeps, " sweeps");
}

}  // namespace linreg::cuda
