#include "cli/records.hpp"

#include <algorithm>

#include "cli/cells.hpp"

namespace linreg::cli {
namespace {

constexpr auto kNowhere = std::string_view::npos;

bool separates(char c, Dialect dialect) { return c == dialect.separator || (c == '\t' && dialect.separator == ' '); }
bool pads(char c, Dialect dialect) { return c == ' ' || (c == '\t' && dialect.separator != '\t'); }

/// The quote that closes the one at `open`.
std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t at = text.find('"', open + 1);
  while (at != kNowhere && text.substr(at + 1).starts_with('"')) at = text.find('"', at + 2);
  return at;
}

bool starts_cell(std::string_view text, std::size_t at, Dialect dialect) {
  while (at > 0 && !separates(text[at - 1], dialect) && pads(text[at - 1], dialect)) --at;
  return at == 0 || separates(text[at - 1], dialect) || text[at - 1] == dialect.line_end;
}

}  // namespace

bool Records::next() {
  empty_ = {};
  while (!rest_.empty()) {
    cells_.clear();
    quoted_.clear();
    misquoted_ = false;
    line_ = next_line_++;
    const std::string_view start = rest_;
    text_ = rest_.substr(0, rest_.find(dialect_.line_end));
    if (text_.find('"') == kNowhere) {
      split_plain(text_);
    } else {
      split_quoted();
      text_ = start.substr(0, start.size() - rest_.size());
      next_line_ += std::ranges::count(text_, dialect_.line_end);
    }
    rest_ = start.substr(std::min(start.size(), text_.size() + 1));
    if (misquoted_ || !std::ranges::all_of(cells_, &std::string_view::empty)) return true;
    const bool blank = cells_.size() <= 1 && !is_quoted(0);
    ++empty_.all;
    empty_.with_cells += blank ? 0 : 1;
    empty_.blank_at_end = blank ? empty_.blank_at_end + 1 : 0;
  }
  return false;
}

void Records::split_plain(std::string_view line) {
  const bool spaced = dialect_.separator == ' ';
  for (std::size_t start = 0; start <= line.size();) {
    std::size_t end = spaced ? start : std::min(line.size(), line.find(dialect_.separator, start));
    while (spaced && end < line.size() && !separates(line[end], dialect_)) ++end;
    std::string_view cell(line.data() + start, end - start);
    if (!cell.empty() && (cell.front() < '+' || cell.back() < '+' || ((cell.front() | cell.back()) & 0x80) != 0))
      cell = trimmed(cell);
    if (!spaced || !cell.empty()) cells_.emplace_back(cell.data(), cell.size());
    start = end + 1;
  }
}

/// Leaves `rest_` at the record's line end.
void Records::split_quoted() {
  unquoted_.clear();
  const auto ends_cell = [&](char c) { return c == dialect_.line_end || separates(c, dialect_); };
  for (;; rest_.remove_prefix(1)) {
    while (!rest_.empty() && pads(rest_.front(), dialect_)) rest_.remove_prefix(1);
    const bool is_quoted = rest_.starts_with('"');
    const std::string_view inside = is_quoted ? take_quoted() : "";
    const std::size_t length = std::ranges::find_if(rest_, ends_cell) - rest_.begin();
    const std::string_view outside = trimmed(rest_.substr(0, length));
    rest_.remove_prefix(length);
    misquoted_ = misquoted_ || (is_quoted && !outside.empty());
    if (is_quoted || !outside.empty() || dialect_.separator != ' ') {
      cells_.push_back(is_quoted ? trimmed(inside) : outside);
      quoted_.push_back(is_quoted ? 1 : 0);
    }
    if (rest_.empty() || rest_.front() == dialect_.line_end) return;
  }
}

std::string_view Records::take_quoted() {
  const std::size_t close = closing_quote(rest_, 0);
  misquoted_ = misquoted_ || close == kNowhere;
  const std::string_view inside = rest_.substr(1, close - 1);
  rest_.remove_prefix(close == kNowhere ? rest_.size() : close + 1);
  if (inside.find('"') == kNowhere) return inside;
  std::string& plain = unquoted_.emplace_back();
  for (std::size_t i = 0; i < inside.size(); i += inside[i] == '"' ? 2 : 1) plain += inside[i];
  return plain;
}

std::size_t whole_records(std::string_view text, std::size_t length, Dialect dialect) {
  text = text.substr(0, length);
  std::size_t whole = 0;
  for (std::size_t from = 0; from < text.size();) {
    const std::size_t quote = std::min(text.size(), text.find('"', from));
    const std::size_t line_end = text.substr(from, quote - from).rfind(dialect.line_end);
    if (line_end != kNowhere) whole = from + line_end + 1;
    if (quote == text.size()) break;
    const std::size_t close = starts_cell(text, quote, dialect) ? closing_quote(text, quote) : quote;
    if (close == kNowhere) break;
    from = close + 1;
  }
  return whole;
}

}  // namespace linreg::cli
