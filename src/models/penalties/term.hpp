#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace linreg::penalties {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// What one point of a path multiplies the terms by.
struct Strength {
  double l1 = 1, l2 = 1;
};

/// What the objective adds to the squared residuals for one coefficient w: l1 |w| + l2 (w - prior)^2 / 2, within the
/// bounds. Below, g is the slope of the squared residuals along that coefficient.
struct Term {
  double l1 = 0, l2 = 0, prior = 0, lower = -kInfinity, upper = kInfinity;

  /// On columns of unit length, this holds a coefficient as firmly as infinity would, and overflows nothing.
  static constexpr double kStrongest = 1e200;

  [[nodiscard]] Term times(Strength by) const {
    const auto scaled = [](double a, double b) { return a == 0 || b == 0 ? 0 : std::min(a * b, kStrongest); };
    return {scaled(l1, by.l1), scaled(l2, by.l2), prior, lower, upper};
  }

  /// Where a coefficient lies until the data moves it.
  [[nodiscard]] double rest() const { return std::clamp(0.0, lower, upper); }
  [[nodiscard]] bool is_smooth() const { return l1 == 0 && lower == -kInfinity && upper == kInfinity; }
  [[nodiscard]] bool is_smooth_at(double w) const { return w > lower && w < upper && (w != 0 || l1 == 0); }
  [[nodiscard]] double value(double w) const { return l1 * std::abs(w) + l2 * (w - prior) * (w - prior) / 2; }

  /// The objective's slope where w has this sign.
  [[nodiscard]] double slope(double w, double g, double sign) const { return g + l2 * (w - prior) + sign * l1; }
  /// The size of the term's own parts of that slope, which sets their rounding.
  [[nodiscard]] double slope_size(double w) const { return l1 + l2 * (std::abs(w) + std::abs(prior)); }
  /// How fast the objective falls as w rises, and as it sinks.
  [[nodiscard]] double gain_up(double w, double g) const {
    return w < upper ? -slope(w, g, w < 0 ? -1 : 1) : -kInfinity;
  }
  [[nodiscard]] double gain_down(double w, double g) const {
    return w > lower ? slope(w, g, w > 0 ? 1 : -1) : -kInfinity;
  }
  /// The optimality conditions say that this is not positive.
  [[nodiscard]] double gain(double w, double g) const { return std::max(gain_up(w, g), gain_down(w, g)); }

  /// The w that minimises g w plus the term, for a positive l2: soft thresholding, and then the bounds.
  [[nodiscard]] double minimiser(double g) const {
    const double pull = l2 * prior - g;
    return std::clamp(std::abs(pull) <= l1 ? 0 : (pull - std::copysign(l1, pull)) / l2, lower, upper);
  }
};

using Terms = std::vector<Term>;

inline Terms scaled(Terms terms, Strength by) {
  for (Term& term : terms) term = term.times(by);
  return terms;
}

/// A slope under this share of the sizes of its parts is rounding. That is a hundred roundoffs.
inline constexpr double kSlopeNoise = 1e-14;
/// A fit whose slopes stay above this share has not converged.
inline constexpr double kMostSlope = 1e-10;

}  // namespace linreg::penalties
