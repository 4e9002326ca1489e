// One SVD that gives the ridge fit for any penalty (Golub, Heath and Wahba, 1979). It stays on the backend.
#pragma once

#include "solve/closed_form.hpp"

namespace linreg {

/// In the directions u = (X - centre) `directions`, the columns are orthogonal and the penalty is the plain squared
/// length. So a direction's coefficient is u . y / (u . u + penalty). All is in the units of the frame.
///
/// Where there are several penalties, an answer has each target for each penalty in turn.
class Spectrum {
 public:
  /// It leaves the least-squares fit as the last of `of`, which must outlive it. `penalties` are those that it
  /// will be asked for, or none if they are to span `ordinary_squares`.
  Spectrum(ClosedForm& of, bool standardize, std::span<const double> penalties);

  /// u . y / (u . u + penalty) for each direction.
  [[nodiscard]] DenseMatrix coefficients(std::span<const double> penalties) const;
  /// The same fits, as coefficients of the kept columns.
  [[nodiscard]] DenseMatrix slopes(std::span<const double> penalties) const {
    return product(directions, coefficients(penalties));
  }
  /// In the caller's units.
  [[nodiscard]] Model models(std::span<const double> penalties) const;
  /// How much each penalty, a column, adds to the weighted sum of squared residuals of each target, a row.
  [[nodiscard]] Matrix added_squares(std::span<const double> penalties) const;
  /// The `squares`, but for those of columns whose own lie beyond the range of f64.
  [[nodiscard]] Vector ordinary_squares() const;

  ClosedForm& form;
  DenseMatrix directions;
  Vector squares;  ///< u . u for each direction.

 private:
  MinimumNormMap minimum_norm_;
  double least_ordinary_ = 0;
  double most_ordinary_ = INFINITY;
  DenseMatrix held_squares_;
  DenseMatrix target_products_;  // u . y for each direction and target.
};

/// How many penalties to take at a time, so that their models are about `models`.
inline Index penalties_per_batch(Index models, Index targets) { return std::max(Index{1}, models / targets); }

}  // namespace linreg
