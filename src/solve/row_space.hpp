// The fit of more columns than rows by the dual equations.
//
// The fit of least norm, and every ridge fit, is a combination of the rows: w = B^T a, where B holds the weighted,
// centred rows and (B B^T + ridge I) a = y. B and its Gram matrix stay on the backend. Rows that depend on each other,
// or nearly so, are first reduced to some that do not. Whatever this cannot do to the accuracy contract, it leaves to
// ClosedForm.
#pragma once

#include <linreg/fit.hpp>

#include "data/passes.hpp"
#include "solve/dual_equations.hpp"
#include "solve/row_elimination.hpp"

namespace linreg {

struct RowFactor;

class RowSpace {
 public:
  /// Copies the rows. Gives nothing unless they are wide and independent, and all varying columns make up one
  /// dependency.
  static std::optional<RowSpace> of(Passes& passes, const Options& options);
  /// The same, but the rows may depend on each other, and a hard fit is refined from the given rows. If the options
  /// have a ridge, `solve` takes only positive penalties.
  static std::optional<RowSpace> of_any_rank(Passes& passes, const Options& options);
  /// Likewise for a stream with no more rows than columns, for `solve` alone. The rows of its factor stand for B.
  static std::optional<RowSpace> of_stream(Passes& passes, const RowFactor& factor, const Options& options);

  /// With a penalty for each target. Nothing if the error might be too large.
  [[nodiscard]] std::optional<Result> solve(std::span<const double> penalties, double tolerance = 0) const;

  /// The rows of [s X Y] that have weight, with X in an orthonormal basis of them. Any subset of these rows has the
  /// same ridge predictions.
  [[nodiscard]] DenseMatrix rotated() const;
  /// From coefficients on the columns of `rotated` to those on the columns of X.
  [[nodiscard]] DenseMatrix turn_back(const Matrix& coefficients) const;
  /// The coordinates in that basis of a row of X. It leaves the part of the row that they miss.
  [[nodiscard]] Vector take_coordinates(Vector& row) const;

  [[nodiscard]] bool has_every_row() const { return values_.rows == passes_.rows().count(); }
  /// An estimate of the condition of B.
  [[nodiscard]] double condition() const { return condition_; }
  [[nodiscard]] const RowWeights& weights() const { return weights_; }
  /// Of the columns of [X Y].
  [[nodiscard]] const ColumnSizes& sizes() const { return sizes_; }
  [[nodiscard]] DualEquations equations(double penalty) const;

 private:
  RowSpace(Passes& passes, bool intercept, DenseMatrix values);
  static std::optional<RowSpace> of_rows(Passes& passes, const Options& options, bool takes_any_rank);

  bool drop_weightless_rows();
  bool centre();
  bool factor(bool is_penalised);
  bool reduce(bool is_penalised);
  [[nodiscard]] bool rows_are_even() const;
  [[nodiscard]] bool is_connected() const;
  [[nodiscard]] double estimate_unit_condition() const;
  [[nodiscard]] std::optional<DualFits> solve_targets(double penalty, const Indices& targets, double tolerance) const;
  [[nodiscard]] double error_from_residual(const DualEquations& equations) const;
  /// Undoes the reflection: from columns with an entry for each row of B to those with one for each row of the copy.
  [[nodiscard]] Matrix reflect_back(const Matrix& columns) const;

  /// The number of rows of B. With an intercept, a Householder reflection has cleared the first row of the copy.
  [[nodiscard]] Index height() const { return values_.rows - (intercept_ ? 1 : 0); }
  /// Columns of [B y].
  [[nodiscard]] DenseMatrix columns(Index first, Index count) const {
    return values_.share(values_.block(values_.rows - height(), 1 + first, height(), count));
  }
  /// The rows that the fit is a combination of: B, or what elimination has kept of it.
  [[nodiscard]] DenseMatrix basis() const { return values_.share(columns(0, d_).block(0, 0, u_.rows, d_)); }

  Passes& passes_;
  Backend& backend_;
  bool intercept_;
  bool takes_any_rank_ = false;
  Index d_, k_;
  DenseMatrix values_;         // [s X Y], and later [s B y].
  DenseMatrix given_targets_;  // Y.
  RowWeights weights_;
  ColumnSizes sizes_;
  DenseMatrix gram_, u_;  // The Gram matrix of the basis is U^T U.
  std::optional<RowElimination> elimination_;
  DenseMatrix metric_;  // As in DualEquations.
  Index rank_ = 0;
  bool is_truncated_ = false;  // As in Basis.
  double condition_ = 1;
  double unit_condition_ = 1;  // With columns of unit length, for Result.
};

}  // namespace linreg
