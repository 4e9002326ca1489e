#pragma once

#include <linreg/model.hpp>

#include "solve/regression.hpp"

namespace linreg {

/// A dependent column as a constant plus a combination of kept columns, in the units of the frame.
struct ColumnDependency {
  Index column;
  Indices support;  ///< Positions among the kept columns.
  DoubleDoubles t;
  DoubleDouble constant;
};

struct Penalty {
  double ridge = 0;
  /// Measure each coefficient times its column's standard deviation, in the penalty and in the least norm.
  bool standardized = false;
};

/// The whole problem, restated on its independent columns.
///
/// Let the dependent columns be X_kept T plus constants. A fit v on the kept columns is matched by every w with
/// w_kept + T w_rest = v. The shortest has w_kept = (I + T T^T)^-1 v and w_rest = T^T w_kept, and its squared length
/// is v . w_kept. So ridge on all columns is a penalty on v.
class MinimumNormMap {
 public:
  /// Columns that are neither kept nor linked get the coefficient zero.
  MinimumNormMap(const Moments& moments, Indices kept, std::vector<ColumnDependency> links, Penalty penalty);

  [[nodiscard]] const Indices& kept() const { return kept_; }
  [[nodiscard]] bool is_linked() const { return !links_.empty(); }
  [[nodiscard]] Index link_count() const { return std::ssize(links_); }
  [[nodiscard]] bool is_penalised() const { return ridge_ > 0; }

  /// A bound on the error in any term of the expanded model, for each unit of error in the terms of v. Each link costs
  /// what expanding a fit does.
  [[nodiscard]] double amplification() const;

  /// Adds half the gradient of the penalty at v to `slope`, and returns the penalty.
  double add_penalty_slope(const DoubleDoubles& v, DoubleDoubles& slope) const;
  /// A matrix P such that the penalty is ||P v||^2.
  [[nodiscard]] Matrix penalty_root() const;
  /// P^-1, where there are links.
  [[nodiscard]] Matrix inverse_penalty_root() const;
  /// The diagonal that P has without links.
  [[nodiscard]] Vector penalty_diagonal() const;

  /// The model of least norm, in the caller's units, with a target for each fit. Throws Error if it overflows.
  [[nodiscard]] Model expand(std::span<const Regression> fits) const { return expand(fits, moments_); }
  /// The same, for targets that only these other moments of the same X have.
  [[nodiscard]] Model expand(std::span<const Regression> fits, const Moments& targets) const;

 private:
  [[nodiscard]] DoubleDoubles kept_share(const DoubleDoubles& v) const;
  /// A coefficient in the frame, times this factor and this power of two, is in the units of the norm.
  [[nodiscard]] double factor(Index j) const {
    return standardized_ ? moments_.norm[j] / std::sqrt(moments_.weight) : 1;
  }
  [[nodiscard]] int exponent(Index j) const { return standardized_ ? 0 : moments_.exponent(j); }

  const Moments& moments_;
  Indices kept_;
  std::vector<ColumnDependency> links_;  // With t in the units of the norm.
  double ridge_;
  bool standardized_;
  Matrix root_;  // Upper triangular, with root^T root = I + T T^T. Empty without links.
};

}  // namespace linreg
