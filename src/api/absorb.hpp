// The public calls with absorbed categories. Any other call that is given some is refused by `check_options`.
#pragma once

#include <linreg/summary.hpp>

namespace linreg {

/// With a team they are left to be refused, which all ranks then hear of.
inline bool absorbs(const Options& options) { return !options.absorb.empty() && options.team == nullptr; }

Result fit_absorbed(const MatrixView& x, const MatrixView& y, const Options& options);
Summary summarize_absorbed(const MatrixView& x, const MatrixView& y, const Options& options,
                           const SummaryOptions& summary);

}  // namespace linreg
