// Turns the cells of one column into values, and checks that they agree with each other.
#pragma once

#include <span>

#include "cli/cells.hpp"
#include "cli/dictionary.hpp"
#include "cli/failure.hpp"
#include "cli/missing.hpp"
#include "cli/table.hpp"

namespace linreg::cli {

/// What the cells of a column show about a dot that could be a decimal point or could separate thousands.
class Dots {
 public:
  void see(std::string_view cell, double value, Index line);
  void absorb(const Dots& later);

  /// Whether a cell such as 0.125 or 1.25 can only have a decimal point.
  [[nodiscard]] bool prove_decimal_point() const { return proven_; }
  /// Throws Failure if the column reads better with dots for thousands, or if `any_is_doubtful` and it has such a dot.
  void check(const std::string& column, bool any_is_doubtful) const;

 private:
  bool proven_ = false;
  std::string example_;  // The first cell like 1.250, and its line.
  bool ends_in_zero_ = false;
  double largest_dotted_ = 0, largest_whole_ = 0;
};

/// What has been seen in a column: in one piece of the text, or in all pieces so far.
class ColumnScan {
 public:
  /// The arguments must outlive the scan.
  ColumnScan(const std::string& name, const Request& request, Notation notation, const MissingCodes& missing)
      : name_(&name), request_(&request), notation_(notation), missing_(&missing) {}

  /// Makes room for the spellings of a piece of `lines` lines, to judge by those that `earlier` has seen.
  void expect(const ColumnScan& earlier, std::size_t lines) {
    codes_.reserve(std::min<std::size_t>(earlier.codes_.size(), lines));
  }

  /// A number, the index of a spelling among this scan's, or NaN. `row` counts from the start of the piece.
  double read(std::string_view cell, bool quoted, Index line, Index row) {
    const double value = reads_plain_numbers_ ? parse_plain_number(cell, notation_.decimal) : NAN;
    if (!std::isfinite(value)) return read_any(cell, quoted, line, row);
    see_dots(cell, value, line);
    return value;
  }

  /// Takes in what a later piece has seen. Throws Failure if the column mixes text with numbers, or units.
  void absorb(const ColumnScan& piece);
  /// After `absorb`, turns the piece's values, which lie `stride` apart, into indices of this scan's levels. The cells
  /// that could be levels or gaps are decided here, by what else the column holds.
  void recode(const ColumnScan& piece, std::span<double> values, std::size_t stride);

  [[nodiscard]] bool has_gaps() const { return has_gaps_; }
  [[nodiscard]] const Dots& dots() const { return dots_; }
  [[nodiscard]] Column column(Index position) const;

 private:
  struct Undecided {
    std::string cell;
    Gap kind;
    Index line, row;
  };

  double gap() {
    has_gaps_ = true;
    return NAN;
  }
  void see_dots(std::string_view cell, double value, Index line) {
    if (!notation_.settled && !dots_.prove_decimal_point()) dots_.see(cell, value, line);
  }
  double read_any(std::string_view cell, bool quoted, Index line, Index row);
  void see_number(std::string_view cell, Quantity number, Index line);
  double read_word(std::string_view cell, bool quoted, Index line, Index row);
  double read_level(std::string_view cell, Index line);
  Index add_level(std::string_view spelling, Index most);
  Index code_of(const std::string& spelling);
  [[nodiscard]] bool model_has(std::string_view level) const;
  [[nodiscard]] bool is_level(const Undecided& cell) const;
  void check_units() const;

  const std::string* name_;
  const Request* request_;
  Notation notation_;
  const MissingCodes* missing_;

  // The first cell of each kind, with its line.
  std::string number_, text_, bare_na_, decomposed_;
  std::array<std::string, kUnits> units_;

  bool has_digits_ = false, has_words_ = false, has_gaps_ = false, too_many_ = false;
  bool reads_plain_numbers_ = false;  // One has been seen, and no code can make another missing.
  Dots dots_;
  Dictionary codes_;           // Of every spelling.
  std::vector<Index> levels_;  // Their places in `codes_`.
  std::vector<Undecided> undecided_;
};

}  // namespace linreg::cli
