// The host's passes of backend/demeaning.hpp.
#pragma once

#include "backend/backend.hpp"

namespace linreg::cpu {

void demean(const Rows& rows, const Demeaning& demeaning, double* out, int threads);
DenseMatrix level_sums(const Rows& rows, const Demeaning& demeaning, const LevelSumsRequest& request, Backend& host,
                       int threads);

}  // namespace linreg::cpu
