#include "cli/layout.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "cli/failure.hpp"
#include "cli/header.hpp"

namespace linreg::cli {
namespace {

/// A subtotal has its label in the first or the second column of text. Looking at more would slow tables of text.
constexpr std::size_t kLabelColumns = 2;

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

/// Whether the first column is text that never repeats, or whole numbers that rise.
bool are_row_labels(Lines::const_iterator first, Lines::const_iterator end) {
  const auto rises = [](const Line& a, const Line& b) {
    const double before = parse_number(a.cells[0], {}).value_or(NAN);
    return b.kinds[0] == Kind::text || (before == std::floor(before) && parse_number(b.cells[0], {}) > before);
  };
  std::set<std::string_view> labels;
  return std::adjacent_find(first, end, std::not_fn(rises)) == end &&
         std::all_of(first, end, [&](const Line& line) { return line.comment || labels.insert(line.cells[0]).second; });
}

/// Whether a separator has cut the numbers of a single column in two, as with 1,5 or 1 500. `cut` is the sample with
/// that separator, and `whole` is the sample without. Throws Failure if the first parts could be row numbers.
bool is_one_column(const Lines& cut, const Lines& whole, char separator, const Form& form) {
  const auto is_value = [](const Line& line) { return line.cells.size() == 1 && line.kinds[0] != Kind::text; };
  const auto first = std::ranges::find_if(whole, is_value);
  if (cut.size() != whole.size() || first == whole.end() ||
      !std::all_of(first, whole.end(), [&](const Line& line) { return line.comment || is_value(line); })) {
    return false;
  }
  const auto data = cut.begin() + (first - whole.begin());
  const auto is_cut = [](const Line& line) { return !line.comment && line.cells.size() > 1; };
  if (std::none_of(data, cut.end(), is_cut)) return false;
  if (is_cut(*data) && data->cells[0] == first->cells[0]) return false;  // A label in quotes, as R writes it.
  if (data == cut.begin() || data[-1].comment) return form.decimal == separator;
  if (data[-1].cells.size() > 1) return false;
  if ((form.decimal && separator == ',') || !std::all_of(data, cut.end(), is_cut) || data->kinds[0] == Kind::text ||
      data->kinds[1] == Kind::text || !are_row_labels(data, cut.end())) {
    return true;
  }
  fail(Status::bad_data,
       "{} could be one number, or a row's label and a number: give {} for one, or --separator {} for two",
       at_line(first->cells[0], first->number), separator == ',' ? "--decimal" : "--separator tab",
       separator == ',' ? "," : "space");
}

/// The sample with the separator that suits the text best, which is set in `dialect`.
Lines find_separator(std::string_view head, std::size_t start, const Form& form, Dialect& dialect) {
  const MissingCodes missing(form.missing, '.');
  const auto cut_at = [&](char separator) {
    return sample(head, start, form.skip + 1, {separator, dialect.line_end}, missing);
  };
  Lines lines;
  double best = -1;
  for (const char separator : form.separator ? std::string(1, *form.separator) : "\t;,| ") {
    Lines tried = cut_at(separator);
    if (const double points = score(tried); points > best + 1e-9) {
      best = points;
      lines = std::move(tried);
      dialect.separator = separator;
    }
  }
  if (form.separator || (dialect.separator != ',' && dialect.separator != ' ')) return lines;
  Lines whole = cut_at('\t');
  if (!is_one_column(lines, whole, dialect.separator, form)) return lines;
  dialect.separator = '\t';
  return whole;
}

/// A line of numbers alone above the table may be a count or a date, or else a row that is cut short.
void note_numbers_above(const Lines& lines, const Line& top, std::vector<std::string>& notes) {
  std::vector<std::string> places;
  for (const Line* line = lines.data(); line != &top; ++line) {
    if (line->count(Kind::number) > 0 && line->count(Kind::text) == 0)
      places.push_back(fmt::format("line {}", line->number));
  }
  if (!places.empty()) notes.push_back(fmt::format("Numbers above the table were passed over: {}.", first_few(places)));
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
      const std::string where = at_line(cell, line->number);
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
  layout.dialect.line_end = line_end;
  layout.has_plot_commands = has_plot_commands(head.substr(start), line_end);
  const Lines lines = find_separator(head, start, form, layout.dialect);
  if (lines.empty()) fail(Status::bad_data, "the file has no rows");

  const std::size_t width = usual(lines, [](const Line& line) { return line.width(); });
  if (width == 0) fail(Status::bad_data, "the file has no rows, or has a quote that is never closed");
  const auto [header, data] = find_header(lines, width, form);
  if (data == lines.end()) fail(Status::bad_data, "the file has no rows below its header");
  layout.has_header = header != nullptr;
  note_numbers_above(lines, header != nullptr ? *header : *data, layout.notes);
  // Empty rows right below a header, or at the top of a file without one, may be rows of the table.
  layout.data_start = header != nullptr                                    ? header->end
                      : data == lines.begin() && !layout.has_plot_commands ? start
                                                                           : data->start;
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
    if (header->cells.size() + 1 == widest && are_row_labels(data, lines.end())) {
      layout.names.emplace(layout.names.begin());
      layout.notes.push_back(fmt::format(
          "The rows have one value more than the header has names, so the first ({}) is taken as a row label.",
          at_line(data->cells[0], data->number)));
    }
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
  layout.holds_numbers = numeric_columns(lines, layout.names.size(), 1);
  for (Index j = 0; j < std::ssize(layout.names) && layout.label_columns.size() < kLabelColumns; ++j) {
    if (!layout.holds_numbers[j]) layout.label_columns.push_back(j);
  }
  return layout;
}

}  // namespace linreg::cli
