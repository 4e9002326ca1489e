// The build puts this before each source if Eigen is of version 5 or later. That has dropped the name Eigen::all, while
// 3.4 deprecates the name that replaces it.
#pragma once

#include <Eigen/Core>

namespace Eigen {
using placeholders::all;
}  // namespace Eigen
