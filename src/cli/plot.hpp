#pragma once

#include "cli/fit_command.hpp"

namespace linreg::cli {

/// Diagnostic charts of the first few targets, from a sample of the rows, so that the size does not grow with them.
std::string to_svg(const Outcome& outcome);

}  // namespace linreg::cli
