#pragma once

#include "cuda/workspace.hpp"

namespace linreg::cuda {

/// CUB's algorithms are called twice: first to size their scratch memory.
template <class F>
void call_cub(Workspace& workspace, F algorithm) {
  std::size_t bytes = 0;
  check(algorithm(nullptr, bytes), "sorting labels");
  check(algorithm(workspace.reserve<char>(Use::partials, static_cast<Index>(bytes)), bytes), "sorting labels");
}

}  // namespace linreg::cuda
