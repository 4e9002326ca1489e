// Cuts delimited text into records and cells.
#pragma once

#include <linreg/matrix_view.hpp>

#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace linreg::cli {

struct Dialect {
  char separator = ',';  ///< A space stands for any run of spaces and tabs.
  char line_end = '\n';
};

/// A double quote at the start of a cell protects separators and line ends up to the next one that is not doubled.
class Records {
 public:
  Records(std::string_view text, Dialect dialect, Index first_line)
      : rest_(text), dialect_(dialect), line_(first_line), next_line_(first_line) {}

  /// Moves to the next record that has anything in it. Returns false at the end.
  bool next();
  /// The empty records that the last `next` passed over.
  struct Empty {
    Index all = 0;
    Index with_cells = 0;    ///< Those with a separator or quotes, unlike a blank line.
    Index blank_at_end = 0;  ///< The blank lines after the last of those.
  };
  [[nodiscard]] const Empty& passed_over() const { return empty_; }

  /// Trimmed and unquoted. Valid until `next`.
  [[nodiscard]] const std::vector<std::string_view>& cells() const { return cells_; }
  [[nodiscard]] bool is_quoted(std::size_t cell) const { return cell < quoted_.size() && quoted_[cell] != 0; }
  /// The line on which the record starts, and the record as it stands in the text.
  [[nodiscard]] Index line() const { return line_; }
  [[nodiscard]] std::string_view text() const { return text_; }
  /// Whether a quote in the record is never closed, or has text after it.
  [[nodiscard]] bool is_misquoted() const { return misquoted_; }

 private:
  void split_plain(std::string_view line);
  void split_quoted();
  std::string_view take_quoted();

  std::string_view rest_, text_;
  Dialect dialect_;
  Index line_, next_line_;
  Empty empty_;
  bool misquoted_ = false;
  std::vector<std::string_view> cells_;
  std::vector<char> quoted_;  // For each cell, if any has quotes.
  std::deque<std::string> unquoted_;
};

/// The length of the whole records within the first `length` bytes of `text`, which starts with a record.
std::size_t whole_records(std::string_view text, std::size_t length, Dialect dialect);

}  // namespace linreg::cli
