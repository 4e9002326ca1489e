// The product of a large A with a few columns, on A where it lies: as tiles of dot products if its rows are in runs,
// and else as sums of its columns. It reads A once, and the rest from the second cache.
#include "cpu/dots.hpp"

#include "base/parallel.hpp"
#include "cpu/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dots.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// kTile rows of A from `top` on, of which the last repeats at the edge, with B columns of B from `left` on.
template <int B>
void add_tile(double sign, const MatrixRef& a, const MatrixRef& b, const MatrixRef& c, Index top, Index left) {
  const double* rows[kTile];
  LINREG_UNROLL for (int i = 0; i < kTile; ++i) rows[i] = &a(std::min(top + i, a.rows - 1), 0);
  // Each tile of these rows fetches some of the next.
  const Index ahead = (kTile + left % kTile) * a.row_stride * Index{sizeof(double)};
  const Index turn = left / kTile % kTile;
  const double* const columns = &b(0, left);
  const Index stride = b.col_stride;
  const Index whole = a.cols / kLanes * kLanes;
  Vec sum[kTile * B];
  LINREG_UNROLL for (Vec& v : sum) v = hn::Zero(kTag);
  for (Index l = 0; l < whole; l += kLanes) {
    prefetch(address_of(rows[turn] + l) + ahead);
    Vec held[B];
    LINREG_UNROLL for (int j = 0; j < B; ++j) held[j] = hn::LoadU(kTag, columns + j * stride + l);
    LINREG_UNROLL for (int i = 0; i < kTile; ++i) {
      const Vec value = hn::LoadU(kTag, rows[i] + l);
      LINREG_UNROLL for (int j = 0; j < B; ++j) sum[i * B + j] = hn::MulAdd(value, held[j], sum[i * B + j]);
    }
  }
  double totals[kTile * B];
  LINREG_UNROLL for (int e = 0; e < kTile * B; ++e) totals[e] = hn::GetLane(hn::SumOfLanes(kTag, sum[e]));
  for (Index i = 0; i < std::min<Index>(kTile, a.rows - top); ++i) {
    for (Index j = 0; j < B; ++j) {
      for (Index l = whole; l < a.cols; ++l) totals[i * B + j] += a(top + i, l) * b(l, left + j);
      c(top + i, left + j) += sign * totals[i * B + j];
    }
  }
}

/// So many columns of A are added at once, over so many rows. Those stay in the first cache for all columns of C.
constexpr int kColumns = 8;
constexpr Index kRun = 512;

void add_columns(double sign, const MatrixRef& a, const MatrixRef& b, const MatrixRef& c) {
  const Index whole = a.rows / kLanes * kLanes;
  const Index ahead = kColumns * a.col_stride * Index{sizeof(double)};
  for (Index first = 0; first < a.cols; first += kColumns) {
    const double* columns[kColumns];  // The last repeats at the edge, with a factor of 0.
    LINREG_UNROLL for (int l = 0; l < kColumns; ++l) columns[l] = &a(0, std::min(first + l, a.cols - 1));
    for (Index j = 0; j < c.cols; ++j) {
      Vec factors[kColumns];
      LINREG_UNROLL for (int l = 0; l < kColumns; ++l) factors[l] =
          hn::Set(kTag, first + l < a.cols ? sign * b(first + l, j) : 0);
      double* const out = &c(0, j);
      const double* const fetched = columns[j % kColumns];
      for (Index i = 0; i < whole; i += kLanes) {
        prefetch(address_of(fetched + i) + ahead);
        Vec sum = hn::LoadU(kTag, out + i);
        LINREG_UNROLL for (int l = 0; l < kColumns; ++l) sum =
            hn::MulAdd(hn::LoadU(kTag, columns[l] + i), factors[l], sum);
        hn::StoreU(sum, kTag, out + i);
      }
      for (Index i = whole; i < a.rows; ++i) {
        for (int l = 0; l < kColumns; ++l) out[i] += columns[l][i] * hn::GetLane(factors[l]);
      }
    }
  }
}

}  // namespace

void add_dots(double sign, const MatrixRef& a, const MatrixRef& b, const MatrixRef& c, int threads) {
  const int parts = useful_threads(Rows::of_shape(a.rows, a.cols, 0), static_cast<double>(b.cols) / 16, threads);
  const Index share = round_up(divide_up(a.rows, parts), Index{kTile} * kLanes);
  for_each_part(parts, [&](int part) {
    const Index end = std::min(a.rows, (part + 1) * share);
    for (Index top = part * share; top < end && a.col_stride != 1; top += kRun) {
      const Index count = std::min(kRun, end - top);
      add_columns(sign, a.block(top, 0, count, a.cols), b, c.block(top, 0, count, c.cols));
    }
    for (Index top = part * share; top < end && a.col_stride == 1; top += kTile) {
      Index left = 0;
      for (; left + kTile <= b.cols; left += kTile) add_tile<kTile>(sign, a, b, c, top, left);
      for (; left < b.cols; ++left) add_tile<1>(sign, a, b, c, top, left);
    }
  });
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(add_dots);

bool suits_dots(const MatrixRef& a, const MatrixRef& b, const MatrixRef& c) {
  constexpr Index kLeastDepth = 256;          // Shorter products spend their time adding up lanes.
  constexpr Index kMostInB = Index{1} << 16;  // Half a megabyte.
  constexpr Index kMostDots = 64;
  constexpr Index kMostSums = 16;
  constexpr Index kLeastRowsForSums = 4096;  // With fewer, the columns of A lie close enough to pack at full speed.
  if (a.cols < kLeastDepth || b.size() > kMostInB) return false;
  if (a.col_stride == 1) return b.row_stride == 1 && b.cols <= kMostDots;
  return a.row_stride == 1 && c.row_stride == 1 && b.cols <= kMostSums && a.rows >= kLeastRowsForSums;
}

void add_dots(double sign, const MatrixRef& a, const MatrixRef& b, const MatrixRef& c, int threads) {
  HWY_DYNAMIC_DISPATCH(add_dots)(sign, a, b, c, threads);
}

}  // namespace linreg::cpu
#endif
