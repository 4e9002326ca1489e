// The fit of data with no more rows than columns, through the Gram matrix of its rows.
//
// A ridge that keeps the dual equations well conditioned gives the coefficients whatever the rank is, so they come
// first. The rows are then reduced only as far as the rank needs, or with a tolerance not at all.
#pragma once

#include <linreg/fit.hpp>

#include "solve/dual_rows.hpp"

namespace linreg {

/// With a penalty for each target, in place of the options' ridge. Nothing if the data is not wide, or needs
/// ClosedForm.
std::optional<Result> fit_wide(Passes& passes, const Options& options, std::span<const double> penalties);

/// (B B^T + penalty I) a = y on all rows, dependent or not. Nothing if the penalty leaves that too ill-conditioned for
/// a Gram matrix of this `precision`.
std::optional<DualEquations> ridge_equations(const DualRows& rows, const DenseMatrix& gram, Precision precision,
                                             double penalty, double tolerance, Backend& host);

}  // namespace linreg
