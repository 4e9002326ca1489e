#pragma once

#include "solve/basis.hpp"

namespace linreg {

/// The exact dependencies, then the near ones.
std::vector<Dependency> dependencies(const Basis& basis, Index features);

}  // namespace linreg
