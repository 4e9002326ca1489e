#pragma once

#include "backend/gpu.hpp"

namespace linreg {

/// The CUDA module, loaded on first use from the library's own directory. Throws Error if it cannot be.
const CudaModule& cuda_module();

}  // namespace linreg
