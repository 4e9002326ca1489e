// The pass behind leverages, robust errors, intervals and leave-one-out, and its arithmetic on one row.
//
// For a row z = [1 x] as the frame sees it, unweighted:
//   q = z basis,   g_v = sum_j gains(j, v) q_j^2,   r_c = y_t - z . coefficients(c),  where t = c mod k.
#pragma once

#include "base/views.hpp"

namespace linreg {

/// What becomes of each row.
enum class Sink {
  diagnostics,  ///< Writes each r, and then s g_0.
  intervals,    ///< Writes both bounds for each target. There is no y, and g_1 > 1 makes them NaN.
  meat,         ///< For each target, sums (q score)^T (q score): a square, of which the lower triangle counts.
  runs,         ///< For each run of rows and each target, sums q score.
  left_out,     ///< Sums s (r_c / (1 - s g_v))^2, where v = c / k. Lists the pivotal rows instead, judged by g_0.
};

/// Matrices are column-major.
struct Projection {
  Frame frame{0};
  Sink sink = Sink::diagnostics;
  Index targets = 0;
  std::vector<double> basis{}, gains{}, coefficients{};
  int power = 0;  ///< For `score`.
  /// For intervals: a multiplier for each target, and then a variance for each.
  std::vector<double> spreads{};

  auto tie() { return std::tie(frame, sink, targets, basis, gains, coefficients, power, spreads); }
  [[nodiscard]] bool writes_rows() const { return sink == Sink::diagnostics || sink == Sink::intervals; }
  [[nodiscard]] Index width(Index p) const { return std::ssize(basis) / p; }
  [[nodiscard]] Index variants(Index p) const { return std::ssize(gains) / width(p); }
  [[nodiscard]] Index models(Index p) const { return std::ssize(coefficients) / p; }
};

struct Projected {
  std::vector<double> sums;
  std::vector<Index> pivotal;
  bool finite = true;  ///< Whether all residuals that were written from are.

  auto tie() { return std::tie(sums, pivotal, finite); }
  void merge(const Projected& other) {
    sums.resize(std::max(sums.size(), other.sums.size()));
    for (std::size_t i = 0; i < other.sums.size(); ++i) sums[i] += other.sums[i];
    pivotal.insert(pivotal.end(), other.pivotal.begin(), other.pivotal.end());
    finite = finite && other.finite;
  }
};

/// s r / (1 - leverage)^(power / 2). A row that the fit must pass through says nothing of its own noise.
LINREG_HOST_DEVICE inline double score(double s, double r, double g, int power) {
  if (s == 0 || power == 0) return s == 0 ? 0 : s * r;
  const double rest = 1 - s * g;
  return rest < 1e-10 ? kUnknown : s * r / (power == 1 ? ::sqrt(rest) : rest);
}

/// Whether 1 - leverage is too small to keep its digits.
LINREG_HOST_DEVICE inline bool is_pivotal(double s, double g) { return s > 0 && 1 - s * g < 1e-6; }

LINREG_HOST_DEVICE inline double left_out_square(double s, double r, double g) {
  const double error = r / (1 - s * g);
  return s == 0 ? 0 : s * error * error;
}

/// Output `column` of a row. `r` and `g` give the row's values by number.
template <class R, class G>
LINREG_HOST_DEVICE double row_output(Sink sink, Index targets, const double* spreads, Index column, double s, R r,
                                     G g) {
  if (sink == Sink::diagnostics) return column < targets ? r(column) : s == 0 ? 0 : s * g(0);
  const Index t = column / 2;
  const double half_width = g(1) > 1 ? kUnknown : spreads[t] * ::sqrt(g(0) + spreads[targets + t]);
  return (column % 2 == 0 ? -half_width : half_width) - r(t);
}

}  // namespace linreg
