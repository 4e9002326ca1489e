#pragma once

#include <optional>

#include "base/host_algebra.hpp"

namespace linreg {

/// An orthogonal matrix whose columns are near the eigenvectors of a symmetric one. Nothing if the least eigenvalue is
/// under this `share` of the largest.
std::optional<Matrix> rough_eigenvectors(const Matrix& symmetric, double share, int threads);

}  // namespace linreg
