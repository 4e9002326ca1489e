// The passes of backend/projection.hpp: by a fused kernel where one takes them, and else on staged rows. Backend's
// comments hold here.
#pragma once

#include "cuda/staged.hpp"

namespace linreg::cuda {

bool write_rows(Libraries& libraries, const Rows& rows, const Projection& projection, const RowOutput& output,
                const MatrixView& out);
void robust_meat(Libraries& libraries, const Rows& rows, const Projection& projection, int leverage_power,
                 const MatrixRef& squares);
/// Adds to `sums`.
void run_scores(Libraries& libraries, const Rows& rows, const Projection& projection, std::span<const Index> cuts,
                const MatrixRef& sums);
void row_scores(Libraries& libraries, const Rows& rows, const Projection& projection, const MatrixRef& scores);
LeftOutErrors leave_one_out(Libraries& libraries, const Rows& rows, const Projection& projection);

}  // namespace linreg::cuda
