#include "cli/command_line.hpp"

int main(int count, char** words) { return linreg::cli::run_command(count, words); }
