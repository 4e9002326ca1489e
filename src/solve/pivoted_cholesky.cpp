#include "solve/pivoted_cholesky.hpp"

#include "base/interrupt.hpp"

namespace linreg {
namespace {

/// So many pivots are taken out of the rest by one product, which covers its triangle in strips of the other width.
constexpr Index kPivotsInBlock = 48;
constexpr Index kStrip = 256;

/// Exchanges rows and columns i < j of a symmetric matrix that is held in its lower triangle.
void swap_symmetric(Matrix& h, Index i, Index j) {
  h.row(i).head(i).swap(h.row(j).head(i));
  std::swap(h(i, i), h(j, j));
  h.col(i).segment(i + 1, j - i - 1).swap(h.row(j).segment(i + 1, j - i - 1).transpose());
  h.col(i).tail(h.rows() - j - 1).swap(h.col(j).tail(h.rows() - j - 1));
}

}  // namespace

PivotedCholesky::PivotedCholesky(Matrix h, double least, const Vector& priority, Backend& host)
    : order(first_indices(h.cols())), squares(h.diagonal()) {
  const Index n = h.cols();
  const auto score = [&](Index i) {
    return squares[i] > least * least ? std::sqrt(squares[i]) * (priority.size() > 0 ? priority[order[i]] : 1) : -1;
  };
  for (Index first = 0; rank < n; ++rank) {
    if (rank == first + kPivotsInBlock) {
      poll_interrupt();
      for (Index left = rank; left < n; left += kStrip) {
        const Index width = std::min(kStrip, n - left);
        host.gemm(-1, ref_of(h).block(left, first, n - left, kPivotsInBlock),
                  ref_of(h).block(left, first, width, kPivotsInBlock).transposed(), 1,
                  ref_of(h).block(left, left, n - left, width));
      }
      first = rank;
    }
    Index best = 0;
    if (Vector::NullaryExpr(n - rank, [&](Index i) { return score(rank + i); }).maxCoeff(&best) < 0) break;
    if (best > 0) {
      swap_symmetric(h, rank, rank + best);
      std::swap(order[rank], order[rank + best]);
      std::swap(squares[rank], squares[rank + best]);
    }
    const Index below = n - rank - 1;
    auto column = h.col(rank).tail(below);
    column.noalias() -=
        h.block(rank + 1, first, below, rank - first) * h.row(rank).segment(first, rank - first).transpose();
    column /= h(rank, rank) = std::sqrt(squares[rank]);
    squares.tail(below) -= column.cwiseAbs2();
  }
  h.conservativeResize(n, rank);
  l = std::move(h);
  l.triangularView<Eigen::StrictlyUpper>().setZero();
}

}  // namespace linreg
