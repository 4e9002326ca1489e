// The rank of wide data whose rows depend on each other, or nearly so.
//
// Block Gram-Schmidt with pivoting factors the rows of B, reordered, as L C. L is unit lower trapezoidal with modest
// entries. The rows of C may differ greatly in length, but are far from dependent once that is scaled away, so their
// Gram matrix serves a fit however ill-conditioned B is. A Gram matrix resolves only a few digits. So each round keeps
// the rows that it resolves, takes them out of the rest, and sums the products of what is left afresh.
#pragma once

#include "backend/algebra.hpp"

namespace linreg {

class RowElimination {
 public:
  /// C overwrites the first rows of B. `gram` is B B^T.
  RowElimination(DenseMatrix b, const DenseMatrix& gram, Backend& host);

  /// Keeps rows until what is left of the others is no more than an error of the `allowed` length in each column would
  /// leave, in each column or else in all together. It may be called again with less. Returns false if it fails, or
  /// needs more than so many rounds. Six cross the digits of f64, and each may need another to clear away its errors.
  bool reduce(const Vector& allowed, int most_rounds = 14);
  /// After the last `reduce`.
  void finish();

  [[nodiscard]] Index rank() const { return rank_; }
  [[nodiscard]] Index dropped() const { return b_.rows - rank_; }
  /// Whether C took more than one round.
  [[nodiscard]] bool is_graded() const { return is_graded_; }
  /// For each column: the length of an error in it that would explain the rows that were dropped.
  [[nodiscard]] const Vector& left_over() const { return left_over_; }
  /// Whether the pivots fall without a gap, all the way to a row of this length.
  [[nodiscard]] bool falls_smoothly_to(double length) const;
  [[nodiscard]] double least_pivot() const { return std::ranges::min(pivots_); }

  /// C C^T, and its Cholesky factor, on the host.
  [[nodiscard]] Matrix gram() const { return gram_.topLeftCorner(rank_, rank_); }
  [[nodiscard]] const DenseMatrix& u() const { return u_; }
  /// (L^T L)^-1.
  [[nodiscard]] const Matrix& metric() const { return metric_; }

  /// L Z, in the first order of the rows.
  [[nodiscard]] Matrix expand(const Matrix& z) const;
  /// The Z that brings that nearest to Y.
  [[nodiscard]] Matrix compress(const Matrix& y) const;
  /// The A for which B^T A = C^T Z, and which is zero in the rows that were dropped.
  [[nodiscard]] Matrix on_given_rows(Matrix z) const;

 private:
  /// How many times the error of one row an ordinary dropped row has, for the multiples of others that it lost.
  [[nodiscard]] double growth() const;
  /// The coefficients of the other rows on the kept ones, with a column for each.
  [[nodiscard]] Matrix shares() const;
  Index keep_rows(double least_pivot);
  void move_up(const Indices& chosen);
  void eliminate();

  DenseMatrix b_;
  Backend& host_;
  Matrix gram_;  // Of the rows as they are now, in the lower triangle. Its kept corner is full.
  DenseMatrix u_;
  Matrix l_, metric_;
  Indices order_;  // The first place of each row.
  std::vector<double> pivots_;
  Vector left_over_;
  Index rank_ = 0;
  bool is_graded_ = false;
  bool has_whole_gram_ = true;  // Whether it has the products of the dropped rows with each other.
};

}  // namespace linreg
