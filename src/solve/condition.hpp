#pragma once

#include <optional>

#include "backend/algebra.hpp"

namespace linreg {

/// Solves with H = U^T U, and estimates how far to trust that, in O(d^2) on the backend that holds U.
///
/// The norms come from a few steps of power iteration, and so are low. The lengths of all rows of H^-1 come at once
/// from its products with a few random vectors z, since (a . z)^2 averages ||a||^2 (Kenney and Laub, 1994).
class ConditionEstimate {
 public:
  static constexpr Index kProbes = 4;

  /// Room for a factor of this order, which is not 0, and so many right-hand sides.
  ConditionEstimate(Backend& backend, Index order, Index right_sides = 0);

  /// To be filled in before `queue`.
  [[nodiscard]] MatrixRef right_sides() const { return work_.columns(0, count_); }
  /// Queues all the work and its download, and waits for nothing.
  void queue(const MatrixRef& u, bool with_norm);

  // These wait.

  [[nodiscard]] auto solutions() const { return results().leftCols(count_); }
  /// H^-1 times the probes.
  [[nodiscard]] auto responses() const { return results().middleCols<kProbes>(count_); }
  /// Of U^-1. It is infinite if U is singular, or its factorisation failed.
  [[nodiscard]] double inverse_norm() const;
  /// Of U, if it was asked for.
  [[nodiscard]] std::optional<double> norm() const;

 private:
  [[nodiscard]] Eigen::Map<Matrix, 0, Eigen::OuterStride<>> results() const;

  Index count_;
  DenseMatrix work_;  // The solutions, the responses, and the last vector of each power iteration.
  DenseMatrix on_host_;
  bool with_norm_ = false;
};

/// An estimate of ||U|| alone.
double estimate_norm(const DenseMatrix& u);

}  // namespace linreg
