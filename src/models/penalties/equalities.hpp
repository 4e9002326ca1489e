#pragma once

#include <linreg/constrained.hpp>

#include "models/penalties/bounds.hpp"
#include "models/penalties/path.hpp"

namespace linreg::penalties {

/// A matrix from its rows of so many values. Throws Error if they are not whole rows, or not finite.
Matrix matrix_of(const std::vector<double>& values, Index features, const char* name);

/// The constraints C w = e.
class Equalities {
 public:
  /// Throws Error if they cannot be met within the bounds, and names those that conflict.
  Equalities(const Constraints& constraints, const Bounds& bounds, Index features, Index targets,
             const Workers& workers);

  [[nodiscard]] bool empty() const { return c_.rows() == 0; }

  /// The solution for each target, by the method of multipliers (Hestenes, 1969; Powell, 1969): the equalities become
  /// heavy rows of the least-squares problem, and their targets move by what each solution misses, until that is
  /// rounding. So rows that repeat, and vertices at which more bounds meet than need to, take no code of their own.
  /// It adds to `steps`.
  Matrix solve(Design& design, PathRequest request, const Workers& workers, Index& steps) const;

 private:
  /// e - C w with every digit, and the sum of the sizes of its terms.
  [[nodiscard]] std::pair<double, double> miss(Index row, Index target, const Vector& w) const;
  void check_feasible(Index targets, const Workers& workers);

  const Bounds& bounds_;
  Matrix c_;
  Matrix e_;  // For each target.
};

}  // namespace linreg::penalties
