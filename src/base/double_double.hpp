// Double-double arithmetic (Dekker, 1971): unevaluated sums of two doubles, good to about 32 digits. Shared by host and
// device code.
// It relies on each operation being rounded as written, hence -ffp-contract=off.
#pragma once

#include <cmath>

#ifdef __CUDACC__
#define LINREG_HOST_DEVICE __host__ __device__
#else
#define LINREG_HOST_DEVICE
#endif

namespace linreg {

/// The relative error of one f64 operation.
inline constexpr double kRoundoff = 0x1p-53;

struct DoubleDouble {
  double high = 0.0;
  double low = 0.0;
};

/// a + b, exactly (Knuth).
LINREG_HOST_DEVICE inline DoubleDouble two_sum(double a, double b) {
  const double sum = a + b;
  const double from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

/// a * b, exactly.
LINREG_HOST_DEVICE inline DoubleDouble two_product(double a, double b) {
#ifdef __CUDA_ARCH__
  const double product = __dmul_rn(a, b);  // nvcc never fuses this into a later addition.
#else
  const double product = a * b;
#endif
  return {product, ::fma(a, b, -product)};
}

LINREG_HOST_DEVICE inline DoubleDouble operator+(DoubleDouble a, DoubleDouble b) {
  const DoubleDouble sum = two_sum(a.high, b.high);
  return two_sum(sum.high, sum.low + (a.low + b.low));
}

LINREG_HOST_DEVICE inline DoubleDouble operator*(DoubleDouble a, double b) {
  const DoubleDouble product = two_product(a.high, b);
  return {product.high, product.low + a.low * b};
}

LINREG_HOST_DEVICE inline DoubleDouble operator*(DoubleDouble a, DoubleDouble b) {
  const DoubleDouble product = a * b.high;
  return {product.high, product.low + a.high * b.low};
}

LINREG_HOST_DEVICE inline DoubleDouble operator-(DoubleDouble a) { return {-a.high, -a.low}; }
LINREG_HOST_DEVICE inline DoubleDouble operator-(DoubleDouble a, DoubleDouble b) { return a + -b; }
LINREG_HOST_DEVICE inline DoubleDouble& operator+=(DoubleDouble& a, DoubleDouble b) { return a = a + b; }
LINREG_HOST_DEVICE inline DoubleDouble& operator-=(DoubleDouble& a, DoubleDouble b) { return a = a - b; }
LINREG_HOST_DEVICE inline double rounded(DoubleDouble a) { return a.high + a.low; }

/// a * 2^exponent.
inline DoubleDouble times_two_to(DoubleDouble a, int exponent) {
  return exponent == 0 ? a : DoubleDouble{std::ldexp(a.high, exponent), std::ldexp(a.low, exponent)};
}

}  // namespace linreg
