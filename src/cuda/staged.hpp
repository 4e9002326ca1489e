// The passes for what the fused kernels do not take: gradients of many columns or targets, and projections.
// Rows are staged as f64, a chunk at a time, for cuBLAS to multiply.
#pragma once

#include "cuda/kernels.hpp"
#include "cuda/libraries.hpp"

namespace linreg::cuda {

/// cuBLAS sums this many rows at a time, which also gives tall products their parallelism. Wide rows take longer
/// runs, or writing each run's result would cost more than computing it.
constexpr Index longest_split(Index columns) { return columns <= 136 ? kLongestSum : Index{4} * kLongestSum; }

/// The sums of Backend::gradient, on the device.
const double* staged_gradient(Workspace& workspace, Libraries& libraries, const Rows& rows, const double* coefficients,
                              Index targets);

void staged_predict(Workspace& workspace, Libraries& libraries, const MatrixView& x, const double* coefficients,
                    const Predictions& predictions);

/// As Backend::project.
Projected staged_project(Workspace& workspace, Libraries& libraries, const Rows& rows, const Projection& projection,
                         const MatrixView& out, std::span<const Index> cuts);

}  // namespace linreg::cuda
