// Works out the form of a text table from its first lines.
#pragma once

#include "cli/cells.hpp"
#include "cli/records.hpp"
#include "cli/table.hpp"

namespace linreg::cli {

struct Layout {
  Dialect dialect;
  Notation notation;
  std::vector<std::string> names;  ///< As in Source.
  std::size_t data_start = 0;      ///< Where the rows begin: in bytes, and as a line.
  Index data_line = 1;
  bool has_header = false;
  bool has_plot_commands = false;    ///< Then every line that starts with @ is one.
  std::vector<bool> holds_numbers;   ///< For each column: whether its first rows have more numbers than text.
  std::vector<Index> label_columns;  ///< The first columns of text, where a row of totals would have its label.
  std::vector<std::string> notes;    ///< As in Table.
};

/// `head` is the start of the file, and ends with a whole line. Throws Failure where it can be read in two ways.
Layout find_layout(std::string_view head, char line_end, const Form& form);

}  // namespace linreg::cli
