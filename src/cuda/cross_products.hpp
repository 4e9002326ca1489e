#pragma once

#include "cuda/libraries.hpp"

namespace linreg::cuda {

/// As Backend::cross_products, into `answer`.
void cross_products(Libraries& libraries, const Rows& rows, const CrossRequest& request, const MatrixRef& answer);

}  // namespace linreg::cuda
