// Linear restrictions on the coefficients, from a matrix or from text.
#pragma once

#include <linreg/matrix_view.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace linreg {

/// Each has d + 2 finite numbers: the factors of the coefficients and of the intercept, and the value of that sum.
using Restrictions = std::vector<std::vector<double>>;

/// These take the arguments of `joint_test`, and throw its errors.
Restrictions to_restrictions(const MatrixView& matrix, const std::vector<double>& values, Index features);
Restrictions parse_restrictions(std::string_view text, const std::vector<std::string>& features);

}  // namespace linreg
