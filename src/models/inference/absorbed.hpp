// The statistics of a fit with absorbed categories, by the conventions of fixest (Bergé, 2018).
#pragma once

#include <linreg/summary.hpp>

#include "data/absorbed_rows.hpp"
#include "models/inference/clusters.hpp"

namespace linreg {

/// For one way. It needs no sort, since the clusters have been numbered with the categories. One pass.
ClusterMeat cluster_meat(AbsorbedRows& rows, const Projection& projection);

/// `passes` read the `absorbed` rows, and `options` have an intercept. The summary has no effects yet.
Summary summarize(RowPasses& passes, AbsorbedRows& absorbed, const Options& options, const SummaryOptions& wanted);

}  // namespace linreg
