// Which columns of a factor depend on which.
#pragma once

#include "base/host_algebra.hpp"

namespace linreg {

/// When a column counts as dependent. Take its relation v to the kept columns, with its own entry 1 and all columns
/// centred and of unit length. The column is dependent if the residual of v is under any of these bounds.
struct RankRule {
  Vector ratio;         ///< Each column's length about zero, over its centred length.
  double rounding = 0;  ///< Times the sum of |v_j| ratio_j: the input's own rounding.
  double noise = 0;     ///< Times ||v||_1: the error of the factor.
  double own = 0;       ///< Times the column's own ratio: the caller's tolerance.
  double near = 0;      ///< Times ||v||_2.

  /// Whether no column can be dependent, given an estimate of the norm of the factor's inverse. O(d).
  [[nodiscard]] bool rules_out_dependence(double inverse_norm) const;
};

/// column = sum of t_i times kept column support_i, up to the residual.
struct Relation {
  Index column;
  Indices support;  ///< Ascending positions in Pivoted::kept. Terms that the relation does not need are left out.
  Vector t;
  double residual;
};

struct Pivoted {
  Indices kept;  ///< In the order of `r`.
  Matrix r;      ///< The triangular factor of the kept columns.
  std::vector<Relation> relations;
};

/// Householder QR with column pivoting of any factor `a` with unit columns. The next pivot is the independent column
/// whose residual, times its `priority`, is largest.
Pivoted pivot(Matrix a, const RankRule& rule, const Vector& priority);

}  // namespace linreg
