// The GPU's passes of backend/demeaning.hpp.
#pragma once

#include "backend/demeaning.hpp"
#include "cuda/workspace.hpp"

namespace linreg::cuda {

void demean(Workspace& workspace, const Rows& rows, const Demeaning& demeaning, const MatrixRef& out);
/// Adds to `sums`.
void add_level_sums(Workspace& workspace, const Rows& rows, const Demeaning& demeaning, const LevelSumsRequest& request,
                    const MatrixRef& sums);

}  // namespace linreg::cuda
