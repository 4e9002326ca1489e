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

/// Adds the product of column `left + a` and column `right + b` to `sums[b * A + a]`, for a < A and b < B.
/// With Upper, only for a <= b.
template <int A, int B, bool Upper = false>
HWY_INLINE void add_products(const Panel& panel, Index left, Index right, double* sums, Fetches fetches = {}) {
  Vec sum[sums_size(A, B)];
  LINREG_UNROLL for (Vec& v : sum) v = hn::Zero(kTag);
  const Index stride = panel.stride();
  const double* u = panel.column(left);
  const double* v = panel.column(right);
  for (const double* end = u + panel.padded(); u != end; u += kLanes, v += kLanes) {
    fetches.step();
    Vec held[B];
    LINREG_UNROLL for (int b = 0; b < B; ++b) held[b] = hn::Load(kTag, v + b * stride);
    LINREG_UNROLL for (int a = 0; a < A; ++a) {
      const Vec z = Upper ? held[a % B] : hn::Load(kTag, u + a * stride);
      LINREG_UNROLL for (int b = 0; b < B; ++b) {
        if (!Upper || a <= b) sum[b * A + a] = hn::MulAdd(z, held[b], sum[b * A + a]);
      }
    }
  }
  LINREG_UNROLL for (int i = 0; i < A * B; i += kLanes) {
    hn::StoreU(hn::LoadU(kTag, sums + i) + sum_each<kLanes>(sum + i), kTag, sums + i);
  }
}

/// Coefficient j of combination b lies at `data[j * step + b * next]`.
struct Coefficients {
  const double* data;
  Index step;
  Index next;
  Index first_column = 0;  ///< That coefficient 0 applies to.
};

/// Takes B combinations of `count` columns away from the B columns at `to`.
template <int B>
HWY_INLINE void subtract_combinations(const Panel& panel, Index count, Coefficients c, Index to, Fetches fetches = {}) {
  constexpr int kVectors = B == 1 || kTile == 4 ? 4 : 2;
  const Index stride = panel.stride();
  const Index end = panel.padded();
  for (Index i = 0; i < end; i += Index{kVectors} * kLanes) {
    const double* z = panel.column(c.first_column) + i;
    double* const out = panel.column(to) + i;
    Vec sum[B * kVectors];
    LINREG_UNROLL for (int e = 0; e < B * kVectors; ++e) {
      sum[e] = hn::Load(kTag, out + e / kVectors * stride + e % kVectors * Index{kLanes});
    }
    for (Index j = 0; j < count; ++j, z += stride) {
      fetches.step();
      LINREG_UNROLL for (int e = 0; e < B * kVectors; ++e) {
        const Vec coefficient = hn::Set(kTag, c.data[j * c.step + e / kVectors * c.next]);
        sum[e] = hn::NegMulAdd(hn::Load(kTag, z + e % kVectors * Index{kLanes}), coefficient, sum[e]);
      }
    }
    LINREG_UNROLL for (int e = 0; e < B * kVectors; ++e) {
      hn::Store(sum[e], kTag, out + e / kVectors * stride + e % kVectors * Index{kLanes});
    }
  }
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
