#pragma once

#include <optional>

#include "models/inference/summary.hpp"

namespace linreg {

/// The summary of data with no more rows than columns, where all columns make up one dependency. No coefficient then
/// has a standard error, and a rotation of the columns changes no other statistic. So those come from the rows in a
/// basis of their own. Gives nothing for other data.
std::optional<Summary> summarize_wide(RowPasses& passes, const Options& options, const SummaryOptions& wanted);

}  // namespace linreg
