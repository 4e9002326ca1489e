#pragma once

#include <cuda_runtime.h>

#include "cuda/tuning.hpp"

namespace linreg::cuda {

/// The passes on GPU `index`, which exists.
std::unique_ptr<Gpu> make_backend(int index, cudaStream_t stream, Index memory_limit, const Allocator& allocator,
                                  const Tuning& tuning = {});

}  // namespace linreg::cuda
