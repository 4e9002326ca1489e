#pragma once

#include "backend/ridge_path.hpp"
#include "cuda/libraries.hpp"

namespace linreg::cuda {

/// As in Backend.
PathErrors score_path(Libraries& libraries, const Rows& rows, const RidgePath& path);

}  // namespace linreg::cuda
