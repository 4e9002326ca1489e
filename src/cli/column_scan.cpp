#include "cli/column_scan.hpp"

#include <limits>

#include "cli/unicode.hpp"

namespace linreg::cli {
namespace {

/// A piece keeps each spelling apart, so it allows this many for a level before it gives the column up.
constexpr Index kSpellingsPerLevel = 4;

void keep_first(std::string& first, const std::string& later) {
  if (first.empty()) first = later;
}

/// 2.0 is the same code as 2, since a program that writes a column with gaps often adds the zero. A no-break space is
/// a space, since nobody can see the difference.
std::string to_level(std::string_view cell, Notation notation) {
  const bool zero_fraction = cell.size() > 2 && cell.back() == '0' && cell[cell.size() - 2] == notation.decimal;
  std::string level(zero_fraction && parse_number(cell, notation) ? cell.substr(0, cell.size() - 2) : cell);
  for (std::size_t at = 0; (at = level.find("\u00a0", at)) != std::string::npos;) level.erase(at, 1)[at] = ' ';
  return level;
}

}  // namespace

void Dots::see(std::string_view cell, double value, Index line) {
  const double size = std::abs(value);
  const std::size_t dot = cell.rfind('.');
  if (dot == std::string_view::npos) {
    largest_whole_ = std::max(largest_whole_, size);
    return;
  }
  // A dot for thousands has one to three digits before it, and three after it with no exponent.
  const std::string_view after = cell.substr(dot + 1);
  proven_ = size < 1 || size >= 1000 || after.size() < 3 || !std::ranges::all_of(after.substr(0, 3), is_digit) ||
            std::ranges::any_of(after.substr(3), is_digit);
  if (proven_) return;
  if (example_.empty()) example_ = at_line(cell, line);
  ends_in_zero_ |= after[2] == '0';
  largest_dotted_ = std::max(largest_dotted_, size);
}

void Dots::absorb(const Dots& later) {
  proven_ |= later.proven_;
  keep_first(example_, later.example_);
  ends_in_zero_ |= later.ends_in_zero_;
  largest_dotted_ = std::max(largest_dotted_, later.largest_dotted_);
  largest_whole_ = std::max(largest_whole_, later.largest_whole_);
}

void Dots::check(const std::string& column, bool any_is_doubtful) const {
  // Whatever writes 1.250 for a fraction writes 950.000, not 950; and 950 lies among 1253 and 1617, not among 1.253
  // and 1.617. Whatever marks thousands never writes 1000.
  const bool suspect = largest_whole_ > 0 && largest_whole_ < 1000 &&
                       (ends_in_zero_ || largest_whole_ >= std::max(10.0, largest_dotted_));
  if (example_.empty() || !(suspect || any_is_doubtful)) return;
  fail(Status::bad_data,
       "in column {}, the dot in {} could separate thousands or decimals: give --decimal , or --decimal .",
       in_quotes(column), example_);
}

double ColumnScan::read_any(std::string_view cell, bool quoted, Index line, Index row) {
  if (codes_.size() > 0 && !too_many_) {
    if (const Index known = codes_.find(cell); known >= 0) return static_cast<double>(known);
  }
  const std::optional<Quantity> number = parse_quantity(cell, notation_);
  if (!number) return read_word(cell, quoted, line, row);
  if (missing_->has_number(number->value)) return gap();
  has_digits_ = true;
  if (request_->as_text) return read_level(cell, line);
  if (units_[static_cast<std::size_t>(number->unit)].empty() || std::isinf(number->value))
    see_number(cell, *number, line);
  see_dots(cell, number->value, line);
  return number->value;
}

void ColumnScan::see_number(std::string_view cell, Quantity number, Index line) {
  if (std::isinf(number.value))
    fail(Status::bad_data, "column {} has the infinite value {}", in_quotes(*name_), at_line(cell, line));
  if (number_.empty()) number_ = at_line(cell, line);
  // Zero is the same in every unit.
  if (number.value != 0) units_[static_cast<std::size_t>(number.unit)] = at_line(cell, line);
  reads_plain_numbers_ = !units_[static_cast<std::size_t>(Unit::none)].empty() && missing_->texts().empty();
}

double ColumnScan::read_word(std::string_view cell, bool quoted, Index line, Index row) {
  if (missing_->has_text(cell)) return gap();
  const Gap kind = gap_in(cell, quoted);
  if (kind == Gap::none) {
    has_words_ = true;
    return read_level(cell, line);
  }
  if (kind != Gap::certain && !(has_digits_ && !request_->as_text))
    undecided_.push_back({std::string(cell), kind, line, row});
  if (kind == Gap::certain && cell == "NA" && bare_na_.empty()) bare_na_ = at_line(cell, line);
  return gap();
}

double ColumnScan::read_level(std::string_view cell, Index line) {
  if (text_.empty()) text_ = at_line(cell, line);
  if (too_many_) return 0;
  const Index most = std::min(request_->most_levels, std::numeric_limits<Index>::max() / kSpellingsPerLevel);
  return static_cast<double>(add_level(cell, most * kSpellingsPerLevel));
}

Index ColumnScan::add_level(std::string_view spelling, Index most) {
  const Index code = codes_.add(spelling, std::ssize(levels_));
  if (code == std::ssize(levels_)) levels_.push_back(codes_.size() - 1);
  too_many_ = std::ssize(levels_) > most;
  return code;
}

Index ColumnScan::code_of(const std::string& spelling) {
  if (too_many_) return 0;
  if (const Index known = codes_.find(spelling); known >= 0) return known;
  const std::string written = to_level(spelling, notation_);
  const std::string level = model_has(written) ? written : composed(written);
  if (level != written) keep_first(decomposed_, in_quotes(level));
  const Index code = add_level(level, request_->most_levels);
  if (level != spelling) codes_.add(spelling, code);
  return code;
}

/// `predict` has sorted them, since an absorbed category may have millions.
bool ColumnScan::model_has(std::string_view level) const {
  return std::ranges::binary_search(request_->known_levels, level);
}

bool ColumnScan::is_level(const Undecided& cell) const {
  if (!request_->known_levels.empty()) return model_has(cell.cell);
  if (request_->most_levels == 0 || cell.kind == Gap::dots) return false;
  return has_words_ ? cell.kind == Gap::word : !has_digits_;
}

void ColumnScan::absorb(const ColumnScan& piece) {
  keep_first(number_, piece.number_);
  keep_first(text_, piece.text_);
  keep_first(bare_na_, piece.bare_na_);
  for (std::size_t unit = 0; unit < kUnits; ++unit) keep_first(units_[unit], piece.units_[unit]);
  has_digits_ |= piece.has_digits_;
  has_words_ |= piece.has_words_;
  has_gaps_ |= piece.has_gaps_;
  too_many_ |= piece.too_many_;
  dots_.absorb(piece.dots_);
  if (!number_.empty() && !text_.empty()) {
    fail(Status::bad_data,
         "column {} mixes text ({}) with numbers ({}): correct the file, or see --missing, --categorical, --features "
         "and --decimal",
         in_quotes(*name_), text_, number_);
  }
  check_units();
}

/// Accounts give the currency on their first line only, so bare numbers go with one currency. They do not go with
/// percentages: beside 5%, 15 could be 0.15 or 15.
void ColumnScan::check_units() const {
  std::vector<std::string_view> examples;
  for (std::size_t unit = units_[static_cast<std::size_t>(Unit::percent)].empty() ? 1 : 0; unit < kUnits; ++unit) {
    if (!units_[unit].empty()) examples.push_back(units_[unit]);
  }
  if (examples.size() < 2) return;
  fail(Status::bad_data, "column {} mixes units, with {} and {}: write all its values in one unit", in_quotes(*name_),
       examples[0], examples[1]);
}

void ColumnScan::recode(const ColumnScan& piece, std::span<double> values, std::size_t stride) {
  std::vector<double> codes;
  codes.reserve(piece.levels_.size());
  for (const Index place : piece.levels_) codes.push_back(static_cast<double>(code_of(piece.codes_[place].text)));
  for (std::size_t at = 0; at < values.size() && !codes.empty(); at += stride) {
    if (!std::isnan(values[at])) values[at] = codes[static_cast<std::size_t>(values[at])];
  }
  for (const Undecided& cell : piece.undecided_) {
    if (!is_level(cell)) continue;
    if (text_.empty()) text_ = at_line(cell.cell, cell.line);
    values[cell.row * stride] = static_cast<double>(code_of(cell.cell));
  }
}

Column ColumnScan::column(Index position) const {
  Column column{*name_, position, !number_.empty(), !text_.empty(), too_many_, {}, text_};
  for (const Index place : levels_) column.levels.push_back(codes_[place].text);
  if (!bare_na_.empty() && (has_words_ || model_has("NA"))) {
    column.notes.push_back(fmt::format("In column {}, {} is a missing value. In double quotes it would be a level.",
                                       in_quotes(*name_), bare_na_));
  }
  if (!decomposed_.empty()) {
    column.notes.push_back(fmt::format("In column {}, {} is one level in whichever Unicode form it is written.",
                                       in_quotes(*name_), decomposed_));
  }
  return column;
}

}  // namespace linreg::cli
