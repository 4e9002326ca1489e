// The accuracy rule: when a solution of the normal equations can be trusted without refinement. Tall fits, wide fits
// and the small fits of groups differ in how they estimate an error, and all judge it here. Shared by host and device.
#pragma once

#include "base/double_double.hpp"

namespace linreg {

/// The contract allows each term an error of this share of the largest term or target.
inline constexpr double kContractError = 1e-11;
/// An estimate made before any refinement may be 50 times too low.
inline constexpr double kSafeError = kContractError / 50;

/// NaN does not meet it.
LINREG_HOST_DEVICE inline bool meets_contract(double estimated_error, double largest_term) {
  return estimated_error <= kSafeError * largest_term;
}

/// The contract measures a coefficient's error against its column's largest magnitude, which no sum gives. Four
/// standard deviations from the centre stand for it.
LINREG_HOST_DEVICE inline double estimated_peak(double centre, double standard_deviation) {
  return ::fabs(centre) + 4 * standard_deviation;
}

/// A light row can hold a value far above those peaks and hardly show in the sums: by the root of the ratio of the mean
/// weight to its own. The margin of `kSafeError` covers a factor of ten.
LINREG_HOST_DEVICE inline double excess_of_peaks(double mean_weight, double light_weight) {
  return ::fmax(1.0, ::sqrt(mean_weight / light_weight) / 10);
}

/// The first-order bound for the normal equations H c = b, scaled to a unit diagonal (Higham, Accuracy and Stability of
/// Numerical Algorithms, 2002, section 20.4). Rounding moves b by the roundoff times the target's length, and H c by
/// the roundoff times the length of c. `sensitivity` is the most that a move of the roundoff changes any term.
LINREG_HOST_DEVICE inline double normal_equations_error(double sensitivity, double target_norm, double solution_norm) {
  return sensitivity * (target_norm + solution_norm);
}

/// A residual sum of squares that comes from the Gram matrix is a difference of numbers as large as the square of the
/// target's length plus the solution's. Above this share of that, it keeps ten digits.
inline constexpr double kLeastResidualShare = 1e-6;

LINREG_HOST_DEVICE inline bool residual_squares_keep_digits(double squares, double target_norm, double solution_norm) {
  return squares >= kLeastResidualShare * (target_norm + solution_norm) * (target_norm + solution_norm);
}

/// A Jacobi SVD takes two columns to be orthogonal under this cosine. It is above the rounding of their product, up to
/// a million rows.
inline constexpr double kOrthogonalCosine = 1e-13;

/// Within these factors of 1, weighted squares and the squares of their ratios stay inside the range of f64, and what
/// underflows in a sum is too small to matter.
inline constexpr double kMagnitudeRange = 0x1p160;
inline constexpr double kWeightRange = 0x1p100;

/// The power of two that brings a magnitude near 1, or 1 for zero.
LINREG_HOST_DEVICE inline double unit_scale(double magnitude) {
  constexpr int kMostPower = 1000;  // It leaves the scale and its inverse normal numbers.
  const int power = magnitude > 0 ? ::ilogb(magnitude) : 0;
  return ::ldexp(1.0, power > kMostPower ? -kMostPower : power < -kMostPower ? kMostPower : -power);
}

/// NaN and zero are out of range.
LINREG_HOST_DEVICE inline bool is_within(double value, double range) { return value >= 1 / range && value <= range; }

}  // namespace linreg
