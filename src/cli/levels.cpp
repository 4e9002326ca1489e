#include "cli/levels.hpp"

#include <utility>

#include "base/views.hpp"
#include "cli/cells.hpp"
#include "cli/dictionary.hpp"
#include "cli/failure.hpp"
#include "cli/missing.hpp"
#include "cli/unicode.hpp"

namespace linreg::cli {
namespace {

/// A column holds names if this share of its values occur only once. It is below 1 since two people can share a name,
/// and a term for each of the others would still fit their rows exactly.
constexpr double kShareOfUniqueNames = 0.75;

/// The same for levels that a reader would take for one.
std::string likeness(const std::string& level) {
  std::string key = compatibility_folded(level);
  std::erase_if(key, [](char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; });
  if (key.ends_with('.')) key.pop_back();
  return key;
}

}  // namespace

std::string why_not_a_category(const Column& column, const Table& table) {
  std::vector<Index> counts(column.levels.size());
  double values = 0;
  Index levels = 0;
  for (Index i = 0; i < table.values.rows; ++i) {
    const double code = element(table.values, i, column.position);
    if (std::isnan(code) || table.is_total(i)) continue;
    levels += counts[static_cast<std::size_t>(code)]++ == 0 ? 1 : 0;
    if (kShareOfUniqueNames * ++values > static_cast<double>(counts.size()) && levels > 1) return "";
  }
  if (levels <= 1) return levels == 0 ? "no values" : "text with one level";
  const auto unique = static_cast<double>(std::ranges::count(counts, 1));
  if (unique < kShareOfUniqueNames * values) return "";
  return fmt::format("text that {} repeats, like row labels", unique == values ? "never" : "seldom");
}

UsedLevels used_levels(const Column& column, const MatrixView& values, const std::vector<bool>& kept) {
  std::vector<Index> counts(column.levels.size());
  for (Index i = 0; i < values.rows; ++i) {
    if (kept[i]) ++counts[static_cast<std::size_t>(element(values, i, column.position))];
  }
  std::vector<std::tuple<double, std::string_view, Index>> keyed;
  bool numeric = true;
  for (std::size_t code = 0; code < counts.size(); ++code) {
    if (counts[code] == 0) continue;
    const std::optional<double> number = numeric ? parse_number(column.levels[code], {}) : std::nullopt;
    numeric = number.has_value();
    keyed.emplace_back(number.value_or(0), column.levels[code], counts[code]);
  }
  for (auto& [key, level, count] : keyed) key = numeric ? key : 0;
  std::ranges::sort(keyed);
  UsedLevels used;
  for (const auto& [key, level, count] : keyed) {
    used.all.emplace_back(level);
    if (count == 1) used.in_one_row.emplace_back(level);
  }
  return used;
}

void note_doubtful_levels(const Column& column, const std::vector<std::string>& levels,
                          std::vector<std::string>& notes) {
  Dictionary first_alike;
  std::vector<std::string> pairs;
  for (Index i = 0; i < std::ssize(levels); ++i) {
    const std::string& level = levels[i];
    if (std::isfinite(parse_plain_number(level, '.'))) continue;
    const Index first = first_alike.add(likeness(level), i);
    if (first != i) pairs.push_back(fmt::format("{} and {}", in_quotes(levels[first]), in_quotes(level)));
    if (gap_in(level, true) == Gap::word) {
      notes.push_back(fmt::format("In column {}, {} is a level. --missing makes it a missing value.",
                                  in_quotes(column.name), in_quotes(level)));
    }
  }
  if (pairs.empty()) return;
  notes.push_back(
      fmt::format("Column {} has levels that differ only in case, spacing or form, and they are kept apart: {}.",
                  in_quotes(column.name), first_few(pairs)));
}

std::vector<Index> places_among(const std::vector<std::string>& levels, const std::vector<std::string>& among) {
  Dictionary places;
  places.reserve(among.size());
  for (const std::string& level : among) places.add(level, places.size());
  std::vector<Index> found;
  found.reserve(levels.size());
  bool has_composed = false;
  for (const std::string& level : levels) {
    if (places.find(level) < 0 && !std::exchange(has_composed, true)) {
      for (Index i = 0; i < std::ssize(among); ++i) places.add(composed(among[i]), i);
    }
    found.push_back(places.find(level));
  }
  return found;
}

}  // namespace linreg::cli
