// The ridge search by the SVD of a QR factor, for small inputs and for data that a Gram matrix cannot resolve.
#pragma once

#include <linreg/ridge.hpp>

#include "data/row_passes.hpp"
#include "models/ridge/scoreboard.hpp"
#include "models/ridge/spectrum.hpp"

namespace linreg {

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
  void add(const FoldScore& fold) { board_.add(fold); }

  RidgeResult finish();

 private:
  [[nodiscard]] std::optional<Spectrum> spectrum_if_needed();
  Matrix score_generalized();
  Matrix score_leaving_one_out();
  Result fit(std::span<const double> chosen);

  ClosedForm form_;
  RowPasses* rows_;
  const Options& options_;
  const RidgeOptions& ridge_;
  Index k_;
  std::optional<Spectrum> spectrum_;  // Unless only the folds need one.
  Scoreboard board_;
};

}  // namespace linreg
