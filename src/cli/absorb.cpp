#include "cli/absorb.hpp"

#include "base/text.hpp"
#include "base/views.hpp"
#include "cli/failure.hpp"
#include "cli/levels.hpp"

namespace linreg::cli {

void label_new_rows(Absorbed& absorbed, const Column& column, const Table& table, std::vector<bool>& complete) {
  const std::vector<Index> places = places_among(column.levels, absorbed.levels);
  absorbed.labels.assign(table.values.rows, 0);
  for (Index row = 0; row < table.values.rows; ++row) {
    const double value = element(table.values, row, column.position);
    if (std::isnan(value) || table.is_total(row)) {
      complete[row] = false;
      continue;
    }
    const auto code = static_cast<std::size_t>(value);
    if (places[code] < 0) {
      fail(Status::bad_data, "row {} has {} in column {}, a level that the model has not seen", row + 1,
           in_quotes(column.levels[code]), in_quotes(column.name));
    }
    absorbed.labels[row] = places[code];
  }
}

std::vector<Labels> labels_of(const std::vector<Absorbed>& categories, Index first, Index count) {
  std::vector<Labels> all;
  all.reserve(categories.size());
  for (const Absorbed& absorbed : categories) all.push_back(labels(absorbed.labels.data() + first, count));
  return all;
}

std::string describe_absorbed(const std::vector<Absorbed>& categories, const std::vector<Effects>& effects) {
  std::string text;
  for (std::size_t c = 0; c < effects.size(); ++c) {
    text += fmt::format("{}{} ({})", c == 0 ? "Absorbed: " : ", ", printable(categories[c].column),
                        counted(std::ssize(effects[c].levels), "level"));
  }
  return text.empty() ? text : text + ".\n";
}

}  // namespace linreg::cli
