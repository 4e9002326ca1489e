// The passes of backend/projection.hpp, on staged rows. Backend's comments hold here, and sums are left on the device.
#pragma once

#include "cuda/staged.hpp"

namespace linreg::cuda {

bool write_rows(Libraries& libraries, const Rows& rows, const Projection& projection, const RowOutput& output,
                const MatrixView& out);
const double* robust_meat(Libraries& libraries, const Rows& rows, const Projection& projection, int leverage_power);
/// Adds to `sums`.
void run_scores(Libraries& libraries, const Rows& rows, const Projection& projection, std::span<const Index> cuts,
                const MatrixRef& sums);
LeftOutErrors leave_one_out(Libraries& libraries, const Rows& rows, const Projection& projection);

}  // namespace linreg::cuda
