#pragma once

#include <linreg/ridge.hpp>

#include "data/row_passes.hpp"
#include "data/streaming_qr.hpp"
#include "models/ridge/spectrum.hpp"

namespace linreg {

/// One row for each target, and one column for each of the ascending, positive `penalties`.
Matrix leave_one_out_scores(const Spectrum& spectrum, RowPasses& passes, const std::vector<double>& penalties);

/// From a tally for each fold; where there is no k-fold validation, they count as one. `rows` are the rows behind
/// them, or null if those are gone.
RidgeResult fit_ridge(const std::vector<StreamingQr>& folds, Index features, RowPasses* rows, const Options& options,
                      const RidgeOptions& ridge);

}  // namespace linreg
