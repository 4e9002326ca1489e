// The triangular factor of a sparse X, from its Gram matrix in double-double arithmetic.
#include "cpu/prefetch.hpp"
#include "cpu/sparse_frames.hpp"
#include "cpu/sparse_passes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sparse_factor.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/double_double-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// Multiples of its own diagonal that outweigh the rounding errors of a Gram matrix in double-double arithmetic. Their
/// roots, which they add to the factor's errors, are under `kFactorNoise`.
constexpr std::array kDiagonalShifts{1.6e-29, 1e-27};
/// The factorisation takes this many rows at a time, which stay in the second cache.
constexpr Index kFactorRows = 16;

/// The lower triangle of Z^T S Z, from exact products.
Sums sum_precise_triangle(const SparseLines& x, const Rows& rows, const Frame& frame) {
  return sum_rows(x, row_start(rows.columns()), steps_of_pairs(x, rows), [&](Range share, DoubleDouble* sums) {
    for_each_framed_row(x, share, rows, frame, [sums](Index /*row*/, double s, std::span<Entry> z) {
      weigh_and_sort(s, z);
      for (std::size_t a = 0; a < z.size(); ++a) {
        for (std::size_t b = 0; b <= a; ++b) prefetch(address_of(sums + row_start(z[a].column) + z[b].column));
      }
      for (std::size_t a = 0; a < z.size(); ++a) {
        DoubleDouble* const cells = sums + row_start(z[a].column);
        for (std::size_t b = 0; b <= a; ++b) cells[z[b].column] += two_product(z[a].value, z[b].value);
      }
    });
  });
}

/// The lower triangular Cholesky factor L in double-double arithmetic, by rows. Rounded to f64, it is as accurate as
/// the factor of a QR factorisation (Yamazaki, Tomov and Dongarra, 2015).
class PreciseCholesky {
 public:
  PreciseCholesky(const Sums& gram, Index order, double shift)
      : gram_(gram.data()),
        order_(order),
        shift_(shift),
        stride_(round_up(order, kLanes)),
        rows_(2 * order * stride_) {}

  /// Returns false if a pivot is not positive. That of a column of zeros may be zero.
  bool run(int threads) {
    const Index height = kFactorRows * threads;
    for (Index top = 0; top < order_; top += height) {
      const Index bottom = std::min(order_, top + height);
      for_each_part(top == 0 ? 1 : threads, [&](int part) {
        const Index first = top + part * kFactorRows;
        for (Index j = 0; j < top; ++j) {
          for (Index i = first; i < std::min(bottom, first + kFactorRows); ++i) eliminate(i, j);
        }
      });
      for (Index i = top; i < bottom; ++i) {
        for (Index j = top; j < i; ++j) eliminate(i, j);
        const DoubleDouble own = gram_[row_start(i) + i];
        if (own.high == 0) continue;
        const DoubleDouble square = own + DoubleDouble{shift_ * own.high} - dot(i, i);
        if (!(square.high > 0)) return false;
        const double root = std::sqrt(square.high);
        set(i, i, {root, (square - two_product(root, root)).high / (2 * root)});
      }
    }
    return true;
  }

  [[nodiscard]] DoubleDouble at(Index i, Index j) const {
    return {rows_[2 * i * stride_ + j], rows_[(2 * i + 1) * stride_ + j]};
  }

 private:
  void set(Index i, Index j, DoubleDouble value) {
    const DoubleDouble apart = linreg::two_sum(value.high, value.low);
    rows_[2 * i * stride_ + j] = apart.high;
    rows_[(2 * i + 1) * stride_ + j] = apart.low;
  }

  /// Of rows i and j, before column j. From there on, row i still has zeros.
  [[nodiscard]] DoubleDouble dot(Index i, Index j) const {
    const auto load = [&](Index row, Index col) {
      const double* const high = &rows_[2 * row * stride_ + col];
      return DoubleDoubles{hn::LoadU(kTag, high), hn::LoadU(kTag, high + stride_)};
    };
    DoubleDoubles sum{hn::Zero(kTag), hn::Zero(kTag)};
    for (Index col = 0; col < j; col += kLanes) sum = plus(sum, times(load(i, col), load(j, col)));
    HWY_ALIGN double high[kLanes];
    HWY_ALIGN double low[kLanes];
    hn::Store(sum.high, kTag, high);
    hn::Store(sum.low, kTag, low);
    DoubleDouble total;
    for (int lane = 0; lane < kLanes; ++lane) add(total, {high[lane], low[lane]});
    return total;
  }

  void eliminate(Index i, Index j) {
    const DoubleDouble pivot = at(j, j);
    if (pivot.high == 0) return;
    const DoubleDouble rest = gram_[row_start(i) + j] - dot(i, j);
    const double quotient = rest.high / pivot.high;
    set(i, j, {quotient, (rest - pivot * quotient).high / pivot.high});
  }

  const DoubleDouble* gram_;
  Index order_;
  double shift_;
  Index stride_;
  std::vector<double> rows_;  // The high parts of each, and then the low ones.
};

}  // namespace

bool sparse_factor(const SparseLines& x, const Rows& rows, const Frame& frame, const MatrixRef& r) {
  const Sums sums = sum_precise_triangle(x, rows, frame);
  for (const double shift : kDiagonalShifts) {
    PreciseCholesky lower(sums, r.rows, shift);
    if (!lower.run(x.threads())) continue;
    for (Index j = 0; j < r.cols; ++j) {
      for (Index i = 0; i < r.rows; ++i) r(i, j) = lower.at(j, i).high;
    }
    return true;
  }
  return false;
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(sparse_factor);

bool factor(const SparseLines& x, const Rows& rows, const Frame& frame, const MatrixRef& r) {
  return HWY_DYNAMIC_DISPATCH(sparse_factor)(x, rows, frame, r);
}

}  // namespace linreg::cpu
#endif
