// What the text of one cell means.
#pragma once

#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

namespace linreg::cli {

struct Notation {
  char decimal = '.';
  /// Whether the decimal mark is certain, so that the other mark can only separate thousands.
  bool settled = false;
};

/// Without spaces, tabs, carriage returns and no-break spaces at either end.
std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);

/// Empty, NA, NaN, null, ? and the like.
bool is_missing(std::string_view cell);

/// A number as people and spreadsheets write it: with a sign, thousands, a currency or a percent sign, or Fortran's
/// D exponent. It is infinite if the text says so or is out of range.
std::optional<double> parse_written_number(std::string_view cell, Notation notation);

inline std::optional<double> parse_number(std::string_view cell, Notation notation) {
  double value = 0;
  const char* const end = cell.data() + cell.size();
  if (notation.decimal == '.') {
    const auto [stop, error] = std::from_chars(cell.data(), end, value);
    if (stop == end && error == std::errc() && !std::isnan(value)) return value;
  }
  return parse_written_number(cell, notation);
}

}  // namespace linreg::cli
