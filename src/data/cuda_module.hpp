#pragma once

#include "backend/gpu.hpp"

namespace linreg {

/// The CUDA module, loaded on first use from the library's own directory. Throws Error if it cannot be.
const CudaModule& cuda_module();

/// Names a folder of Python packages, which may hold libraries that the module needs. Call it before any use of a GPU.
void look_for_nvidia_wheels_in(const char* site);

}  // namespace linreg
