// A fit is linear in its target. So a group with many more targets than rows is fitted once for each column of the
// identity, and all its targets come from one product with those unit fits.
#pragma once

#include <linreg/fit.hpp>

#include "backend/algebra.hpp"
#include "backend/small_fit.hpp"

namespace linreg {

/// Lists the rows that have weight. Returns false if there are none, or another has a bad value.
bool choose_weighted_rows(const Rows& rows, Indices& chosen);

class TargetCombiner {
 public:
  TargetCombiner(const SmallFit& fit, Backend& host) : fit_(fit), host_(host) {}

  /// Whether unit fits are the faster way for so many rows. They give no statistics.
  static bool serves(const SmallFit& fit, Index rows) {
    constexpr Index kLeastTargetsForEachRow = 3;
    return !fit.statistics && fit.k >= kLeastTargetsForEachRow * rows;
  }

  /// Writes the coefficients and intercepts, from the unit fits of the `chosen` rows. Their `errors` are estimated as
  /// `meets_contract` takes them, and are at random to each other. Returns whether all fits meet the contract.
  bool combine(const Rows& rows, const Indices& chosen, const Model& units, const Vector& errors, double* record);

  /// Writes the record, from the unit fits that `solve` finds for rows with other targets. Returns as above.
  bool solve(const Rows& rows, double* record, const std::function<Result(const Rows&)>& solve);

 private:
  const SmallFit& fit_;
  Backend& host_;
  Matrix targets_;
};

}  // namespace linreg
