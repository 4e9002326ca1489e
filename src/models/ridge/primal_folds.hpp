// K-fold validation from the Gram matrix of each fold. They share a frame, so those of the training rows add up.
#pragma once

#include "models/ridge/folds.hpp"
#include "models/ridge/primal.hpp"

namespace linreg {

class PrimalFolds {
 public:
  PrimalFolds(RowPasses& passes, const RidgeOptions& ridge);

  /// The Gram matrix of all rows, from one pass. It keeps those of the folds.
  DenseMatrix gram(const GramRequest& request);
  /// `all` are the equations from the last of those. Returns false if a score might have too few digits.
  bool score(const PrimalEquations& all, Scoreboard& board);

 private:
  enum class Outcome { scored, needs_rows, failed };

  /// Without `from_rows` it is safe from several threads.
  Outcome score_fold(const PrimalEquations& all, Index fold, std::span<const double> penalties, Backend& backend,
                     bool from_rows, FoldScore& score);

  RowPasses& passes_;
  std::vector<Range> ranges_;  // None if the folds have labels.
  ByLabel<DenseMatrix> folds_;
  std::vector<DenseMatrix> training_;  // For each fold, the sum of the others.
};

}  // namespace linreg
