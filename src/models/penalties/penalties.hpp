#pragma once

#include <linreg/constrained.hpp>
#include <linreg/lasso.hpp>

#include "data/row_factor.hpp"
#include "data/row_passes.hpp"

namespace linreg {

/// What the calls on rows below ask of the other ranks.
std::span<const Responder> penalty_passes();

LassoResult fit_lasso(RowPasses& passes, const Options& options, const LassoOptions& lasso);
/// From the factors of some folds, or of all rows if there is only one.
LassoResult fit_lasso(std::vector<RowFactor> folds, Index features, const Options& options, const LassoOptions& lasso);

ConstrainedResult fit_constrained(RowPasses& passes, const Options& options, const Constraints& constraints);
/// For rows that are gone, and have this factor.
ConstrainedResult fit_constrained(Passes& passes, const RowFactor& factor, const Options& options,
                                  const Constraints& constraints);

}  // namespace linreg
