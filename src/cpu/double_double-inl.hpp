// The arithmetic of base/double_double.hpp, in vectors.
#if defined(LINREG_CPU_DOUBLE_DOUBLE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_DOUBLE_DOUBLE_INL
#undef LINREG_CPU_DOUBLE_DOUBLE_INL
#else
#define LINREG_CPU_DOUBLE_DOUBLE_INL
#endif

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// A DoubleDouble in each lane.
struct DoubleDoubles {
  Vec high, low;
};

/// The same bits as a - b, from the multipliers, which would otherwise wait while the adders do most of the work.
HWY_INLINE Vec minus(Vec a, Vec b) { return HWY_NATIVE_FMA ? hn::NegMulAdd(b, hn::Set(kTag, 1), a) : a - b; }

HWY_INLINE DoubleDoubles two_sum(Vec a, Vec b) {
  const Vec sum = a + b;
  const Vec from_b = sum - a;
  return {sum, minus(a, sum - from_b) + minus(b, from_b)};
}

HWY_INLINE DoubleDoubles times(Vec a, DoubleDoubles b) {
  const Vec product = a * b.high;
#if HWY_NATIVE_FMA
  const Vec error = hn::MulSub(a, b.high, product);
#else
  // Dekker: halves of 26 bits multiply without rounding.
  const Vec splitter = hn::Set(kTag, 0x1p27 + 1);
  const Vec a1 = splitter * a - (splitter * a - a);
  const Vec b1 = splitter * b.high - (splitter * b.high - b.high);
  const Vec error = (a1 * b1 - product) + a1 * (b.high - b1) + (a - a1) * b1 + (a - a1) * (b.high - b1);
#endif
  return {product, hn::MulAdd(a, b.low, error)};
}

/// Leaves the halves to overlap, which is harmless over one panel.
HWY_INLINE DoubleDoubles plus(DoubleDoubles a, DoubleDoubles b) {
  const DoubleDoubles sum = two_sum(a.high, b.high);
  return {sum.high, a.low + (sum.low + b.low)};
}

HWY_INLINE DoubleDoubles times(DoubleDoubles a, DoubleDoubles b) {
  const DoubleDoubles product = times(a.high, b);
  return {product.high, hn::MulAdd(a.low, b.high, product.low)};
}

/// Makes the halves apart again.
HWY_INLINE DoubleDoubles tidied(DoubleDoubles a) { return two_sum(a.high, a.low); }
HWY_INLINE DoubleDoubles negated(DoubleDoubles a) { return {hn::Neg(a.high), hn::Neg(a.low)}; }
HWY_INLINE Vec rounded(DoubleDoubles a) { return a.high + a.low; }

/// By a step of Newton's method from the reciprocal in f64.
HWY_INLINE DoubleDoubles reciprocal(DoubleDoubles a) {
  const Vec first = hn::Set(kTag, 1) / a.high;
  const DoubleDoubles product = times(first, a);
  return {first, first * ((hn::Set(kTag, 1) - product.high) - product.low)};
}

HWY_INLINE DoubleDoubles choose(hn::Mask<Tag> mask, DoubleDoubles yes, DoubleDoubles no) {
  return {hn::IfThenElse(mask, yes.high, no.high), hn::IfThenElse(mask, yes.low, no.low)};
}

// The same in plain f64, for code that is written once for both precisions.

HWY_INLINE Vec times(Vec a, Vec b) { return a * b; }
HWY_INLINE Vec plus(Vec a, Vec b) { return a + b; }
HWY_INLINE Vec tidied(Vec a) { return a; }
HWY_INLINE Vec negated(Vec a) { return hn::Neg(a); }
HWY_INLINE Vec rounded(Vec a) { return a; }
HWY_INLINE Vec reciprocal(Vec a) { return hn::Set(kTag, 1) / a; }
HWY_INLINE Vec choose(hn::Mask<Tag> mask, Vec yes, Vec no) { return hn::IfThenElse(mask, yes, no); }

template <class Real>
HWY_INLINE Real exactly(Vec a) {
  if constexpr (std::is_same_v<Real, Vec>) {
    return a;
  } else {
    return {a, hn::Zero(kTag)};
  }
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
