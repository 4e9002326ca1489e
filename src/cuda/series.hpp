// The kernels for rows whose order matters. Backend's comments hold here.
#pragma once

#include "backend/windows.hpp"
#include "cuda/kernels.hpp"

namespace linreg::cuda {

/// Backend::row_scores, for the first rows of a chunk.
void write_scores(Workspace& workspace, const Staged& at, const MatrixRef& scores);
/// The shapes give the span.
void moving_sums(Workspace& workspace, const MatrixRef& values, const MatrixRef& sums);
void fit_windows(Workspace& workspace, const Rows& rows, const WindowRequest& request, const MatrixRef& records);

}  // namespace linreg::cuda
