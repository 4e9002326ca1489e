// The folds of cross-validation, each as a design to train on and one to test on.
#pragma once

#include "data/row_passes.hpp"
#include "models/penalties/path.hpp"

namespace linreg::penalties {

/// For one fold, gives the scores of the fits to `training` on `test`, which is centred. Threads may call it at once.
using ScoreFold = std::function<Matrix(Design& training, const Design& test, const Workers& workers)>;

/// Tall data, where each fold has been reduced to its Gram matrix. The training rows of a fold are those before it and
/// those after it, so all folds together take three sums of Gram matrices each. The constructors throw Error unless two
/// folds have weight.
class TallFolds {
 public:
  /// In one pass. The folds are the `ranges`, or the labels if there are none. Further passes reduce each fold to a
  /// factor, but only once its Gram matrix has proved too coarse.
  TallFolds(RowPasses& passes, std::vector<Range> ranges, bool intercept, const Workers& workers);
  TallFolds(std::vector<RowFactor> folds, Index features, bool intercept, const Workers& workers);
  TallFolds(const TallFolds&) = delete;
  TallFolds& operator=(const TallFolds&) = delete;

  /// Of all rows. This must outlive it.
  [[nodiscard]] Design whole();
  [[nodiscard]] std::vector<Matrix> scores(const ScoreFold& score);

 private:
  void take_factors(std::vector<RowFactor> folds);
  /// From the rows, unless it has them already.
  void find_factors();
  void sum_suffixes();
  /// Of all folds but one.
  [[nodiscard]] SharedFactor factor_without(Index left_out, const Units& units, Backend& host) const;
  /// Without factors, it throws NeedsColumns where they are needed.
  [[nodiscard]] Matrix score_fold(Index fold, const Design* before, const ScoreFold& score, Backend& host) const;
  [[nodiscard]] std::vector<Matrix> try_scores(const ScoreFold& score) const;

  RowPasses* passes_ = nullptr;
  std::vector<Range> ranges_;
  Index features_;
  bool intercept_;
  Workers workers_;
  Vector shifts_;  // About which all folds were summed.
  std::vector<RowFactor> factors_;
  std::vector<Design> designs_, from_;  // Of each fold, and of it and all after it.
};

/// Wide or sparse data, where the rows are smaller than a factor.
/// Each fold is fitted with the weights of its rows at zero.
/// `folds` is the number of runs of rows, unless the rows have labels. It adds to `reads`.
std::vector<Matrix> score_on_rows(RowPasses& passes, Index folds, bool intercept, const Workers& workers,
                                  const ScoreFold& score, Index& reads);

/// The weighted mean squared error on `test` of each column of `v`, which is in the units of `training`. Throws
/// NeedsColumns if `test` has only a Gram matrix, and that cannot resolve them.
Vector test_errors(const Units& training, const Design& test, Index target, const Matrix& v, Backend& host);

}  // namespace linreg::penalties
