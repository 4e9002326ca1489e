// Tells the line of names from the titles above it and the data below it.
#pragma once

#include "cli/sample.hpp"
#include "cli/table.hpp"

namespace linreg::cli {

/// The names in a line, which may be a comment as NumPy writes one.
std::vector<std::string> names_in(const Line& line, std::size_t width);

/// The header, if there is one, and the first line of data. Throws Failure for a line that could be either.
std::pair<const Line*, Lines::const_iterator> find_header(const Lines& lines, std::size_t width, const Form& form);

}  // namespace linreg::cli
