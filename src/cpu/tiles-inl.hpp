// The two register tiles that all plain arithmetic on a panel is made of. Vectors run along the rows.
#if defined(LINREG_CPU_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_TILES_INL
#undef LINREG_CPU_TILES_INL
#else
#define LINREG_CPU_TILES_INL
#endif

#include "cpu/panel-inl.hpp"
#include "cpu/prefetch.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// The room that `add_products` needs for its sums.
constexpr Index sums_size(int a, int b) { return round_up(Index{a} * b, kLanes); }
inline constexpr Index kTileSize = sums_size(kTile, kTile);

/// Adds the product of column `left + a` and column `right + b` to `sums[b * A + a]`, for a < A and b < B.
/// With Upper, only for a <= b. It takes a step for each vector of a column.
template <int A, int B, bool Upper = false, class F = NoFetches, class T>
HWY_INLINE void add_products(ColumnsOf<T> panel, Index left, Index right, double* sums, F&& fetches = {}) {
  const hn::ScalableTag<T> d;
  using V = hn::Vec<decltype(d)>;
  constexpr Index kStep = hn::MaxLanes(d);
  V sum[sums_size(A, B)];
  LINREG_UNROLL for (V& v : sum) v = hn::Zero(d);
  const Index stride = panel.stride;
  const T* u = panel.column(left);
  const T* v = panel.column(right);
  for (const T* end = u + panel.rows; u != end; u += kStep, v += kStep) {
    fetches.step();
    V held[B];
    LINREG_UNROLL for (int b = 0; b < B; ++b) held[b] = hn::Load(d, v + b * stride);
    LINREG_UNROLL for (int a = 0; a < A; ++a) {
      const V z = Upper ? held[a % B] : hn::Load(d, u + a * stride);
      LINREG_UNROLL for (int b = 0; b < B; ++b) {
        if (!Upper || a <= b) sum[b * A + a] = hn::MulAdd(z, held[b], sum[b * A + a]);
      }
    }
  }
  LINREG_UNROLL for (int i = 0; i < A * B; i += kLanes) {
    hn::StoreU(hn::LoadU(kTag, sums + i) + sum_each_as_double(sum + i), kTag, sums + i);
  }
}

/// Coefficient j of combination b lies at `data[j * step + b * next]`.
struct Coefficients {
  const double* data;
  Index step;
  Index next;
  Index first_column = 0;  ///< That coefficient 0 applies to.

  [[nodiscard]] Coefficients from(Index b) const { return {data + b * next, step, next, first_column}; }
};

/// Takes B combinations of `count` columns away from the B columns at `to`. It takes a step for each kRowGroup rows of
/// each of the `count` columns.
template <int B, class F = NoFetches>
HWY_INLINE void subtract_combinations(Columns panel, Index count, Coefficients c, Index to, F&& fetches = {}) {
  constexpr int kVectors = kRowGroup / kLanes;
  const Index stride = panel.stride;
  const Index end = panel.rows;
  for (Index i = 0; i < end; i += Index{kVectors} * kLanes) {
    const double* z = panel.column(c.first_column) + i;
    double* const out = panel.column(to) + i;
    Vec sum[B * kVectors];
    LINREG_UNROLL for (int e = 0; e < B * kVectors; ++e) {
      sum[e] = hn::Load(kTag, out + e / kVectors * stride + e % kVectors * Index{kLanes});
    }
    for (Index j = 0; j < count; ++j, z += stride) {
      fetches.step();
      Vec held[B];
      LINREG_UNROLL for (int b = 0; b < B; ++b) held[b] = hn::Set(kTag, c.data[j * c.step + b * c.next]);
      LINREG_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vec value = hn::Load(kTag, z + v * Index{kLanes});
        LINREG_UNROLL for (int b = 0; b < B; ++b) {
          sum[b * kVectors + v] = hn::NegMulAdd(value, held[b], sum[b * kVectors + v]);
        }
      }
    }
    LINREG_UNROLL for (int e = 0; e < B * kVectors; ++e) {
      hn::Store(sum[e], kTag, out + e / kVectors * stride + e % kVectors * Index{kLanes});
    }
  }
}

struct Always {
  Index count;
  Index operator()(Index /*combination*/) const { return count; }
};

/// How many calls of `subtract_combinations` the function below makes.
constexpr Index calls_for(Index number) { return number / kTile + number % kTile; }

/// Takes any `number` of combinations away from the columns at `to`. Those up to b use the first `count(b)` columns.
template <class Count, class F = NoFetches>
HWY_INLINE void subtract_all(Columns panel, Count count, Coefficients c, Index to, Index number, F&& fetches = {}) {
  Index b = 0;
  for (; b + kTile <= number; b += kTile)
    subtract_combinations<kTile>(panel, count(b + kTile - 1), c.from(b), to + b, fetches);
  for (; b < number; ++b) subtract_combinations<1>(panel, count(b), c.from(b), to + b, fetches);
}

/// Multiplies `count` columns by the inverse of an upper triangular R, whose columns are the combinations: each loses
/// its share of those before it, and is divided by the diagonal.
inline void substitute(Columns panel, Index count, Coefficients r) {
  for (Index j = 0; j < count; ++j) {
    const Index column = r.first_column + j;
    const double* const shares = r.from(j).data;
    const bool in_tile = j < count / kTile * kTile;
    if (in_tile && j % kTile == 0) subtract_combinations<kTile>(panel, j, r.from(j), column);
    if (!in_tile) subtract_combinations<1>(panel, j, r.from(j), column);
    const Vec inverse = hn::Set(kTag, 1 / shares[j * r.step]);
    double* const z = panel.column(column);
    for (Index i = 0; i < panel.rows; i += kLanes) {
      Vec value = hn::Load(kTag, z + i);
      for (Index back = in_tile ? j % kTile : 0; back > 0; --back) {
        const Vec share = hn::Set(kTag, shares[(j - back) * r.step]);
        value = hn::NegMulAdd(hn::Load(kTag, panel.column(column - back) + i), share, value);
      }
      hn::Store(value * inverse, kTag, z + i);
    }
  }
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
