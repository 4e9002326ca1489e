#pragma once

#include "data/row_passes.hpp"
#include "models/ridge/spectrum.hpp"

namespace linreg {

/// The mean squared error of each row when it is left out, in the frame: one row for each target, and one column for
/// each of the ascending, positive `penalties`.
Matrix leave_one_out_scores(const Spectrum& spectrum, RowPasses& passes, std::span<const double> penalties);

}  // namespace linreg
