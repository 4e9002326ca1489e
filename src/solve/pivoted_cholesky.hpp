#pragma once

#include "backend/algebra.hpp"

namespace linreg {

/// Cholesky with diagonal pivoting, in blocks, as in LAPACK's dpstrf (Hammarling, Higham and Lucas, 2007).
struct PivotedCholesky {
  /// Only the lower triangle of H counts. The next pivot is the column whose residual, times its `priority`, is
  /// largest among those whose residual is above `least`. Without priorities, all are equal.
  PivotedCholesky(Matrix h, double least, const Vector& priority, Backend& host);

  [[nodiscard]] Indices kept() const { return {order.begin(), order.begin() + rank}; }

  Indices order;  ///< The pivots, and then the other columns.
  Index rank = 0;
  Matrix l;        ///< Lower trapezoidal, with a column for each pivot and rows in that order.
  Vector squares;  ///< Of each column's residual beside the pivots before it, in that order.
};

}  // namespace linreg
