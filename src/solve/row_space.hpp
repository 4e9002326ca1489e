// The fit of more columns than rows by the dual equations, for rows that are far from depending on each other.
//
// The fit of least norm, and every ridge fit, is a combination of the rows: w = B^T a, where B holds the weighted,
// centred rows and (B B^T + ridge I) a = y. B and its Gram matrix stay on the backend. Whatever this cannot do to the
// accuracy contract, it leaves to ClosedForm.
#pragma once

#include <linreg/fit.hpp>

#include "data/passes.hpp"
#include "solve/dual_equations.hpp"

namespace linreg {

class RowSpace {
 public:
  /// Copies the rows. Gives nothing unless they are wide and independent, and all varying columns make up one
  /// dependency.
  static std::optional<RowSpace> of(Passes& passes, const Options& options);

  /// With a penalty for each target. Nothing if the error might be too large.
  [[nodiscard]] std::optional<Result> solve(std::span<const double> penalties) const;

  /// The rows of [s X Y] that have weight, with X in an orthonormal basis of them. Any subset of these rows has the
  /// same ridge predictions.
  [[nodiscard]] DenseMatrix rotated() const;
  [[nodiscard]] bool has_every_row() const { return values_.rows == passes_.rows().count(); }
  /// An estimate of the condition of B.
  [[nodiscard]] double condition() const { return condition_; }
  [[nodiscard]] const RowWeights& weights() const { return weights_; }
  [[nodiscard]] DualEquations equations(double penalty) const;

 private:
  RowSpace(Passes& passes, bool intercept);

  bool drop_weightless_rows();
  bool centre();
  bool factor();
  [[nodiscard]] bool is_connected() const;
  bool judge_unit_columns();
  /// B S B^T over every so many columns, for a weight on each column, or none.
  [[nodiscard]] DenseMatrix row_products(Index step, const MatrixRef& weights) const;
  bool solve_targets(double penalty, const Indices& targets, Model& model) const;

  /// The number of rows of B. With an intercept, a Householder reflection has cleared the first row of the copy.
  [[nodiscard]] Index rank() const { return values_.rows - (intercept_ ? 1 : 0); }
  /// Columns of [B y].
  [[nodiscard]] DenseMatrix columns(Index first, Index count) const {
    return values_.share(values_.block(values_.rows - rank(), 1 + first, rank(), count));
  }

  Passes& passes_;
  Backend& backend_;
  bool intercept_;
  Index d_, k_;
  DenseMatrix values_;         // [s X Y], and later [s B y].
  DenseMatrix given_targets_;  // Y.
  RowWeights weights_;
  ColumnSizes sizes_;     // Of the columns of [X Y].
  DenseMatrix gram_, u_;  // B B^T = U^T U.
  double condition_ = 1;
  double unit_condition_ = 1;  // With columns of unit length, for Result.
};

}  // namespace linreg
