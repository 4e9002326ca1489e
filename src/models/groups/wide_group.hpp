#pragma once

#include "backend/algebra.hpp"
#include "backend/small_fit.hpp"

namespace linreg {

/// Fits groups with no more rows than columns by their dual equations, as RowSpace does, but on one thread and in
/// buffers that serve group after group.
class WideGroup {
 public:
  explicit WideGroup(const SmallFit& fit) : fit_(fit) {}

  /// Writes the record of these rows in host memory. Returns false, and may have spoilt the record, unless they are
  /// wide, their rank is in no doubt, and the fit meets the contract.
  bool solve(const Rows& rows, double* record);

 private:
  bool load(const Rows& rows);
  bool factor();
  bool solve_target(Index t, double* record);

  const SmallFit& fit_;
  Indices chosen_;  // The rows that have weight.
  Vector weights_, roots_, reflector_;
  Matrix values_, turned_;  // The centred [X Y], and its transpose. An intercept clears the first row.
  Matrix sizes_;            // Of each column: its mean, its centred length, and its root mean square.
  Matrix gram_, u_;
  Vector dual_, step_, change_;
};

}  // namespace linreg
