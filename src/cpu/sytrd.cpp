// Householder tridiagonalisation (Golub and Van Loan, Matrix Computations, section 8.3.1). Each step multiplies the
// trailing matrix by its reflection's vector, and then gives it an update of rank two. Here the update waits for the
// next step's product, so that the two share one pass over the lower triangle.
#include <hwy/aligned_allocator.h>

#include <Eigen/Householder>

#include "base/parallel.hpp"
#include "cpu/tridiagonal.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sytrd.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// For `width` columns from `first` on, of a symmetric A whose square blocks of that width on the diagonal are stored
/// in full: A -= v w^T + w v^T, and then y += A u. Each entry is read and written once for 8 flops, so the bound is the
/// bandwidth of the cache that holds the triangle.
void update_and_multiply(double* a, Index stride, Index order, Index first, Index width, const double* v,
                         const double* w, const double* u, double* y) {
  constexpr int kColumns = kLanes == 8 ? 4 : 2;  // Each takes four registers.
  for (Index j = first; j < first + width; j += kColumns) {
    Vec vj[kColumns], wj[kColumns], uj[kColumns], dots[kColumns];
    LINREG_UNROLL for (int c = 0; c < kColumns; ++c) {
      vj[c] = hn::Set(kTag, v[j + c]);
      wj[c] = hn::Set(kTag, w[j + c]);
      uj[c] = hn::Set(kTag, u[j + c]);
      dots[c] = hn::Zero(kTag);
    }
    for (Index i = first; i < order; i += kLanes) {
      const Vec vi = hn::Load(kTag, v + i);
      const Vec wi = hn::Load(kTag, w + i);
      // Only the entries below the diagonal block stand for their mirror images too.
      const Vec ui = i < first + width ? hn::Zero(kTag) : hn::Load(kTag, u + i);
      Vec yi = hn::Load(kTag, y + i);
      LINREG_UNROLL for (int c = 0; c < kColumns; ++c) {
        double* const at = a + (j + c) * stride + i;
        const Vec entry = hn::NegMulAdd(vi, wj[c], hn::NegMulAdd(wi, vj[c], hn::Load(kTag, at)));
        hn::Store(entry, kTag, at);
        yi = hn::MulAdd(entry, uj[c], yi);
        dots[c] = hn::MulAdd(entry, ui, dots[c]);
      }
      hn::Store(yi, kTag, y + i);
    }
    LINREG_UNROLL for (int c = 0; c < kColumns; ++c) y[j + c] += hn::GetLane(hn::SumOfLanes(kTag, dots[c]));
  }
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {
namespace {

/// The lanes of the widest vector. The matrix is padded with zeros to a multiple of this.
constexpr Index kBlock = 8;
/// A pass is cut into shares by its size alone, each with a sum of its own, so the threads do not change the result.
/// A share of this many entries repays waking a thread.
constexpr Index kEntriesPerShare = 1 << 16;
constexpr Index kMostShares = 16;

}  // namespace

HWY_EXPORT(update_and_multiply);

Tridiagonal sytrd(Eigen::Ref<Matrix> a, Vector& coefficients, int threads) {
  const Index n = a.cols();
  const Index order = round_up(n, kBlock);
  const Index stride = order | kBlock;  // An odd number of cache lines keeps neighbouring columns in different sets.
  const Index columns = order + 3 + kMostShares;
  const auto memory = hwy::AllocateAligned<double>(stride * columns);
  if (!memory) throw std::bad_alloc();
  auto work = Matrix::Map(memory.get(), stride, columns);
  work.setZero().topLeftCorner(n, n) = a;
  auto v = work.col(order);  // The update that waits is v w^T + w v^T.
  auto w = work.col(order + 1);
  auto u = work.col(order + 2);
  auto sums = work.rightCols(kMostShares);

  Tridiagonal t{Vector(n), Vector(n - 1)};
  coefficients.resize(n - 1);
  for (Index k = 0; k < n; ++k) {
    const Index rest = n - k - 1;
    const auto below = [&](auto&& column) { return column.segment(k + 1, rest); };
    t.diagonal[k] = work(k, k) - 2 * v[k] * w[k];
    if (rest == 0) break;
    below(u) = below(work.col(k)) - w[k] * below(v) - v[k] * below(w);
    // What is left of a singular matrix can shrink at every step, down to where its squares lose their digits.
    if (below(u).norm() < kRoundoff * kRoundoff) below(u).setZero();
    below(u).makeHouseholderInPlace(coefficients[k], t.subdiagonal[k]);
    u[k + 1] = 1;
    u[k] = v[k] = w[k] = 0;
    below(a.col(k)) = below(u);

    const Index shares = std::clamp(rest * rest / 2 / kEntriesPerShare, Index{1}, kMostShares);
    const int parts = static_cast<int>(std::min<Index>(shares, threads));
    sums.leftCols(shares).setZero();
    for_each_part(parts, [&](int part) {
      for (Index block = (k + 1) / kBlock; block < order / kBlock; ++block) {
        const Index share = block % shares;
        if (share % parts != part) continue;
        HWY_DYNAMIC_DISPATCH(update_and_multiply)
        (work.data(), stride, order, block * kBlock, kBlock, v.data(), w.data(), u.data(), sums.col(share).data());
      }
    });
    below(v) = below(u);
    below(w) = coefficients[k] * sums.block(k + 1, 0, rest, shares).rowwise().sum();
    below(w) -= coefficients[k] / 2 * below(w).dot(below(v)) * below(v);
  }
  return t;
}

}  // namespace linreg::cpu
#endif
