// Finds the rows that sum up other rows, and so are no observations.
#pragma once

#include "cli/table.hpp"

namespace linreg::cli {

/// Whether a label starts or ends with a word such as Total, Subtotal or Mean.
bool is_totals_label(std::string_view label);

/// A row with such a label. It may yet be data: Total is also a company, and Average a grade.
struct LabelledRow {
  Index row;
  Index line;
  std::string label;
  bool among_numbers;  ///< The label stands in a column of numbers, so the row cannot be data.
};

/// Fills `table.totals`, and adds notes that say so. `labelled` is in the order of the rows.
void find_totals(const std::vector<LabelledRow>& labelled, Totals which, Table& table);

}  // namespace linreg::cli
