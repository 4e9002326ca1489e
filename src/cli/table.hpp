// What the readers of files have in common.
#pragma once

#include <linreg/matrix_view.hpp>

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/file.hpp"
#include "cli/missing.hpp"

namespace linreg::cli {

inline constexpr Index kMostColumns = 1'000'000;

/// Which rows of totals to look for.
enum class Totals { none, labelled, all };

/// What the user has said about the form of a text file. Whatever is unset is worked out from its first lines.
struct Form {
  std::string encoding = "UTF-8";
  std::optional<char> separator{};  ///< A space stands for any run of spaces and tabs.
  std::optional<char> decimal{};
  std::optional<bool> header{};
  Index skip = 0;                      ///< Lines at the top.
  Index skip_footer = 0;               ///< Rows at the bottom.
  std::vector<std::string> missing{};  ///< The arguments of MissingCodes.
  Totals totals = Totals::all;
  /// A row of empty cells is a row of missing values. So is a blank line in a table of one column, unless it ends the
  /// file.
  bool keep_empty_rows = false;
  bool libsvm = false;  ///< It is no table, but LIBSVM text.
};

/// A column to read.
struct Request {
  Index column;
  Index most_levels;                            ///< Text with more distinct values than this is not kept.
  bool as_text = false;                         ///< Numbers too are levels.
  std::span<const std::string> known_levels{};  ///< Those of a saved model.
};

struct Column {
  std::string name;
  Index position = 0;  ///< In Table::values.
  bool has_numbers = false;
  bool has_text = false;
  bool too_many_levels = false;
  std::vector<std::string> levels{};  ///< The values of a text column are indices of these.
  std::string example{};              ///< The first text and where it stands, for messages.
  std::vector<std::string> notes{};   ///< What the user should know if the column is used.
};

/// A row of a text file and its line. The rows up to the next mark follow it line by line.
struct LineMark {
  Index row, line;
};

/// The requested columns, in order. NaN marks a missing value.
struct Table {
  std::vector<Column> columns;
  MatrixView values;
  std::shared_ptr<const void> storage;
  /// Whether any value is missing. Unset where finding out would cost a pass.
  std::optional<bool> has_gaps{};
  std::vector<Index> totals{};       ///< The rows that sum up others, in order.
  std::vector<std::string> notes{};  ///< Sentences on what was not read as it stands.
  MissingCodes missing{};
  std::span<const LineMark> lines{};
  std::shared_ptr<const void> lines_storage{};

  [[nodiscard]] bool is_total(Index row) const { return std::ranges::binary_search(totals, row); }
  /// "on line 7", or for an array "in row 6".
  [[nodiscard]] std::string place_of(Index row) const {
    const auto after = std::ranges::upper_bound(lines, row, {}, &LineMark::row);
    if (after == lines.begin()) return "in row " + std::to_string(row + 1);
    return "on line " + std::to_string(after[-1].line + row - after[-1].row);
  }
};

/// An open file whose column names are known.
class Source {
 public:
  virtual ~Source() = default;

  /// A first column of row labels has an empty name. Other columns without one are x1, x2, ... by position.
  [[nodiscard]] virtual const std::vector<std::string>& names() const = 0;
  [[nodiscard]] virtual bool has_header() const = 0;
  /// May be called once.
  virtual Table read(const std::vector<Request>& requests) = 0;
};

/// `head` holds the bytes already taken from `file`.
std::unique_ptr<Source> open_text(File file, std::string head, const Form& form);
std::unique_ptr<Source> open_npy(const File& file, std::string head, const Form& form);

/// Either kind, told apart by the first bytes.
std::unique_ptr<Source> open_table(File file, const Form& form, std::string head = {});

}  // namespace linreg::cli
