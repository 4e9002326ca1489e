#include "cli/sample.hpp"

#include "cli/cells.hpp"
#include "cli/failure.hpp"
#include "cli/table.hpp"

namespace linreg::cli {
namespace {

/// The sample ends after this many records, or after ten once it has this many cells.
constexpr std::size_t kSampleRecords = 1000;
constexpr std::size_t kSampleCells = 20'000;

/// The decimal mark is not known yet, so either will do.
Kind kind_of(std::string_view cell, const MissingCodes& missing) {
  if (parse_number(cell, {'.', true}) || parse_number(cell, {',', true})) return Kind::number;
  return gap_in(cell, false) != Gap::none || missing.has_text(cell) ? Kind::missing : Kind::text;
}

/// Whether a line is a command to the plotting program Grace, as GROMACS writes them above its tables. A label or a
/// name may start with @ too, so only Grace's own forms count.
bool is_plot_command(std::string_view line) {
  constexpr auto kOpenings = std::to_array<std::string_view>(
      {"@", "@type", "@target", "@with", "@version", "@title", "@xaxis", "@yaxis", "@view", "@legend", "@g0", "@s0"});
  const std::size_t space = line.find(' ');
  return space != std::string_view::npos && is_keyword(line.substr(0, space), kOpenings);
}

}  // namespace

bool has_plot_commands(std::string_view head, char line_end) {
  for (std::size_t at = 0; (at = head.find('@', at)) != std::string_view::npos; ++at) {
    if ((at == 0 || head[at - 1] == line_end) && is_plot_command(head.substr(at, head.find(line_end, at) - at)))
      return true;
  }
  return false;
}

Lines sample(std::string_view head, std::size_t start, Index first_line, Dialect dialect, const MissingCodes& missing) {
  const bool plotted = has_plot_commands(head.substr(start), dialect.line_end);
  Lines lines;
  std::size_t cells = 0;
  std::size_t counted = 0;
  for (Records records(head.substr(start), dialect, first_line); records.next();) {
    if (plotted && records.text().starts_with('@')) {
      while (!lines.empty() && lines.back().comment) lines.pop_back();  // It is no header, with commands below it.
      continue;
    }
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
    for (const std::string& cell : line.cells) line.kinds.push_back(kind_of(cell, missing));
    line.comment = trimmed(records.text()).starts_with('#') && line.kinds[0] == Kind::text;
    cells += line.cells.size();
    counted += line.count(Kind::number) > 0 && !line.comment ? 1 : 0;
    if (counted == kSampleRecords || (counted >= 10 && cells > kSampleCells) || cells > 100 * kSampleCells) break;
  }
  return lines;
}

std::vector<bool> numeric_columns(const Lines& lines, std::size_t width, Index margin) {
  std::vector<Index> balance(width, 0);
  for (const Line& line : lines) {
    if (line.comment || line.count(Kind::number) == 0) continue;
    for (std::size_t j = 0; j < std::min(width, line.kinds.size()); ++j) {
      balance[j] += line.kinds[j] == Kind::number ? 1 : line.kinds[j] == Kind::text ? -1 : 0;
    }
  }
  std::vector<bool> numeric(width);
  for (std::size_t j = 0; j < width; ++j) numeric[j] = balance[j] >= margin;
  return numeric;
}

}  // namespace linreg::cli
