// The folds of cross-validation, each as a design to train on and one to test on.
#pragma once

#include "data/row_passes.hpp"
#include "models/penalties/path.hpp"

namespace linreg::penalties {

/// For one fold, gives the scores of the fits to `training` on `test`, which is centred. Threads may call it at once.
using ScoreFold = std::function<Matrix(Design& training, const Design& test, const Workers& workers)>;

/// Tall data, where each fold has been reduced to a factor. The training rows of a fold are those before it and those
/// after it, so all folds together take three sums of Gram matrices each.
class FactoredFolds {
 public:
  /// Throws Error unless two folds have weight.
  FactoredFolds(std::vector<RowFactor> folds, Index features, bool intercept, const Workers& workers);
  FactoredFolds(const FactoredFolds&) = delete;
  FactoredFolds& operator=(const FactoredFolds&) = delete;

  /// Of all rows. This must outlive it.
  [[nodiscard]] Design whole() const;
  [[nodiscard]] std::vector<Matrix> scores(const ScoreFold& score) const;

 private:
  /// Gives a design the factor of all folds but one, if it should need it.
  [[nodiscard]] Design with_factor(Design design, Index left_out, Backend& host) const;

  std::vector<RowFactor> factors_;
  bool intercept_;
  Workers workers_;
  std::vector<Design> designs_, from_;  // Of each fold, and of it and all after it.
};

/// Wide data, where the rows are smaller than a factor. Each fold is fitted with the weights of its rows at zero.
/// `folds` is the number of runs of rows, unless the rows have labels. It adds to `reads`.
std::vector<Matrix> score_on_rows(RowPasses& passes, Index folds, bool intercept, const Workers& workers,
                                  const ScoreFold& score, Index& reads);

/// The weighted mean squared error on `test` of each column of `v`, which is in the units of `training`.
Vector test_errors(const Units& training, const Design& test, Index target, const Matrix& v, Backend& host);

}  // namespace linreg::penalties
