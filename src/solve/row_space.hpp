// The fit of more columns than rows by the dual equations.
//
// The fit of least norm, and every ridge fit, is a combination of the rows: w = B^T a, where B holds the weighted,
// centred rows and (B B^T + ridge I) a = y. B and its Gram matrix stay on the backend. Rows that depend on each other,
// or nearly so, are first reduced to some that do not. Whatever this cannot do to the accuracy contract, it leaves to
// ClosedForm.
#pragma once

#include <linreg/fit.hpp>

#include "solve/dual_rows.hpp"
#include "solve/row_elimination.hpp"

namespace linreg {

class RowSpace {
 public:
  /// Nothing unless they are wide, and neither few nor under a rank rule of the caller's own.
  static std::optional<DualRows> copy_rows(Passes& passes, const Options& options);

  /// Copies the rows. Gives nothing unless they are wide and independent, and all varying columns make up one
  /// dependency.
  static std::optional<RowSpace> of(Passes& passes, const Options& options);
  /// The same, but the rows may depend on each other, and a hard fit is refined from the given rows. If the options
  /// have a ridge, `solve` takes only positive penalties.
  static std::optional<RowSpace> of_any_rank(Passes& passes, const Options& options);
  /// From a copy, which it may overwrite.
  static std::optional<RowSpace> of_any_rank(Passes& passes, DualRows rows, bool is_penalised);
  /// Likewise for a stream with no more rows than columns, for `solve` alone.
  static std::optional<RowSpace> of_stream(Passes& passes, const RowFactor& factor, const Options& options);

  /// As `of_any_rank` and then `findings`, without the work that only a fit needs.
  static std::optional<Result> find_rank(Passes& passes, DualRows rows);
  /// Likewise for random combinations of even rows or of their columns, which have these `roundings`. Nothing unless
  /// their pivots fall smoothly, so that there is no clear rank.
  static std::optional<Result> find_rank_of_sketch(Passes& passes, DualRows sketch, Vector roundings);

  /// The members of Result that X decides.
  [[nodiscard]] Result findings() const;
  /// With a penalty for each target. Nothing if the error might be too large. If some targets are `chosen`, the
  /// model has only those.
  [[nodiscard]] std::optional<Result> solve(std::span<const double> penalties, double tolerance = 0,
                                            Indices chosen = {}) const;

  /// The rows of [s X Y] that have weight, with X in an orthonormal basis of them. Any subset of these rows has the
  /// same ridge predictions.
  [[nodiscard]] DenseMatrix rotated() const;
  /// From coefficients on the columns of `rotated` to those on the columns of X.
  [[nodiscard]] DenseMatrix turn_back(const Matrix& coefficients) const;
  /// The coordinates in that basis of a row of X. It leaves the part of the row that they miss.
  [[nodiscard]] Vector take_coordinates(Vector& row) const;

  [[nodiscard]] bool has_every_row() const { return weights().weights.size() == passes_.rows().count(); }
  /// An estimate of the condition of B.
  [[nodiscard]] double condition() const { return condition_; }
  [[nodiscard]] const RowWeights& weights() const { return rows_.weights; }
  /// Of the columns of [X Y].
  [[nodiscard]] const ColumnSizes& sizes() const { return rows_.sizes; }
  /// As in Basis.
  [[nodiscard]] bool is_truncated() const { return is_truncated_; }
  /// Whether some rows depend on others only to within f32's rounding.
  [[nodiscard]] bool is_coarse() const { return is_coarse_; }

  [[nodiscard]] DualEquations equations(double penalty) const;
  /// The matrix that takes a prepared target to the right side of those equations. It is empty if that is I.
  [[nodiscard]] Matrix compression() const;
  /// Whether their own estimate of the error holds for any target, with nothing to add for the rows that were dropped.
  [[nodiscard]] bool serves_any_target(const DualEquations& equations) const;

 private:
  enum class Purpose { independent_rows, any_rows, rank, rank_of_sketch };

  RowSpace(Passes& passes, DualRows rows, Purpose purpose);
  static std::optional<RowSpace> factored(RowSpace space, bool is_penalised);

  bool factor(bool is_penalised);
  bool reduce(bool is_penalised);
  bool describe(const FactorCondition& found, bool is_regular);
  /// Of each column. It samples the rows the first time.
  const Vector& roundings();
  [[nodiscard]] bool is_for_fits() const {
    return purpose_ == Purpose::independent_rows || purpose_ == Purpose::any_rows;
  }
  [[nodiscard]] std::optional<DualFits> solve_targets(double penalty, const Indices& targets, double tolerance) const;
  [[nodiscard]] double error_from_residual(const DualEquations& equations) const;

  /// The rows that the fit is a combination of: B, or what elimination has kept of it.
  [[nodiscard]] DenseMatrix basis() const { return rows_.b.share(rows_.b.block(0, 0, u_.rows, d_)); }

  Passes& passes_;
  Backend& backend_;
  DualRows rows_;
  bool intercept_;
  Purpose purpose_;
  Index d_;
  DenseMatrix gram_, u_;  // The Gram matrix of the basis is U^T U.
  std::optional<RowElimination> elimination_;
  DenseMatrix metric_;  // As in DualEquations.
  Vector roundings_;
  Index rank_ = 0;
  bool is_truncated_ = false;
  bool is_coarse_ = false;
  double condition_ = 1;
  double unit_condition_ = 1;  // With columns of unit length, for Result.
};

}  // namespace linreg
