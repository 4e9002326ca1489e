// The errors of a fit to rows that have decayed. See DecayRecord for s and λ.
//
// The noise of a row has the variance σ² / s, and the fit weighs it by s λ. In a basis q that the fit's weights make
// orthonormal, let H_k be the sum of s λ^k q^T q over the rows. The fit then has the covariance σ² H_2, which is the
// sandwich of a weighted fit whose weights are not precisions. The residual sum of squares is σ² times a quadratic
// form M in standard normal noise, with
//
//   tr M = Σ λ - tr H_2,    tr M² = Σ λ² - 2 tr H_3 + tr H_2².
//
// So it is near to a multiple of χ² on (tr M)² / tr M² degrees of freedom (Satterthwaite, 1946), as in local
// regression (Cleveland and Devlin, 1988). Without decay, that and tr M are both n - p.
#pragma once

#include "data/decay_record.hpp"
#include "solve/moments.hpp"

namespace linreg {

/// Each λ is relative to the newest row's.
struct DecayedErrors {
  /// `basis` makes the columns of [1 X] orthonormal, as the frame of the `moments` sees them. There are `most_df` more
  /// rows than parameters.
  DecayedErrors(const DecayRecord& record, const Moments& moments, const MatrixRef& basis, double most_df,
                Backend& host);

  Matrix middle;       ///< H_2.
  double divisor = 0;  ///< tr M, or NaN if the rows that still count leave no residual.
  double df = 0;       ///< Satterthwaite's, or NaN likewise.
  /// The columns of X whose part in H_2 has left the range of f64.
  Indices faded;
};

}  // namespace linreg
