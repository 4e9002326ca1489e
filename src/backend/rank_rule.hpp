// The parts of the rank rule that need no factorisation. Every kind of fit uses them to see that its rank is in no
// doubt, and leaves any other case to solve/basis.hpp. Shared by host and device.
#pragma once

#include <cstdint>
#include <cstring>

#include "backend/matrix_ref.hpp"

namespace linreg {

/// The relative error of rounding to f32, which is the most that any column is allowed.
inline constexpr double kSingleRounding = 0x1p-24;
/// Exact values have none. A relation among them is allowed this much for its own error, which refinement in
/// double-double arithmetic stays well under.
inline constexpr double kExactRounding = 0x1p-78;

/// A relation of m terms holds if its backward error is at most this times the root of m. Those that only rounding
/// broke measured 0.03 to 1.7 times the root, and those whose remainder is signal 5 times or more.
inline constexpr double kMostBackwardError = 2;
/// A term whose rounding is under this share of the largest term's does not count towards m.
inline constexpr double kLeastCountedShare = 1e-3;
/// A relation is worth testing row by row if its residual is under this many roundings of all its terms.
inline constexpr double kSuspectRoundings = 4;

/// A column of a QR factor errs by a modest multiple of the roundoff, as a share of its length. This is a thousand.
inline constexpr double kFactorNoise = 1e-13;
/// The largest residual of many rows is up to this many times their root mean square.
inline constexpr double kPeakOverMean = 4;
/// Where all terms are zero, the constant is left with its own error. It may be this share of the least terms.
inline constexpr double kConstantError = 0x1p-80;
/// The solution of least norm is well conditioned while no coefficient of a relation, in the caller's units, is above
/// this.
inline constexpr double kLargestShare = 100;

/// Values that were rounded fill the 24 bits of f32 or the 53 of f64. Even among three, all but one set in 4,096 comes
/// within four bits of that.
inline constexpr int kMostUnroundedSingleBits = 20;
inline constexpr int kMostUnroundedBits = 48;

/// An estimate of the norm of an inverse may be this many times too low.
inline constexpr double kInverseNormMargin = 4;

LINREG_HOST_DEVICE inline std::uint64_t bits_of(double value) {
  std::uint64_t word = 0;
  ::memcpy(&word, &value, sizeof word);
  return word;
}

/// As std::ilogb, at the cost of a shift.
LINREG_HOST_DEVICE inline double exponent_of(double positive) {
  return static_cast<double>(static_cast<int>(bits_of(positive) >> 52) - 1023);
}

/// What some of a column's values say of how they were rounded, whatever type holds them.
struct ColumnDigits {
  double bits = 0;           ///< The most significant bits that any has.
  double largest_whole = 0;  ///< The largest magnitude if all are whole numbers, and else DBL_MAX.
  /// Over the values that are not zero: the sum of the exponents of their weighted magnitudes, their number, and the
  /// number of those that look as if they had been rounded.
  double exponents = 0, count = 0, long_count = 0;

  auto tie() { return std::tie(bits, largest_whole, exponents, count, long_count); }

  /// From a `sample` of [s X Y], each of whose rows stands for so many. Rows of weight zero do not count.
  LINREG_HOST_DEVICE static ColumnDigits of(const MatrixRef& sample, Index column, double rows_for_each) {
    constexpr std::uint64_t kLeadingBit = std::uint64_t{1} << 52;
    ColumnDigits found;
    std::uint64_t used = 0;
    for (Index i = 0; i < sample.rows; ++i) {
      const double size = ::fabs(sample(i, column));
      if (!(sample(i, 0) > 0 && size > 0)) continue;
      const std::uint64_t significand = kLeadingBit | bits_of(size) % kLeadingBit;
      used |= significand;
      // A value of 16 bits or fewer was hardly rounded, nor was a whole number of thousands, which 125 divides.
      if (significand % (kLeadingBit >> 15) != 0 && significand % 125 != 0) found.long_count += rows_for_each;
      const bool is_whole = size >= 0x1p52 || (size + 0x1p52) - 0x1p52 == size;
      if (!is_whole || size > found.largest_whole) found.largest_whole = is_whole ? size : DBL_MAX;
      found.exponents += rows_for_each * (exponent_of(size) + exponent_of(sample(i, 0)) / 2);
      found.count += rows_for_each;
    }
    if (used != 0) found.bits = 53 - exponent_of(static_cast<double>(used & ~(used - 1)));
    return found;
  }

  void merge(const ColumnDigits& other) {
    *this = {std::max(bits, other.bits), std::max(largest_whole, other.largest_whole), exponents + other.exponents,
             count + other.count, long_count + other.long_count};
  }

  /// Rows that have decayed count for less in the usual size, and those that are to come for more.
  void decay(double factor) {
    exponents = factor * (exponents + count * std::log2(factor) / 2);
    count *= factor;
    long_count *= factor;
  }

  /// The relative error that the rank rule allows for in each value.
  [[nodiscard]] double rounding() const {
    // One long value among many short ones is no evidence of f32's coarse rounding.
    const bool fills_single = bits <= 24 && bits > kMostUnroundedSingleBits && 4 * long_count > count;
    if (fills_single) return largest_whole <= 0x1p24 ? kExactRounding : kSingleRounding;
    return bits <= kMostUnroundedBits || largest_whole <= 0x1p53 ? kExactRounding : kRoundoff;
  }

  /// The geometric mean of the weighted magnitudes, to within a factor of two. No outlier moves it far.
  [[nodiscard]] double usual_size() const { return count > 0 ? std::exp2(exponents / count + 0.5) : INFINITY; }
};

/// Whether no change of this norm can lower the rank of a matrix: by Weyl's inequality, it must be under the least
/// singular value, which is 1 / `inverse_norm`. NaN rules out nothing.
LINREG_HOST_DEVICE inline bool rules_out_dependence(double inverse_norm, double perturbation) {
  return kInverseNormMargin * inverse_norm * perturbation < 1;
}

}  // namespace linreg
