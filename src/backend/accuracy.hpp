// The accuracy rule: when a solution of the normal equations can be trusted without refinement. Tall fits, wide fits
// and the small fits of groups differ in how they estimate an error, and all judge it here. Shared by host and device.
#pragma once

#include <limits>

#include "base/double_double.hpp"

namespace linreg {

/// The contract allows each term an error of this share of the largest term or target.
inline constexpr double kContractError = 1e-11;
/// An estimate made before any refinement may be 50 times too low.
inline constexpr double kSafeError = kContractError / 50;
inline constexpr double kEstimateMargin = kContractError / kSafeError;

/// NaN does not meet it.
LINREG_HOST_DEVICE inline bool meets_contract(double estimated_error, double largest_term) {
  return estimated_error <= kSafeError * largest_term;
}

/// The share of the largest term that an error may be, under Options::tolerance.
inline double allowed_error(double tolerance) { return tolerance > 0 ? tolerance : kContractError; }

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

/// How far to trust solutions with a factor U of H, which has a unit diagonal.
struct FactorError {
  /// For `gram_condition`: U is the Cholesky factor of the plain Gram matrix.
  static constexpr double kFromGram = std::numeric_limits<double>::infinity();

  double sensitivity;     ///< As above.
  double peak_excess;     ///< As `excess_of_peaks` gives it.
  double inverse_norm;    ///< Of U^-1.
  double gram_condition;  ///< Of the last Gram matrix that was factored to get U. It is 1 for a QR factor.

  /// The error in any term of a scaled solution, for a right-hand side that was summed in f64 against this target.
  [[nodiscard]] LINREG_HOST_DEVICE double of_fit(double target_length, double length) const {
    return normal_equations_error(peak_excess * sensitivity, target_length, length);
  }

  /// The error in any term, for a scaled solution c of this length, where U c has the other.
  ///
  /// A Cholesky factor is exact for H + E, with E of the order of the roundoff, so c errs by H^-1 E c. A QR factor is
  /// exact for columns that moved by E, which gives the smaller H^-1 (U^T E + E^T U) c. Re-orthogonalising adds to that
  /// the error of its last Cholesky factor, in the norm ||U c||.
  [[nodiscard]] LINREG_HOST_DEVICE double of_solution(double length, double fitted_length) const {
    if (gram_condition == kFromGram) return sensitivity * length;
    return sensitivity * ::fmin(length, length / inverse_norm + fitted_length * (1 + gram_condition / inverse_norm));
  }

  /// The error that no step of refinement removes: the compensated gradient's own rounding, which is the roundoff times
  /// that of a sum in f64. This bound is not low, as estimates can be, and so needs none of their margin.
  [[nodiscard]] LINREG_HOST_DEVICE double of_compensated_gradient(double residual_squares) const {
    return kRoundoff * sensitivity * ::sqrt(residual_squares);
  }
};

/// Steps of refinement whose estimated errors no longer shrink are the gradient's own rounding.
LINREG_HOST_DEVICE inline bool converges(double error, double last_error) { return error < 0.5 * last_error; }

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
