#pragma once

#include <memory>

#include "backend/backend.hpp"

namespace linreg::cpu {

/// The host's backend, on at most `threads` OpenMP threads, with the widest vectors that this processor has.
std::unique_ptr<Backend> make_backend(int threads);

}  // namespace linreg::cpu
