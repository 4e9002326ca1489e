// The columns of `--absorb`: their labels for the library, and those of new rows for a saved model.
#pragma once

#include <linreg/model.hpp>

#include "cli/table.hpp"

namespace linreg::cli {

/// A category whose effects are fitted and not listed.
struct Absorbed {
  std::string column;
  std::vector<std::string> levels{};  ///< A label is an index of these.
  std::vector<Index> labels{};        ///< For each row at hand.
};

/// Gives a saved model's category a label for each row of the table. A row with none, or of totals, gets 0 and is
/// cleared in `complete`. Throws Failure for a level that the model has not seen.
void label_new_rows(Absorbed& absorbed, const Column& column, const Table& table, std::vector<bool>& complete);

/// The labels of some rows, as the library takes them.
std::vector<Labels> labels_of(const std::vector<Absorbed>& categories, Index first, Index count);

/// A sentence on the categories and the number of their levels that have `effects`, or nothing if there are none.
std::string describe_absorbed(const std::vector<Absorbed>& categories, const std::vector<Effects>& effects);

}  // namespace linreg::cli
