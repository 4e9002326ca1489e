// What the text of one cell means.
#pragma once

#include <fast_float/fast_float.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace linreg::cli {

struct Notation {
  char decimal = '.';
  /// Whether the decimal mark is certain, so that the other mark can only separate thousands.
  bool settled = false;
};

/// The sign that stands beside a number.
enum class Unit { none, percent, dollar, euro, pound, yen };
inline constexpr std::size_t kUnits = 6;

struct Quantity {
  double value;
  Unit unit = Unit::none;
};

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Without spaces, tabs, carriage returns and no-break spaces at either end.
std::string_view trimmed(std::string_view text);

/// The trimmed parts of a list such as "a, b".
std::vector<std::string_view> comma_separated(std::string_view list);

/// Whether `text` is one of `keywords`, whatever the case of its ASCII letters.
template <std::size_t N>
bool is_keyword(std::string_view text, const std::array<std::string_view, N>& keywords) {
  constexpr char kCaseBit = 'a' ^ 'A';  // Comparing the first letters here spares most calls.
  return std::ranges::any_of(keywords, [&](std::string_view word) {
    return word.size() == text.size() && (word[0] | kCaseBit) == (text[0] | kCaseBit) &&
           strncasecmp(word.data(), text.data(), word.size()) == 0;
  });
}

/// A number as programs write it, or NaN for other text. It is infinite if the text says so or is out of range.
inline double parse_plain_number(std::string_view text, char decimal) {
  double value = NAN;
  const char* const end = text.data() + text.size();
  const fast_float::parse_options options(fast_float::chars_format::general, decimal);
  return fast_float::from_chars_advanced(text.data(), end, value, options).ptr == end ? value : NAN;
}

/// A number as people and spreadsheets write it: with a sign, thousands, a currency or a percent sign, or Fortran's
/// D exponent. It never starts with a letter.
std::optional<Quantity> parse_written_number(std::string_view cell, Notation notation);

inline std::optional<Quantity> parse_quantity(std::string_view cell, Notation notation) {
  if (const double value = parse_plain_number(cell, notation.decimal); !std::isnan(value)) return Quantity{value};
  return parse_written_number(cell, notation);
}

inline std::optional<double> parse_number(std::string_view cell, Notation notation) {
  if (const auto quantity = parse_quantity(cell, notation)) return quantity->value;
  return std::nullopt;
}

}  // namespace linreg::cli
