// The middles of the robust covariances: White's (1980) and its variants, and that of clusters.
#pragma once

#include <linreg/summary.hpp>

#include "data/row_passes.hpp"

namespace linreg {

struct Sandwich {
  /// One pass. There are `n` rows of positive weight, which leave `df_residual` degrees of freedom. If that is NaN, so
  /// are the middles.
  Sandwich(RowPasses& rows, const Projection& projection, Covariance kind, double n, double df_residual);

  std::vector<double> middles;  ///< As in Uncertainty.
  double df;                    ///< Of the tests: n - p, or G - 1 for G clusters. NaN if there are none.
};

}  // namespace linreg
