// Vectors of the instruction set being compiled. Highway includes each -inl file once for each set.
#if defined(LINREG_CPU_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_SIMD_INL
#undef LINREG_CPU_SIMD_INL
#else
#define LINREG_CPU_SIMD_INL
#endif

#include <hwy/highway.h>

#include <limits>
#include <linreg/matrix_view.hpp>

#ifndef LINREG_UNROLL
#define LINREG_UNROLL _Pragma("GCC unroll 32")
#endif

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<double>;
using Vec = hn::Vec<Tag>;
inline constexpr Tag kTag;
inline constexpr int kLanes = hn::MaxLanes(kTag);

/// Kernels hold a square of this many vectors a side in registers, of which only AVX-512 has 32.
inline constexpr int kTile = kLanes == 8 ? 4 : 3;

template <class D, class T>
HWY_INLINE hn::Vec<D> load_as_double(D d, const T* from) {
  if constexpr (sizeof(T) == sizeof(double)) {
    return hn::LoadU(d, from);
  } else {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), from));
  }
}

/// Returns 0 where the value is finite in T, and 1 elsewhere. Some targets clamp as they narrow, so it asks before.
template <class D, class T>
HWY_INLINE hn::Vec<D> store_from_double(hn::Vec<D> value, D d, T* to) {
  if constexpr (sizeof(T) == sizeof(double)) {
    hn::StoreU(value, d, to);
  } else {
    hn::StoreU(hn::DemoteTo(hn::Rebind<T, D>(), value), hn::Rebind<T, D>(), to);
  }
  return hn::IfThenZeroElse(hn::Abs(value) <= hn::Set(d, std::numeric_limits<T>::max()), hn::Set(d, 1));
}

/// Calls `use` with a width of 1 to Most as a constant, so that its loops unroll. A width of 0 makes no call.
template <int Most, class Use>
void with_width(Index width, Use use) {
  if (width == Most) return use(std::integral_constant<int, Most>());
  if constexpr (Most > 1) with_width<Most - 1>(width, use);
}

// ConcatEven and ConcatOdd go unqualified, since the scalar target neither has nor needs them.

/// Each round moves the lowest bit of an element's index to the top.
template <int Width, class D>
HWY_INLINE void transpose(D d, hn::Vec<D> (&v)[Width]) {
  if constexpr (Width > 1) {
    LINREG_UNROLL for (int round = 1; round < Width; round *= 2) {
      hn::Vec<D> next[Width];
      LINREG_UNROLL for (int i = 0; i < Width / 2; ++i) {
        next[i] = ConcatEven(d, v[2 * i + 1], v[2 * i]);
        next[i + Width / 2] = ConcatOdd(d, v[2 * i + 1], v[2 * i]);
      }
      LINREG_UNROLL for (int i = 0; i < Width; ++i) v[i] = next[i];
    }
  }
}

/// Lane i of the result is the sum of the lanes of v[i].
template <int Count, class V>
HWY_INLINE V sum_each(const V* v) {
  if constexpr (Count == 1) {
    return v[0];
  } else {
    const V low = sum_each<Count / 2>(v);
    const V high = sum_each<Count / 2>(v + Count / 2);
    return ConcatEven(hn::DFromV<V>(), high, low) + ConcatOdd(hn::DFromV<V>(), high, low);
  }
}

#if HWY_TARGET == HWY_AVX2
// AVX2 is slow to move values between the halves of a vector, so these two do it last, and once.

template <>
HWY_INLINE Vec sum_each<4>(const Vec* v) {
  const Vec low = InterleaveLower(kTag, v[0], v[1]) + InterleaveUpper(kTag, v[0], v[1]);
  const Vec high = InterleaveLower(kTag, v[2], v[3]) + InterleaveUpper(kTag, v[2], v[3]);
  return ConcatUpperLower(kTag, high, low) + ConcatLowerUpper(kTag, high, low);
}

HWY_INLINE Vec sum_each_as_double(const hn::Vec<hn::ScalableTag<float>>* v) {
  const hn::ScalableTag<float> d;
  const Vec low = BitCast(kTag, InterleaveLower(d, v[0], v[1]) + InterleaveUpper(d, v[0], v[1]));
  const Vec high = BitCast(kTag, InterleaveLower(d, v[2], v[3]) + InterleaveUpper(d, v[2], v[3]));
  const auto halves = BitCast(d, InterleaveLower(kTag, low, high)) + BitCast(d, InterleaveUpper(kTag, low, high));
  return PromoteTo(kTag, LowerHalf(halves) + UpperHalf(hn::Rebind<float, Tag>(), halves));
}
#endif

/// As `sum_each`, for kLanes vectors of f64 or of f32, which has twice the lanes on all but the scalar target.
template <class V>
HWY_INLINE Vec sum_each_as_double(const V* v) {
  const V sums = sum_each<kLanes>(v);
  if constexpr (std::is_same_v<V, Vec>) {
    return sums;
  } else if constexpr (kLanes == 1) {
    return PromoteTo(kTag, sums);
  } else {
    const V pair[] = {sums, sums};
    return PromoteTo(kTag, LowerHalf(sum_each<2>(pair)));
  }
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
