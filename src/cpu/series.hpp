// The host's passes over rows whose order matters. Backend's comments hold here.
#pragma once

#include "backend/backend.hpp"
#include "backend/windows.hpp"

namespace linreg::cpu {

void row_scores(const Rows& rows, const Projection& projection, const MatrixRef& scores, int threads);
/// The shapes give the span.
void moving_sums(const MatrixRef& values, const MatrixRef& sums);
void fit_windows(const Rows& rows, const WindowRequest& request, const MatrixRef& records, int threads);

}  // namespace linreg::cpu
