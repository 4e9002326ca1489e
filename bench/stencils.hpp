// A least-squares gradient for each cell of a mesh: fits of 12 x 3, as many as fill the bytes of the shape. Their data
// is their own, and always f64, row-major and on the host.
#pragma once

#include "operations.hpp"

namespace linreg::bench {

enum class Stencil {
  round,
  flat,    ///< In turn: a column of zeros, a constant one, and points in a tilted plane.
  skewed,  ///< Rotated, with aspect ratios of 1e3 to 1e6; and with an intercept, up to a million lengths from zero.
};

Job stencils(Data& data, Stencil kind, bool intercept);
/// The normal equations of round stencils by Cramer's rule, with no checks. It cannot serve the other kinds.
Job stencils_by_hand(Data& data, bool intercept);

}  // namespace linreg::bench
