// Refinement from a factor of low precision. How rough that factor is depends on the hardware and on the data, so the
// error is measured, and not predicted from a roundoff.
#pragma once

#include "solve/minimum_norm.hpp"
#include "solve/triangular_factor.hpp"

namespace linreg {

/// The time of each way to fit, for one value of X, in the units of GramRates.
struct RoughCosts {
  RoughCosts(const GramRates& rates, const Rows& rows, double tolerance);

  /// A gradient pass in double-double arithmetic, which unlike one in f64 can take only some of the targets.
  [[nodiscard]] double compensated_step(Index targets) const;

  Precision precision;
  double allowed;        ///< As `allowed_error` gives it.
  bool expects_no_step;  ///< Whether the first solutions are likely to be good enough.
  double in_f64;         ///< A Gram pass in f64.
  double plain_step;     ///< A gradient pass in f64.
  double reading;        ///< The part of any gradient pass that does not grow with the targets.
  double expected;       ///< The Gram pass in low precision, and the passes that usually follow it.
};

/// Refines the `fits` of all targets until their errors are allowed, and notes those in them. It gives up, and returns
/// false, before its passes take longer than a Gram pass in f64 would.
bool refine_rough_fits(Passes& passes, const Moments& moments, const TriangularFactor& solver,
                       const MinimumNormMap& penalty, const RoughCosts& costs, std::span<Regression> fits);

}  // namespace linreg
