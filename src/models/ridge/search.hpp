#pragma once

#include <linreg/ridge.hpp>

#include "data/row_passes.hpp"
#include "models/ridge/spectrum.hpp"

namespace linreg {

struct FoldScore {
  Matrix squares;    ///< The weighted sum of squared errors, for each target and penalty.
  Vector variances;  ///< Of each target.
  double weight = 0;
};

/// Scores each penalty, and fits all rows with the best. Tall and wide data share it, and differ only in how they hold
/// a fold.
class Search {
 public:
  /// `rows` are those behind `all`, or null if they are gone.
  Search(Passes& all, RowPasses* rows, const Options& options, const RidgeOptions& ridge);

  /// What a fold's rows say of the fits to `training`. `test` holds those rows of [1 X Y], each times the root of its
  /// weight, or any factor of them. It is safe from several threads.
  [[nodiscard]] FoldScore score_fold(Passes& training, const DenseMatrix& test) const;
  /// For k-fold validation, give it each fold in turn.
  void add(const FoldScore& fold);

  RidgeResult finish();

 private:
  void score_generalized();
  void score_leaving_one_out();
  void choose();

  ClosedForm form_;
  std::optional<Spectrum> spectrum_;  // Unless only the folds need one.
  RowPasses* rows_;
  const Options& options_;
  const RidgeOptions& ridge_;
  Index k_;
  Matrix scores_;
  double tested_weight_ = 0;
  RidgeResult out_;
};

}  // namespace linreg
