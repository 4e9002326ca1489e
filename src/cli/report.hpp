#pragma once

#include "cli/fit_command.hpp"

namespace linreg::cli {

std::string to_json(const Outcome& outcome);
std::string to_text(const Outcome& outcome);

}  // namespace linreg::cli
