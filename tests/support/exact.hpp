// The oracle for small problems of any rank, in rational arithmetic.
#pragma once

#include "support/problem.hpp"

namespace linreg::test {

struct ExactFit : Model {
  Index rank = 0;  ///< Of the centred X, or with a ridge the number of its columns.
};

/// The solution of least norm for the given floats, with one target.
ExactFit exact_fit(const Problem& problem);

}  // namespace linreg::test
