#pragma once

#include <linreg/fit.hpp>

namespace linreg {

/// What is known of w beforehand. A list "for each column" is empty, or has one value for all columns, or d values, or
/// d for each target in turn. A matrix has rows of d values, one after another. The intercept is always free.
struct Constraints {
  std::vector<double> lower{}, upper{};   ///< Bounds on w, for each column. They may be infinite.
  bool positive = false;                  ///< Bound all of w below by 0 as well.
  std::vector<double> equalities{};       ///< A matrix C, for C w = e. Its rows may depend on each other.
  std::vector<double> equality_values{};  ///< e: one for each row of C.

  // These shape the ridge, so `Options::ridge` must be positive.
  std::vector<double> penalty_factors{};  ///< f, for each column. Empty: 1, or 0 if there is a matrix.
  std::vector<double> penalty_matrix{};   ///< Tikhonov's matrix L, such as the differences of neighbours.
  std::vector<double> prior{};            ///< p, for each column: what the ridge shrinks towards. Empty: 0.
};

/// There are no standard errors: those of least squares do not hold at a bound or under a penalty.
struct ConstrainedResult : Model {
  Index steps = 0;   ///< How many Newton steps it took.
  Index passes = 0;  ///< How often X was read.
  DeviceKind device = DeviceKind::cpu;
};

/// For each column of y, minimises this within the bounds and the equalities:
///
///   sum_i s_i (x_i . w + b - y_i)^2 + ridge (sum_j f_j (w_j - p_j)^2 + ||L (w - p)||^2).
///
/// A coefficient at a bound equals it exactly, and the optimality conditions hold to 1e-10. Where several fits are
/// equally good, it gives one of them. With more rows than columns, it reads well-conditioned data once. Throws Error
/// as `fit` does, for constraints that cannot be met, which it names, and if it does not converge.
[[nodiscard]] LINREG_API ConstrainedResult fit_constrained(const MatrixView& x, const MatrixView& y,
                                                           const Options& options, const Constraints& constraints);

}  // namespace linreg
