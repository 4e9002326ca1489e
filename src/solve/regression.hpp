#pragma once

#include <optional>

#include "solve/moments.hpp"

namespace linreg {

/// One column of [X Y] as a constant plus a combination of columns of X, in the units of the frame.
/// The coefficients are double-doubles, so that corrections below their last digit are not lost.
struct Regression {
  /// Takes the intercept that is best for `slopes`. `on` must outlive it.
  Regression(const Moments& moments, Index of, std::span<const Index> on, const Vector& slopes);

  /// Adds `step` to w, and moves b so that the mean residual falls by `mean_residual`.
  void advance(const Moments& moments, const Vector& step, double mean_residual = 0);

  /// The largest term or target, which the accuracy contract measures errors against, and the smallest term.
  [[nodiscard]] double largest_term(const Moments& moments) const;
  [[nodiscard]] double smallest_term(const Moments& moments) const;
  /// The most that this step changes a term.
  [[nodiscard]] double largest_change(const Moments& moments, const Vector& step) const;
  /// The weighted sum of the squares of all terms and targets, which sets the rounding of residuals in plain f64.
  [[nodiscard]] double term_squares(const Moments& moments) const;

  /// Appends the p coefficients that give its fitted values from [1 X] as the frame shifts it.
  void append_dense(const Moments& moments, std::vector<double>& to) const;

  Index target;
  std::span<const Index> columns;
  DoubleDoubles w;
  DoubleDouble b;
  /// The weighted sum of squared residuals, where refinement has found it.
  std::optional<double> squares{};
  /// An estimate of the error that is left in any term.
  double error = 0;
};

/// The coefficients of regressions on the same columns, side by side.
Matrix slopes_of(std::span<const Regression> regressions);

/// As Result::estimated_error.
double worst_error(std::span<const Regression> fits, const Moments& moments);

/// Half the gradient of the weighted residual sum of squares.
struct Slope {
  DoubleDoubles centred;  ///< (X - centre)^T S r.
  double mean_residual;   ///< Zero without an intercept.
  double squares;         ///< r^T S r.

  /// r^T S r after a Newton step, if the slope before any penalty was added to `centred` is `plain`.
  [[nodiscard]] double squares_after(const Moments& moments, const Vector& step,
                                     const Eigen::Ref<const Vector>& plain) const {
    return std::max(0.0,
                    squares + step.dot(2 * plain - rounded(centred)) - moments.weight * mean_residual * mean_residual);
  }
};

/// Their residuals, each with the constant first, then the target, then the columns; and the frame that those need.
Combinations residuals_of(std::span<Regression* const> regressions);
Frame unshifted(Frame frame);

/// The slopes of all `regressions`, with every digit, from one compensated pass.
std::vector<Slope> exact_slopes(Passes& passes, const Moments& moments, std::span<Regression* const> regressions);
/// Those of fits to targets, from a pass in plain f64, which runs at the speed of memory. None if the rows no longer
/// exist, or need extreme scaling. Without `subtract_y`, they are the slopes for targets of zero, numbered from 0.
std::vector<Slope> plain_slopes(Passes& passes, const Moments& moments, std::span<Regression* const> regressions,
                                bool subtract_y = true);

}  // namespace linreg
