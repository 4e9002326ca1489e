// Sums over neighbouring rows, for the covariance of Newey and West (1987) and the statistic of Durbin and Watson
// (1950). Rows of weight zero are absent, so the rows on either side of them are neighbours.
#pragma once

#include "data/row_passes.hpp"

namespace linreg {

struct SerialSums {
  /// With u = q s r, for each target in turn: the sum of (1 - |i - j| / (lags + 1)) u_i^T u_j over the pairs of rows
  /// that are at most `lags` apart. The lower triangle of each square counts.
  std::vector<double> meat;
  /// For each target: the sum of the squared differences of successive weighted residuals.
  std::vector<double> differences;
};

/// One pass, whatever the lags, of which there are fewer than rows. Without lags, there is no meat.
SerialSums serial_sums(RowPasses& passes, const Projection& projection, std::optional<Index> lags);

/// The lags that were `given` for n rows, or else the rule of thumb of Newey and West (1994). Throws Error for too
/// many.
Index choose_lags(std::optional<Index> given, Index n);

/// What `serial_sums` asks of the other ranks.
Responder serial_pass();

}  // namespace linreg
