// Judges a relation v among columns row by row, by its componentwise backward error (Oettli and Prager, 1964): the
// largest |x . v| / sum_j u_j |x_j v_j|, where u_j is the rounding of column j. Neither the sizes of the rows nor their
// weights enter, so one huge row cannot hide the rest.
#pragma once

#include <optional>

#include "solve/regression.hpp"

namespace linreg {

class RowTest {
 public:
  /// Copies a few hundred rows to the host, as witnesses.
  RowTest(Passes& passes, const Moments& moments);

  /// For each relation, the row that breaks it worst, or nothing if it holds to within rounding in all. One pass.
  std::vector<std::optional<Index>> check(std::span<Regression* const> relations);

  /// As `check`, but where a relation fails, it looks for one among the same columns that holds, and puts that in its
  /// place. Least squares fits the largest rows best, which can leave the smallest outside their rounding. So it fits
  /// the witnesses again, each in units of its own rounding, and adds the rows that still break the result to them.
  std::vector<std::optional<Index>> check_and_adjust(std::span<Regression* const> relations);

  /// The rounding of a column, as the witnesses show it.
  [[nodiscard]] double rounding(Index column);
  /// For the constant, the target and each column in turn: the residual that a value of 1 there allows.
  Vector allowances(const Regression& relation);
  /// Whether the witnesses have rows and weights of ordinary sizes beside the rest.
  [[nodiscard]] bool rows_are_even() const;

 private:
  /// What the witnesses show of a column.
  struct Column {
    double rounding;
    double least_error;  // What a value is allowed however small it is, in the frame.
  };

  void add_witnesses(const Indices& rows);
  const Column& column(Index j);
  bool fit_witnesses(Regression& relation);

  Passes& passes_;
  const Moments& moments_;
  Indices numbers_;   // Of the rows that were copied, in ascending order.
  Matrix witnesses_;  // Those that have weight, as rows of [s X] in the caller's units.
  std::vector<std::optional<Column>> columns_;
  double work_left_;
};

}  // namespace linreg
