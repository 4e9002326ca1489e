// The passes behind leverages, robust errors, intervals and leave-one-out, and their arithmetic on one row.
#pragma once

#include <variant>

#include "backend/dense_matrix.hpp"
#include "backend/frame.hpp"

namespace linreg {

/// What those passes first find for each row z = [1 x], as the frame sees it and unweighted:
///
///   q = z basis,   g_v = sum_j gains(j, v) q_j^2,   r_c = y_t - z . coefficients(c),  where t = c mod targets.
///
/// If the basis makes the weighted columns orthonormal and the gains are 1, then s g is the row's leverage. The
/// matrices are packed.
struct Projection {
  Frame frame{0};
  Index targets = 0;
  DenseMatrix basis{}, gains{}, coefficients{};

  auto tie() { return std::tie(frame, targets, basis, gains, coefficients); }
  [[nodiscard]] Index width() const { return basis.cols; }
  [[nodiscard]] Index variants() const { return gains.cols; }
  [[nodiscard]] Index models() const { return coefficients.cols; }
};

/// A row's residuals, and then its leverage. In this and the next, `r` and `g` give the row's values by number.
struct DiagnosticsOutput {
  Index targets;
  bool masked = false;  ///< As in Rows.

  template <class R, class G>
  LINREG_HOST_DEVICE double operator()(Index column, double s, R r, G g) const {
    if (masked && is_left_out(s)) return column < targets ? kUnknown : 0;
    return column < targets ? r(column) : s == 0 ? 0 : s * g(0);
  }
};

/// The lower and upper bound for each target. There is no y, so -r is the prediction. g_0 is its variance, and g_1 > 1
/// says that the row breaks a dependency that held in the data, which leaves the bounds unknown.
struct IntervalOutput {
  MatrixRef multipliers;      ///< For each target: from a standard deviation to half the interval's width.
  MatrixRef noise_variances;  ///< For each target: that of a new y of weight 1, or 0 for a confidence interval.

  template <class R, class G>
  LINREG_HOST_DEVICE double operator()(Index column, double s, R r, G g) const {
    const Index t = column / 2;
    const double noise = noise_variances[t] == 0 ? 0 : noise_variances[t] / s;
    const double half_width = g(1) > 1 ? kUnknown : multipliers[t] * ::sqrt(g(0) + noise);
    return (column % 2 == 0 ? -half_width : half_width) - r(t);
  }
};

using RowOutput = std::variant<DiagnosticsOutput, IntervalOutput>;

/// A leverage nearer to 1 than this is 1 but for rounding: the fit must pass through that row.
inline constexpr double kForcedRowGap = 1e-10;

/// s r / (1 - leverage)^(power / 2). The power is 0 for HC0 and HC1, 1 for HC2, and 2 for HC3 (MacKinnon and White,
/// 1985). A row that the fit must pass through says nothing of its own noise.
LINREG_HOST_DEVICE inline double robust_score(double s, double r, double g, int leverage_power) {
  if (s == 0 || leverage_power == 0) return s == 0 ? 0 : s * r;
  const double rest = 1 - s * g;
  return rest < kForcedRowGap ? kUnknown : s * r / (leverage_power == 1 ? ::sqrt(rest) : rest);
}

/// Below this, 1 - leverage has lost six digits to cancellation, and the row is called pivotal.
inline constexpr double kPivotalRowGap = 1e-6;

LINREG_HOST_DEVICE inline bool is_pivotal(double s, double g) { return s > 0 && 1 - s * g < kPivotalRowGap; }

/// The weighted square of a row's error when it is left out of the fit (Allen's PRESS residual, 1974).
LINREG_HOST_DEVICE inline double left_out_square(double s, double r, double g) {
  const double error = r / (1 - s * g);
  return s == 0 ? 0 : s * error * error;
}

struct LeftOutErrors {
  /// For each model c, the sum of `left_out_square` with g_v, where v = c / targets, over the rows that are not
  /// pivotal.
  std::vector<double> sums;
  std::vector<Index> pivotal;  ///< Judged by g_0.

  auto tie() { return std::tie(sums, pivotal); }
  void merge(const LeftOutErrors& other) {
    sums.resize(std::max(sums.size(), other.sums.size()));
    for (std::size_t i = 0; i < other.sums.size(); ++i) sums[i] += other.sums[i];
    pivotal.insert(pivotal.end(), other.pivotal.begin(), other.pivotal.end());
  }
};

}  // namespace linreg
