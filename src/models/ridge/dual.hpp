// The ridge search for wide and nearly square data, through the Gram matrix K = B B^T of the weighted, centred rows
// (Rifkin and Lippert, 2007). The rows may depend on each other.
#pragma once

#include "data/row_passes.hpp"
#include "models/ridge/scoreboard.hpp"

namespace linreg {

/// `labels` gives each row's fold, if there are folds. Gives nothing if the scores might have too few digits. The
/// result has no fit if the rows are tall, if their rank is in doubt, or if the fit might miss the contract.
std::optional<RidgeResult> search_dual(RowPasses& passes, const Options& options, const RidgeOptions& ridge,
                                       const Indices& labels);

}  // namespace linreg
