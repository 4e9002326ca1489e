#pragma once

#include "models/groups/target_combiner.hpp"

namespace linreg {

/// Fits groups by their dual equations, as RowSpace does, but on one thread and in buffers that serve group after
/// group. Rows that depend on each other, as more rows than columns must, are first reduced to some that do not.
class WideGroup {
 public:
  WideGroup(const SmallFit& fit, TargetCombiner& combiner) : fit_(fit), combiner_(combiner) {}

  /// Writes the record of these rows in host memory. Returns false, and may have spoilt the record, unless their
  /// rank is in no doubt, and the fit meets the contract.
  bool solve(const Rows& rows, double* record);

 private:
  struct TargetFit {
    double intercept;
    double error, largest;  ///< The estimated error in any term, and the largest term.
  };

  /// Unit targets are the columns of the identity, which then take the place of Y.
  bool prepare(const Rows& rows, bool for_unit_targets);
  bool load(const Rows& rows, bool for_unit_targets);
  [[nodiscard]] bool rows_are_even() const;
  bool reduce();
  bool factor();
  void prepare_estimates();
  /// It takes all its steps, unless it `may_stop` once it meets the contract.
  TargetFit solve_target(Index t, double* coefficients, bool may_stop);
  bool combine_unit_fits(const Rows& rows, double* record);

  /// The rows of [B Y], and after them any that `reduce` has left without a part in X.
  [[nodiscard]] auto centred() { return values_.bottomRows(values_.rows() - (fit_.intercept ? 1 : 0)); }

  const SmallFit& fit_;
  TargetCombiner& combiner_;
  Indices chosen_;  // The rows that have weight.
  Vector weights_, roots_, reflector_;
  Matrix given_;    // X.
  Matrix values_;   // The centred [X Y]. An intercept clears the first row.
  Matrix turned_;   // B^T.
  Index rank_ = 0;  // The number of rows of B.
  Matrix sizes_;    // Of each column: its mean, its centred length, and its root mean square.
  Matrix gram_, u_;
  Matrix inverse_;  // The pseudo-inverse of B, transposed, if there was a reduction.
  Model unit_fits_;
  Vector peaks_;
  /// The most that rounding moves a term, for each unit of the length of the dual solution, and of the residual.
  double error_by_dual_ = 0, error_by_residual_ = 0;
  Vector dual_, step_, change_, workspace_;
};

}  // namespace linreg
