// The factors of a formula: names, categories, and the arithmetic within a call such as I() or log().
#pragma once

#include "cli/formula.hpp"
#include "cli/formula_tokens.hpp"

namespace linreg::cli {

/// Reads a name or a call. `names` may be null, and the columns then stay as they are written.
Factor parse_factor(FormulaTokens& tokens, const Names* names);

/// The value of a quantity, given that of each of its columns. `stack` has room for a value for each step.
double evaluate(const Factor& factor, const double* columns, double* stack);

}  // namespace linreg::cli
