#pragma once

#include <linreg/summary.hpp>

#include "data/row_passes.hpp"

namespace linreg {

void check_confidence(double confidence);

/// How many standard errors an interval extends to each side.
double critical_value(const Summary& summary, double confidence);

/// `rows` are the same passes again, or null if only their sums are left.
Summary summarize(Passes& passes, RowPasses* rows, const Options& options, const SummaryOptions& wanted);

}  // namespace linreg
