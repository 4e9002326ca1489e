// Oracles in 50 decimal digits, for small problems that are too ill-conditioned for the ones in problem.hpp.
#pragma once

#include "support/problem.hpp"

namespace linreg::test {

/// The statistics are the classical ones of `Summary`, and mean nothing under ridge.
struct PreciseFit : Model {
  Model std_errors;
  std::vector<double> residual_std, r_squared;
};

/// By the normal equations. X must have full rank, or the ridge be positive.
PreciseFit precise_fit(const Problem& problem);

/// Each is ordered as in `RidgeResult`.
struct PreciseValidation {
  std::vector<double> scores, fold_scores;  ///< Of predicting each fold from the others.
  std::vector<double> generalized;          ///< The scores of generalized cross-validation.
};

/// `folds` gives each row's fold, and the penalties must be positive. The cost grows as the cube of the rows.
PreciseValidation precise_validation(const Problem& problem, const std::vector<Index>& folds,
                                     const std::vector<double>& penalties);

}  // namespace linreg::test
