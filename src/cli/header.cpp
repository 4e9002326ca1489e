#include "cli/header.hpp"

#include <functional>
#include <set>

#include "cli/cells.hpp"
#include "cli/failure.hpp"

namespace linreg::cli {
namespace {

/// Fewer values than this say too little about how a column is written, or where its values lie.
constexpr Index kFewestForStyle = 3;
constexpr Index kFewestForRange = 5;
/// A program that drops the zeros of 2.0 writes a whole number now and then, in a tenth of the rows at one decimal.
constexpr double kMostWholeShare = 0.15;
/// A value lies apart from a column if it is this many times the column's range away from it.
constexpr double kRangesApart = 3;

Index count_in(const Line& line, const std::vector<bool>& numeric, Kind kind) {
  Index count = 0;
  for (std::size_t j = 0; j < std::min(numeric.size(), line.kinds.size()); ++j)
    count += numeric[j] && line.kinds[j] == kind ? 1 : 0;
  return count;
}

/// Column numbers or years, as in 0,1,2 or 2019,2020,2021.
bool counts_up(const Line& line) {
  std::vector<double> values;
  for (const std::string& cell : line.cells) {
    if (const auto value = parse_number(cell, {})) values.push_back(*value);
  }
  return values.size() >= 3 && (values[0] == 0 || (values[0] >= 1900 && values[0] <= 2100)) &&
         std::ranges::adjacent_find(values, [](double a, double b) { return b != a + 1; }) == values.end();
}

double value_of(const std::string& cell) {
  return parse_number(cell, {'.', true}).value_or(parse_number(cell, {',', true}).value_or(NAN));
}

/// Whether the number in column `j` of the line `first` is unlike those below it: whole where they have fractions, or
/// far from all of them.
bool stands_out(Lines::const_iterator first, Lines::const_iterator end, std::size_t j) {
  const auto is_whole = [](const std::string& cell) { return cell.find_first_of(".,eE") == std::string::npos; };
  Index count = 0;
  double whole = 0;
  double least = INFINITY;
  double most = -least;
  for (auto line = first + 1; line != end; ++line) {
    if (line->comment || j >= line->kinds.size() || line->kinds[j] != Kind::number) continue;
    ++count;
    whole += is_whole(line->cells[j]) ? 1 : 0;
    least = std::min(least, value_of(line->cells[j]));
    most = std::max(most, value_of(line->cells[j]));
  }
  const double value = value_of(first->cells[j]);
  return (count >= kFewestForStyle && is_whole(first->cells[j]) &&
          whole <= kMostWholeShare * static_cast<double>(count)) ||
         (count >= kFewestForRange && std::max(least - value, value - most) > kRangesApart * (most - least));
}

/// Wavelengths, doses or the like as names. They differ from each other, and each stands out from its column; if three
/// or more are in order, it is enough that most do.
bool looks_like_names(Lines::const_iterator first, Lines::const_iterator end) {
  std::vector<double> values;
  std::size_t unlike = 0;
  for (std::size_t j = 0; j < first->cells.size(); ++j) {
    if (first->kinds[j] != Kind::number) continue;
    values.push_back(value_of(first->cells[j]));
    unlike += stands_out(first, end, j) ? 1 : 0;
  }
  if (values.size() < 2 || std::set(values.begin(), values.end()).size() < values.size()) return false;
  const bool in_order = std::ranges::is_sorted(values) || std::ranges::is_sorted(values, std::greater());
  return unlike == values.size() || (in_order && 2 * unlike > values.size());
}

}  // namespace

std::vector<std::string> names_in(const Line& line, std::size_t width) {
  std::vector<std::string> names(line.cells.begin(), line.cells.begin() + static_cast<Index>(line.width()));
  if (!line.comment || (names[0] == "#" && names.size() <= width)) return names;
  names[0] = trimmed(std::string_view(names[0]).substr(1));
  if (names[0].empty()) names.erase(names.begin());
  return names;
}

std::pair<const Line*, Lines::const_iterator> find_header(const Lines& lines, std::size_t width, const Form& form) {
  const std::vector<bool> numeric = numeric_columns(lines, width);
  auto data = std::ranges::find_if(lines, [&](const Line& line) {
    return !line.comment && line.cells.size() >= width && count_in(line, numeric, Kind::number) > 0 &&
           count_in(line, numeric, Kind::text) == 0;
  });
  const auto is_all_gaps = [&](const Line& line) {
    return line.cells.size() >= width && line.count(Kind::missing) == std::ssize(line.cells);
  };
  while (data != lines.begin() && data != lines.end() && is_all_gaps(data[-1])) --data;
  if (form.header == false) return {nullptr, std::ranges::find(lines, false, &Line::comment)};

  if (std::ranges::all_of(lines, [](const Line& line) { return line.count(Kind::number) == 0; })) {
    // With text alone, only the place tells the header.
    const auto first =
        std::ranges::find_if(lines, [&](const Line& line) { return !line.comment && line.width() >= width; });
    if (first != lines.end()) return {&*first, first + 1};
  }

  // Titles are narrower than the header. Whatever follows it, such as a row of units, is data and fails as such.
  const Line* header = nullptr;
  const auto rank = [&](const Line& line) {
    const std::size_t size = names_in(line, width).size();
    const bool fits = size >= width || (size + 1 == width && size > 1 && !line.comment);
    return std::tuple(fits && !line.comment, fits, size <= width, line.count(Kind::text));
  };
  for (auto line = lines.begin(); line != data; ++line) {
    if (line->comment && (line + 1 != data || names_in(*line, width).size() != width)) continue;
    // Of two equal lines, the first is a title if a blank line sets it off, or if the table is too narrow to tell.
    const bool replaces_equal = header != nullptr && (line->number > (line - 1)->number + 1 || width == 1);
    if (header == nullptr || rank(*line) > rank(*header) || (replaces_equal && rank(*line) == rank(*header)))
      header = &*line;
  }
  if (header != nullptr && !std::get<1>(rank(*header)) && header->cells.size() < width && width > 2) header = nullptr;
  if (header != nullptr && header->count(Kind::text) <= 1 && width > 2 && header->count(Kind::number) == 0)
    header = nullptr;

  const bool counted =
      header == nullptr && data != lines.end() && counts_up(*data) && (data + 1 == lines.end() || !counts_up(data[1]));
  if (header == nullptr && data != lines.end() && (form.header == true || (counted && data->cells[0].empty())))
    return {&*data, data + 1};
  const bool doubtful = header != nullptr && count_in(*header, numeric, Kind::number) >=
                                                 std::max<Index>(1, count_in(*header, numeric, Kind::text));
  if (!form.header &&
      (counted || doubtful || (header == nullptr && data != lines.end() && looks_like_names(data, lines.end())))) {
    fail(Status::bad_data, "line {} could be names or data: say which with --header or --no-header",
         header == nullptr ? data->number : header->number);
  }
  return {header, header == nullptr ? data : lines.begin() + (header - lines.data()) + 1};
}

}  // namespace linreg::cli
