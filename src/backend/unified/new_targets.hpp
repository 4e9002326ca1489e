// Unified kernels that take new targets to the right-hand sides of a kept factor.
#pragma once

#include "backend/accuracy.hpp"
#include "backend/unified/moments.hpp"

namespace linreg::unified {

/// The frame of a CrossRequest: that of [1 X] as it is given, and for each target a shift by its median and a scale
/// that brings it near 1.
struct TargetFrames {
  MatrixRef sample;  ///< Of [s Y].
  MatrixRef of_predictors;
  bool intercept;
  MatrixRef out;
  /// Each target's largest magnitude, if a scan has found it. Otherwise the sample's stands for it.
  MatrixRef largest{};

  [[nodiscard]] constexpr MatrixRef domain() const { return out.col(0); }
  LINREG_HOST_DEVICE void operator()(Index column, Index /*j*/) const {
    const Index p = of_predictors.rows;
    if (column < p) {
      out(column, 0) = of_predictors(column, 0);
      out(column, 1) = of_predictors(column, 1);
      return;
    }
    const Index t = column - p;
    double most = largest.data ? largest[t] : 0;
    for (Index i = 0; i < sample.rows; ++i) {
      if (sample(i, 0) > 0) most = ::fmax(most, ::fabs(sample(i, 1 + t)));
    }
    Medians{sample, out.block(p - 1, 1, sample.cols, 1)}(1 + t, 0);
    out(column, 0) = unit_scale(most);
    out(column, 1) = intercept ? out(column, 1) * out(column, 0) : 0;
  }
};

/// What Backend::cross_products says of one target, in the terms of Moments.
struct TargetMoments {
  /// `weight` is the sum of the weights.
  LINREG_HOST_DEVICE TargetMoments(const MatrixRef& sums, const MatrixRef& frame, Index t, double weight,
                                   bool intercept) {
    const Index p = sums.rows - 2;
    scale = frame(p + t, 0);
    shift = frame(p + t, 1);
    offset = intercept ? sums(0, t) / weight : 0;
    norm = ::sqrt(sums(p, t));
    const double centre = shift + offset;
    typical = ::sqrt(::fmax(0.0, sums(p, t) / weight - offset * offset) + centre * centre);
    is_finite = sums(p + 1, t) >= 0;
    is_in_range = is_finite && norm <= DBL_MAX && (sums(p + 1, t) == 0 || is_within(typical, kMagnitudeRange));
  }

  double scale, shift, offset;
  /// The length about the shift and not the centre, since that is what the rounding of the sums goes by.
  double norm;
  double typical;
  bool is_finite, is_in_range;
};

/// The centred products of the chosen columns of X with each target, times their factors.
struct RightSides {
  MatrixRef sums;  ///< Of Backend::cross_products.
  Selection columns;
  MatrixRef offsets;  ///< Of the chosen columns.
  MatrixRef out;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  constexpr void operator()(Index i, Index t) const {
    out(i, t) = (sums(1 + columns.index(i), t) - offsets[i] * sums(0, t)) * columns.factor(i);
  }
};

/// The chosen rows of each target, times the scale that brings the largest of them near 1. The scale is NaN for a
/// target that is not finite in any row.
struct GatherTargets {
  Rows in;
  Selection rows;
  MatrixRef out, scales;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  template <class Lanes>
  LINREG_HOST_DEVICE void operator()(Index t, Lanes lanes) const {
    const auto value = [&](Index i) { return element(in.y, rows.index(i), t); };
    const auto zero_if_finite = [&](Index i) {
      return in.masked && is_left_out(element(in.weights, i, 0)) ? 0 : 0 * element(in.y, i, t);
    };
    const double scale = unit_scale(lanes.largest(out.rows, [&](Index i) { return ::fabs(value(i)); })) +
                         lanes.sum(in.y.rows, zero_if_finite);
    lanes.each(out.rows, [&](Index i) { out(i, t) = value(i) * scale; });
    lanes.each(1, [&](Index /*i*/) { scales[t] = scale; });
  }
};

}  // namespace linreg::unified
