// One decomposition that gives the ridge fit for any penalty.
#pragma once

#include "solve/closed_form.hpp"

namespace linreg {

/// A V with orthogonal columns, for an orthogonal V; and V.
struct Orthogonalised {
  Orthogonalised(Matrix a, int threads);

  Matrix columns, v;
  Vector squares;  ///< The columns' squared lengths.
};

/// In the directions u = (X - centre) `directions`, the columns are orthogonal and the penalty is the plain squared
/// length. So each direction's coefficient is reach / (squares + penalty). All is in the units of the frame.
class Spectrum {
 public:
  /// It leaves the least-squares fit as the last of `of`, which must outlive it.
  Spectrum(ClosedForm& of, bool standardize);

  /// The coefficients of the kept columns, one column for each target.
  [[nodiscard]] Matrix slopes(double penalty) const;
  /// In the caller's units.
  [[nodiscard]] Model model(double penalty) const;
  /// The weighted sum of squared residuals of each target.
  [[nodiscard]] Vector residual_squares(double penalty) const;
  /// From a weighted sum of a target's squares to their mean in the caller's units.
  [[nodiscard]] double to_mean(double sum, Index target) const;

  ClosedForm& form;
  Matrix directions;
  Vector squares;

 private:
  MinimumNormMap reduction_;
  Matrix reach_;
  Vector least_squares_;
};

}  // namespace linreg
