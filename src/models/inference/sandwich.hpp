// The middles of the robust covariances: White's (1980) and its variants, that of clusters, and Newey and West's.
#pragma once

#include <linreg/summary.hpp>

#include "data/row_passes.hpp"

namespace linreg {

class AbsorbedRows;

struct Sandwich {
  /// One pass, or three for two-way clusters. There are `n` rows of positive weight, which leave `df_residual` degrees
  /// of freedom. If that is NaN, so are the middles.
  Sandwich(RowPasses& rows, const Projection& projection, const SummaryOptions& wanted, double n, double df_residual,
           AbsorbedRows* absorbed);

  std::vector<double> middles;         ///< As in Uncertainty.
  double df;                           ///< Of the tests: n - p, or G - 1 for G clusters. NaN if there are none.
  std::vector<double> cluster_counts;  ///< As in Summary.
  Index lags = 0;
  std::vector<double> differences;  ///< As in SerialSums, if the pass gave them.
};

/// What a summary asks of the other ranks.
std::span<const Responder> summary_passes();

}  // namespace linreg
