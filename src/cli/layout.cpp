#include "cli/layout.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "cli/failure.hpp"

namespace linreg::cli {
namespace {

/// The sample ends after this many records, or after ten once it has this many cells.
constexpr std::size_t kSampleRecords = 1000;
constexpr std::size_t kSampleCells = 20'000;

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

/// The decimal mark is not known yet, so either will do.
Kind kind_of(std::string_view cell) {
  if (parse_number(cell, {'.', true}) || parse_number(cell, {',', true})) return Kind::number;
  return is_missing(cell) ? Kind::missing : Kind::text;
}

Lines sample(std::string_view head, std::size_t start, Index first_line, Dialect dialect) {
  Lines lines;
  std::size_t cells = 0;
  std::size_t counted = 0;
  for (Records records(head.substr(start), dialect, first_line); records.next();) {
    if (std::ssize(records.cells()) > kMostColumns) {
      fail(Status::bad_data, "line {} has over {} columns", records.line(), kMostColumns);
    }
    const std::size_t at = records.text().data() - head.data();
    Line& line = lines.emplace_back(Line{{records.cells().begin(), records.cells().end()},
                                         {},
                                         records.line(),
                                         at,
                                         at + records.text().size() + 1,
                                         false});
    std::ranges::transform(line.cells, std::back_inserter(line.kinds), kind_of);
    line.comment = trimmed(records.text()).starts_with('#') && line.kinds[0] == Kind::text;
    cells += line.cells.size();
    counted += line.count(Kind::number) > 0 && !line.comment ? 1 : 0;
    if (counted == kSampleRecords || (counted >= 10 && cells > kSampleCells) || cells > 100 * kSampleCells) break;
  }
  return lines;
}

/// The most common size of the lines that hold numbers, or of all if none does.
template <class Size>
std::size_t usual(const Lines& lines, Size size) {
  std::map<std::size_t, double> votes{{0, 0.0}};
  for (const Line& line : lines) votes[size(line)] += line.count(Kind::number) > 0 && !line.comment ? 1 : 1e-4;
  return std::max_element(votes.rbegin(), votes.rend(), [](auto a, auto b) { return a.second < b.second; })->first;
}

/// The right separator gives lines of one length, mostly of numbers.
double score(const Lines& lines) {
  const std::size_t width = usual(lines, [](const Line& line) { return line.cells.size(); });
  double regular = 0;
  double numbers = 0;
  for (const Line& line : lines) {
    if (line.cells.size() != width) continue;
    regular += 1;
    numbers += static_cast<double>(line.count(Kind::number)) / static_cast<double>(width);
  }
  if (width < 2) regular /= 2;
  return (regular + (numbers > 0 ? regular : 0) + numbers / 2) /
         static_cast<double>(std::max<std::size_t>(lines.size(), 1));
}

/// Whether most values of each column are numbers.
std::vector<bool> numeric_columns(const Lines& lines, std::size_t width) {
  std::vector<Index> balance(width, 0);
  for (const Line& line : lines) {
    if (line.comment || line.count(Kind::number) == 0) continue;
    for (std::size_t j = 0; j < std::min(width, line.kinds.size()); ++j) {
      balance[j] += line.kinds[j] == Kind::number ? 1 : line.kinds[j] == Kind::text ? -1 : 0;
    }
  }
  std::vector<bool> numeric(width);
  for (std::size_t j = 0; j < width; ++j) numeric[j] = balance[j] >= 0;
  return numeric;
}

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

/// The names in a line, which may be a comment as NumPy writes one.
std::vector<std::string> names_in(const Line& line, std::size_t width) {
  std::vector<std::string> names(line.cells.begin(), line.cells.begin() + static_cast<Index>(line.width()));
  if (!line.comment || (names[0] == "#" && names.size() <= width)) return names;
  names[0] = trimmed(std::string_view(names[0]).substr(1));
  if (names[0].empty()) names.erase(names.begin());
  return names;
}

/// The header, if there is one, and the first line of data.
std::pair<const Line*, Lines::const_iterator> find_header(const Lines& lines, std::size_t width, const Form& form) {
  const std::vector<bool> numeric = numeric_columns(lines, width);
  const auto data = std::ranges::find_if(lines, [&](const Line& line) {
    return !line.comment && line.cells.size() >= width && count_in(line, numeric, Kind::number) > 0 &&
           count_in(line, numeric, Kind::text) == 0;
  });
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
  if (!form.header && (counted || doubtful)) {
    fail(Status::bad_data, "line {} could be names or data: say which with --header or --no-header",
         counted ? data->number : header->number);
  }
  return {header, header == nullptr ? data : lines.begin() + (header - lines.data()) + 1};
}

/// Whether the first column is text, or whole numbers that rise.
bool are_row_labels(Lines::const_iterator first, Lines::const_iterator end) {
  const auto rises = [](const Line& a, const Line& b) {
    const double before = parse_number(a.cells[0], {}).value_or(NAN);
    return b.kinds[0] == Kind::text || (before == std::floor(before) && parse_number(b.cells[0], {}) > before);
  };
  return std::adjacent_find(first, end, std::not_fn(rises)) == end;
}

/// A cell that only one decimal mark can read settles which it is. 1,234 and 1.234 settle nothing.
Notation find_notation(Lines::const_iterator line, Lines::const_iterator end, const std::vector<bool>& numeric,
                       char separator) {
  std::map<char, std::string> proof;
  std::string doubt;
  for (; line != end; ++line) {
    for (std::size_t j = 0; j < std::min(numeric.size(), line->cells.size()); ++j) {
      const std::string& cell = line->cells[j];
      const auto with_point = parse_number(cell, {'.', true});
      const auto with_comma = parse_number(cell, {',', true});
      if (line->comment || !numeric[j] || with_point == with_comma) continue;
      const std::string where = fmt::format("{} on line {}", in_quotes(cell), line->number);
      if (!with_point || !with_comma) proof.try_emplace(with_point ? '.' : ',', where);
      if (doubt.empty() && (separator == ';' || cell.find(',') != std::string::npos)) doubt = where;
    }
  }
  if (proof.size() == 2) {
    fail(Status::bad_data, "{} has a decimal point, but {} has a decimal comma: choose one with --decimal", proof['.'],
         proof[',']);
  }
  if (proof.size() == 1) return {proof.begin()->first, true};
  if (doubt.empty()) return {};
  fail(Status::bad_data, "the mark in {} could separate thousands or decimals: give --decimal . or --decimal ,", doubt);
}

}  // namespace

Layout find_layout(std::string_view head, char line_end, const Form& form) {
  std::size_t start = head.starts_with("\ufeff") ? 3 : 0;
  for (Index line = 0; line < form.skip && start < head.size(); ++line)
    start = std::min(head.find(line_end, start), head.size() - 1) + 1;

  Layout layout;
  Lines lines;
  double best = -1;
  for (const char separator : form.separator ? std::string(1, *form.separator) : "\t;,| ") {
    Lines tried = sample(head, start, form.skip + 1, {separator, line_end});
    if (const double points = score(tried); points > best + 1e-9) {
      best = points;
      lines = std::move(tried);
      layout.dialect = {separator, line_end};
    }
  }
  if (lines.empty()) fail(Status::bad_data, "the file has no rows");

  const std::size_t width = usual(lines, [](const Line& line) { return line.width(); });
  const auto [header, data] = find_header(lines, width, form);
  if (data == lines.end()) fail(Status::bad_data, "the file has no rows below its header");
  // Empty rows right below a header may be rows of the table.
  layout.data_start = header != nullptr ? header->end : data->start;
  layout.data_line =
      data->number - std::ranges::count(head.substr(layout.data_start, data->start - layout.data_start), line_end);

  std::size_t widest = width;
  const std::size_t cells = usual(lines, [](const Line& line) { return line.cells.size(); });
  for (auto line = data; line != lines.end(); ++line) {
    if (!line->comment && line->cells.size() == cells) widest = std::max(widest, line->width());
  }
  if (header != nullptr) {
    layout.names = names_in(*header, width);
    // R leaves out the name of the row labels' column, and pandas invents one.
    if (header->cells.size() + 1 == widest && are_row_labels(data, lines.end()))
      layout.names.emplace(layout.names.begin());
    if (layout.names[0] == "Unnamed: 0") layout.names[0].clear();
    if (header->cells.size() + 1 < widest || layout.names.size() + (header->cells.size() - header->width()) < widest) {
      fail(Status::bad_data,
           "the header on line {} has {} names, but the rows have {} values: check the separator, or use --skip and "
           "--no-header",
           header->number, header->width(), widest);
    }
  }
  layout.names.resize(std::max(layout.names.size(), widest));
  for (std::size_t j = header == nullptr ? 0 : 1; j < layout.names.size(); ++j) {
    if (layout.names[j].empty()) layout.names[j] = fmt::format("x{}", j + 1);
  }
  layout.notation = form.decimal
                        ? Notation{*form.decimal, true}
                        : find_notation(data, lines.end(), numeric_columns(lines, widest), layout.dialect.separator);
  return layout;
}

}  // namespace linreg::cli
