// The scores of a ridge search, from the Gram matrix of the rows. Each has a row for each target, and a column for each
// of the ascending, positive penalties.
#pragma once

#include "models/ridge/scoreboard.hpp"
#include "models/ridge/shifted_solver.hpp"
#include "solve/dual_rows.hpp"

namespace linreg {

/// With A = (K + penalty I)^-1, a row's error when it is left out is (A y)_i / A_ii, in which nothing cancels.
Matrix dual_leave_one_out(const DualRows& rows, const Eigenpairs& pairs, std::span<const double> penalties);
Matrix dual_generalized(const DualRows& rows, const Eigenpairs& pairs, std::span<const double> penalties);
/// `labels` gives the fold of every row. With `has_clear_rank`, any relation among the rows is known to be exact.
/// Returns false if a score might have too few digits.
bool score_dual_folds(const DualRows& rows, const Indices& labels, bool has_clear_rank, Scoreboard& board);

}  // namespace linreg
