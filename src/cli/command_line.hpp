#pragma once

namespace linreg::cli {

/// The whole command, for the program and for the Python package. It takes what main() takes, and gives the exit
/// status.
int run_command(int count, const char* const* words);

}  // namespace linreg::cli
