// The choice of a ridge penalty, from rows or from their factors.
#pragma once

#include <linreg/ridge.hpp>

#include "data/row_factor.hpp"
#include "data/row_passes.hpp"

namespace linreg {

RidgeResult fit_ridge(RowPasses& passes, const Options& options, const RidgeOptions& ridge);

/// From a factor for each fold; where there is no k-fold validation, they count as one. `rows` are the rows behind
/// them, or null if those are gone.
RidgeResult fit_ridge(const std::vector<RowFactor>& folds, Index features, RowPasses* rows, const Options& options,
                      const RidgeOptions& ridge);

}  // namespace linreg
