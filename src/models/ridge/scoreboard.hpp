// The scores of a ridge search, and the choice among them. Every route of the search fills in one of these.
#pragma once

#include <linreg/ridge.hpp>

#include "base/host_algebra.hpp"
#include "base/rows.hpp"

namespace linreg {

inline bool has_folds(const RidgeOptions& ridge) {
  return ridge.validation == Validation::k_fold || ridge.validation == Validation::k_fold_r_squared;
}

/// Throws Error unless there are enough folds that have weight.
void check_folds(Index with_weight);

/// Penalties that span these squared singular values: from one that changes the fit by a ten-thousandth, to one that
/// leaves a hundredth of it.
std::vector<double> usual_penalties(const Vector& squares);

/// The score of generalized cross-validation (Golub, Heath and Wahba, 1979) is the mean squared residual times this.
/// `spare_rows` is the number of rows less that of the singular values and the intercept.
double generalized_inflation(const Vector& squares, double penalty, Index rows, Index spare_rows);

struct FoldScore {
  Matrix squares;    ///< The weighted sum of squared errors, for each target and penalty.
  Vector variances;  ///< Of each target.
  double weight = 0;
};

/// It is given squares of targets that were multiplied by their `scales`, so that no unit of y overflows. A matrix has
/// a row for each target, and a column for each of `penalties()`.
class Scoreboard {
 public:
  Scoreboard(const RidgeOptions& ridge, std::vector<double> penalties, Vector scales, const Rows& rows);

  /// Ascending.
  [[nodiscard]] std::span<const double> penalties() const { return ascending_; }
  [[nodiscard]] const Vector& scales() const { return scales_; }

  /// Give it either the mean squared errors, or each fold in turn. Without validation, give it nothing.
  void set(Matrix scores) { scores_ = std::move(scores); }
  void add(const FoldScore& fold);

  /// All members but the fit and the path.
  [[nodiscard]] RidgeResult choose() &&;

 private:
  [[nodiscard]] Matrix in_given_order(const Matrix& scores) const;
  [[nodiscard]] Matrix in_callers_units(const Matrix& squares) const;

  const RidgeOptions& ridge_;
  Vector scales_;
  Indices order_;
  std::vector<double> ascending_;
  Matrix scores_;
  double total_ = 1;  // What divides the scores: for folds, their weight or their number.
  RidgeResult out_;
};

}  // namespace linreg
