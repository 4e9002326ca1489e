// The first lines of a text table, cut into cells.
#pragma once

#include <algorithm>

#include "cli/missing.hpp"
#include "cli/records.hpp"

namespace linreg::cli {

enum class Kind { missing, number, text };

struct Line {
  std::vector<std::string> cells;
  std::vector<Kind> kinds;
  Index number;
  std::size_t start, end;
  bool comment;

  /// Without the empty cells at its end.
  [[nodiscard]] std::size_t width() const {
    return cells.rend() - std::find_if(cells.rbegin(), cells.rend(), [](const auto& cell) { return !cell.empty(); });
  }
  [[nodiscard]] Index count(Kind kind) const { return std::ranges::count(kinds, kind); }
};
using Lines = std::vector<Line>;

/// The records of `head` from `start` on, without plot commands.
Lines sample(std::string_view head, std::size_t start, Index first_line, Dialect dialect, const MissingCodes& missing);

/// Whether `head` has a plot command, in which case every line that starts with @ is one.
bool has_plot_commands(std::string_view head, char line_end);

/// Whether numbers outnumber text in each column by at least `margin`.
std::vector<bool> numeric_columns(const Lines& lines, std::size_t width, Index margin = 0);

}  // namespace linreg::cli
