// The levels of a text column: which are used, and which look like mistakes.
#pragma once

#include "cli/table.hpp"

namespace linreg::cli {

/// Why a text column cannot serve as a category, or nothing if it can.
std::string why_not_a_category(const Column& column, const Table& table);

/// The levels that occur in the kept rows: in the order of their values if all are numbers, and else of their bytes.
struct UsedLevels {
  std::vector<std::string> all;
  std::vector<std::string> in_one_row;
};
UsedLevels used_levels(const Column& column, const MatrixView& values, const std::vector<bool>& kept);

/// Adds notes on levels that are kept apart though they look alike, and on those that look like missing values.
void note_doubtful_levels(const Column& column, const std::vector<std::string>& levels,
                          std::vector<std::string>& notes);

/// For each of `levels`, its place in `among` in any Unicode normal form, or -1.
std::vector<Index> places_among(const std::vector<std::string>& levels, const std::vector<std::string>& among);

}  // namespace linreg::cli
