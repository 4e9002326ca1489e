#pragma once

#include <optional>

#include "models/penalties/design.hpp"
#include "models/penalties/term.hpp"

namespace linreg::penalties {

struct Solution {
  Vector coefficients, gradient;
  double squares = 0;  ///< Of the residuals.
};

/// For a ridge that leaves more coefficients free than there are rows: Newton's method on the dual, whose unknown is
/// the residual and whose matrix is I + A_F diag(l2)^-1 A_F^T (Li, Sun and Toh, 2018). Gives nothing if the ridge is
/// too weak for f64 to resolve that. It adds to `steps`.
std::optional<Solution> solve_dual(const Design& design, Index target, Terms terms, const Vector& start, Backend& host,
                                   Index& steps);

}  // namespace linreg::penalties
