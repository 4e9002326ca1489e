#include "cpu/factorizations.hpp"

#include <Eigen/Cholesky>
#include <Eigen/QR>

#include "base/views.hpp"

namespace linreg::cpu {
namespace {

using Block = Eigen::Ref<Matrix>;

/// Eigen takes blocks of up to this many columns.
constexpr Index kLeaf = 32;
/// A larger triangle is halved, since its substitution would not stay in the second cache as a product does.
constexpr Index kMostSubstituted = 256;

/// U transposed, and reversed both ways, which is upper triangular again. U X = B is X' U' = B' in such matrices.
MatrixView turned(const Eigen::Ref<const Matrix>& u) {
  return strided(u.data() + (u.cols() - 1) * (u.outerStride() + 1), u.cols(), u.cols(), -u.outerStride(), -1);
}

// NOLINTBEGIN(performance-unnecessary-value-param): a Ref is written through.
/// Overwrites B with U^-1 B, or with `transposes` U^-T B.
void solve_triangle(const Eigen::Ref<const Matrix>& u, bool transposes,
                    Block b,  // NOLINT(misc-no-recursion): as below.
                    int threads) {
  if (u.cols() <= kMostSubstituted) {
    if (!transposes) b.colwise().reverseInPlace();
    trsm(view_of_dense(b.transpose()), transposes ? MatrixView(view_of_dense(u)) : turned(u), Part::all, threads);
    if (!transposes) b.colwise().reverseInPlace();
    return;
  }
  const Index first = round_up(u.cols() / 2, kLeaf);
  const Index rest = u.cols() - first;
  const auto across = u.topRightCorner(first, rest);
  Block top = b.topRows(first);
  Block bottom = b.bottomRows(rest);
  if (transposes) {
    solve_triangle(u.topLeftCorner(first, first), true, top, threads);
    gemm(-1, view_of_dense(across.transpose()), view_of_dense(top), view_of_dense(bottom), Part::all, threads);
    solve_triangle(u.bottomRightCorner(rest, rest), true, bottom, threads);
  } else {
    solve_triangle(u.bottomRightCorner(rest, rest), false, bottom, threads);
    gemm(-1, view_of_dense(across), view_of_dense(bottom), view_of_dense(top), Part::all, threads);
    solve_triangle(u.topLeftCorner(first, first), false, top, threads);
  }
}

bool factor_upper(Block h, int threads) {  // NOLINT(misc-no-recursion): it halves the order.
  if (h.cols() <= kLeaf) return Eigen::LLT<Block, Eigen::Upper>(h).info() == Eigen::Success;
  const Index first = round_up(h.cols() / 2, kLeaf);
  const Index rest = h.cols() - first;
  if (!factor_upper(h.topLeftCorner(first, first), threads)) return false;
  Block across = h.topRightCorner(first, rest);
  const OutputView below = view_of_dense(across.transpose());
  solve_triangle(h.topLeftCorner(first, first), true, across, threads);
  gemm(-1, below, view_of_dense(across), view_of_dense(h.bottomRightCorner(rest, rest).transpose()), Part::triangle,
       threads);
  return factor_upper(h.bottomRightCorner(rest, rest), threads);
}

// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

Matrix gram_of(const Eigen::Ref<const Matrix>& a, int threads) {
  Matrix gram = Matrix::Zero(a.cols(), a.cols());
  gemm(1, view_of_dense(a.transpose()), view_of_dense(a), view_of_dense(gram), Part::triangle, threads);
  gram.triangularView<Eigen::StrictlyUpper>() = gram.transpose();
  return gram;
}

// Solving U X = I, and not X U = I, keeps whitened rows nearest to orthonormal.
Matrix inverse_of_upper(const Eigen::Ref<const Matrix>& u, int threads) {
  const Index order = u.cols();
  Matrix inverse = Matrix::Identity(order, order);
  if (order == 0) return inverse;
  trsm(view_of_dense(inverse.transpose()), turned(u), Part::triangle, threads);
  std::ranges::reverse(span_of(inverse));
  return inverse;
}

bool cholesky_on_host(Index order, std::span<double> h, std::span<double> b, int threads) {
  auto u = Matrix::Map(h.data(), order, order);
  if (!factor_upper(u, threads)) return false;
  solve_normal(u, Matrix::Map(b.data(), order, std::ssize(b) / order), threads);
  return true;
}

void solve_normal(const Eigen::Ref<const Matrix>& u, Eigen::Ref<Matrix> b, int threads) {
  if (b.cols() < 4 || u.cols() < 16) {
    for (auto column : b.colwise()) linreg::solve_normal(u, column);
    return;
  }
  solve_triangle(u, true, b, threads);
  solve_triangle(u, false, b, threads);
}

// Together they are I - V T^T V^T, where T^-1 has their coefficients' inverses on its diagonal, and V^T V above it.
// NOLINTNEXTLINE(performance-unnecessary-value-param): a Ref is written through.
void apply_reflections(Matrix v, const Eigen::ArrayXd& coefficients, Eigen::Ref<Matrix> to, int threads) {
  v = v * (coefficients != 0).cast<double>().matrix().asDiagonal();
  Matrix inverse_t = gram_of(v, 1);
  inverse_t.diagonal() = (coefficients != 0).select(coefficients.inverse(), 1.0);
  Matrix shares = product(to.transpose(), v, threads);
  trsm(view_of_dense(shares), view_of_dense(inverse_t), Part::all, threads);
  gemm(-1, view_of_dense(v), view_of_dense(shares.transpose()), view_of_dense(to), Part::all, threads);
}

Matrix qr_triangle(const Eigen::Ref<const Matrix>& tall, int threads) {
  const Index cols = tall.cols();
  Indices starts(tall.rows(), cols);
  for (Index j = cols; j-- > 0;) {
    for (Index i = 0; i < tall.rows(); ++i) starts[i] = tall(i, j) != 0 ? j : starts[i];
  }
  Indices order = first_indices(tall.rows());
  if (cols > kLeaf) std::ranges::stable_sort(order, {}, [&](Index i) { return starts[i]; });
  Matrix a = tall(order, Eigen::all);
  Index end = cols > kLeaf ? 0 : a.rows();  // The rows from here on are zero so far.
  for (Index j = 0; j < cols; j += kLeaf) {
    const Index width = std::min(kLeaf, cols - j);
    while (end < a.rows() && (end < j + width || starts[order[end]] < j + width)) ++end;
    Block left = a.block(j, j, end - j, width);
    const Eigen::HouseholderQR<Block> in_place(left);
    if (j + width == cols) break;
    apply_reflections(left.triangularView<Eigen::UnitLower>(), in_place.hCoeffs(),
                      a.block(j, j + width, end - j, cols - j - width), threads);
  }
  return a.topRows(cols).triangularView<Eigen::Upper>();
}

}  // namespace linreg::cpu
