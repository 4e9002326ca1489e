// The fast way to fit more columns than rows, for rows that are far from depending on each other.
//
// The fit of least norm, and every ridge fit, is a combination of the rows: w = B^T a, where B holds the weighted,
// centred rows and (B B^T + ridge I) a = y. Whatever this cannot do to the accuracy contract, it leaves to ClosedForm.
#pragma once

#include <linreg/fit.hpp>

#include "base/host_algebra.hpp"
#include "data/passes.hpp"

namespace linreg {

class RowSpace {
 public:
  /// Copies the rows, unless their shape or the options rule this way out.
  RowSpace(Passes& passes, const Options& options);

  /// Whether the rows are independent, and all varying columns make up one dependency. The rest needs that.
  [[nodiscard]] bool is_regular() const { return regular_; }

  /// With a penalty for each target. Nothing if the error might be too large.
  [[nodiscard]] std::optional<Result> solve(std::span<const double> penalties) const;

  /// The rows of [s X Y] that have weight, with X in an orthonormal basis of them. Any subset of these rows has the
  /// same ridge predictions.
  [[nodiscard]] Matrix rotated() const;
  [[nodiscard]] bool has_every_row() const { return n_ == passes_.rows().count(); }
  /// An estimate of the condition of B.
  [[nodiscard]] double condition() const { return condition_; }

 private:
  bool drop_weightless_rows();
  bool centre(double rounding);
  bool factor(double rounding);
  [[nodiscard]] bool is_connected() const;
  bool judge_unit_columns();
  /// B S B^T over every so many columns, for a weight on each column, or none.
  [[nodiscard]] Matrix row_products(Index step, const Vector& weights) const;
  bool solve_targets(double penalty, const Indices& targets, Model& model) const;

  /// From this column on, the copy holds B and then y. With an intercept, a reflection has cleared their first row.
  [[nodiscard]] auto columns(Index first, Index count) const {
    return Matrix::Map(values_.data(), n_, 1 + d_ + k_).bottomRows(rank_).middleCols(1 + first, count);
  }
  /// Multiplies by the reflection, which is its own inverse.
  void reflect(Eigen::Ref<Vector> column) const;

  Passes& passes_;
  Index n_, d_, k_, rank_;
  std::vector<double> values_;
  Matrix given_;                    // [s Y].
  Vector roots_, mirror_;           // Of the weights; and the reflection's normal, of length sqrt(2).
  Vector means_, norms_, typical_;  // Of the columns of [X Y], as in Moments.
  Matrix gram_, u_;                 // B B^T = U^T U.
  double condition_ = 1;
  double unit_condition_ = 1;  // For Result.
  bool regular_ = false;
};

}  // namespace linreg
