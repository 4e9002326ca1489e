#pragma once

#include <linreg/rolling.hpp>

#include <functional>

#include "backend/small_fit.hpp"
#include "data/labelled_rows.hpp"

namespace linreg {

/// A window that the backend left unsolved.
struct HardWindow {
  Index first, end;
  double* record;
};

/// Fills in the records of windows of rows on the host. Neither their starts nor their ends ever fall.
using HardWindowSolver = std::function<void(const Rows&, std::span<const HardWindow>, const SmallFit&)>;

/// The windows within each run of rows, which have been checked.
RollingFits fit_windows(LocalPasses& local, LabelledRows& series, Index window, const RollingOptions& rolling,
                        const Options& options, const HardWindowSolver& solve_hard);

}  // namespace linreg
