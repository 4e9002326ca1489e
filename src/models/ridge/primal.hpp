// The ridge search for tall data, through the Gram matrix of the columns. One decomposition of it serves every penalty
// and target.
#pragma once

#include "data/row_passes.hpp"
#include "models/ridge/scoreboard.hpp"
#include "models/ridge/shifted_solver.hpp"
#include "solve/moments.hpp"

namespace linreg {

/// The centred normal equations of some columns, in units in which the penalty is the plain squared length.
struct PrimalEquations {
  PrimalEquations(const Moments& of, Indices chosen, bool standardize);

  /// Whether they have a column, and their squares lie well within the range of f64.
  [[nodiscard]] bool are_in_range() const;
  /// From a matrix that multiplies the centred columns in these units, to one that multiplies [1 X] as the frame shifts
  /// it. Column c of it also gains the centre of target c mod k, if it is `for_targets`.
  [[nodiscard]] DenseMatrix on_rows(const DenseMatrix& matrix, bool for_targets) const;

  const Moments& moments;
  Indices columns;
  bool standardized;
  Vector roots;    ///< A coefficient in the frame, times its root, is in these units.
  Vector lengths;  ///< Of the columns.
  DenseMatrix gram, cross;
};

/// The scales of the targets in the frame.
inline Vector target_scales(const Moments& moments) {
  return Vector::Map(&moments.frame.scale[1 + moments.features], moments.targets());
}

/// Gives nothing if the scores or the fit might have too few digits.
std::optional<RidgeResult> search_primal(RowPasses& passes, const Options& options, const RidgeOptions& ridge);

/// What that asks of the other ranks.
PathErrors score_local_path(LocalPasses& local, const RidgePath& path);

}  // namespace linreg
