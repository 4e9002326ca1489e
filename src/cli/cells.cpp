#include "cli/cells.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace linreg::cli {
namespace {

using std::string_view;

constexpr std::array<string_view, 5> kPadding{" ", "\t", "\r", "\u00a0", "\u202f"};
constexpr std::array<string_view, 4> kCurrencies{"$", "€", "£", "¥"};
constexpr std::array<string_view, 2> kMinuses{"-", "\u2212"};
constexpr std::array<string_view, 5> kThousands{" ", "\u00a0", "\u202f", "'", "\u2019"};

template <class Choices>
bool take_front(string_view& text, const Choices& choices) {
  const auto found = std::ranges::find_if(choices, [&](string_view choice) { return text.starts_with(choice); });
  if (found != choices.end()) text.remove_prefix(found->size());
  return found != choices.end();
}

template <class Choices>
bool take_back(string_view& text, const Choices& choices) {
  const auto found = std::ranges::find_if(choices, [&](string_view choice) { return text.ends_with(choice); });
  if (found != choices.end()) text.remove_suffix(found->size());
  return found != choices.end();
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Moves the leading digits of `text` to `plain`, and counts them.
std::size_t take_digits(string_view& text, std::string& plain) {
  const std::size_t count = std::ranges::find_if_not(text, is_digit) - text.begin();
  plain += text.substr(0, count);
  text.remove_prefix(count);
  return count;
}

/// Moves an unsigned number from `text` to `plain`, in C's notation. Returns whether it was all of `text`.
bool take_number(string_view text, Notation notation, std::string& plain) {
  const bool may_group = !text.starts_with('0');
  std::size_t digits = take_digits(text, plain);
  if (may_group && digits >= 1 && digits <= 3) {
    const std::array<string_view, 1> other_mark{notation.decimal == '.' ? "," : "."};
    while (take_front(text, kThousands) || (notation.settled && take_front(text, other_mark))) {
      if (take_digits(text, plain) != 3) return false;
    }
  }
  if (text.starts_with(notation.decimal)) {
    text.remove_prefix(1);
    digits += take_digits(text, plain += '.');
  }
  if (digits == 0 || text.empty()) return digits > 0;
  // Fortran always signs its exponent, which keeps a code such as 3D2 text.
  const bool fortran = take_front(text, std::array<string_view, 2>{"D", "d"});
  if (!fortran && !take_front(text, std::array<string_view, 2>{"E", "e"})) return false;
  const bool negative = take_front(text, kMinuses);
  if (!negative && !take_front(text, std::array<string_view, 1>{"+"}) && fortran) return false;
  return take_digits(text, plain += negative ? "e-" : "e") > 0 && text.empty();
}

}  // namespace

string_view trimmed(string_view text) {
  const auto is_plain = [](char c) { return c > ' ' && c < 127; };
  while (!text.empty() && !is_plain(text.front()) && take_front(text, kPadding)) continue;
  while (!text.empty() && !is_plain(text.back()) && take_back(text, kPadding)) continue;
  return text;
}

std::string lower_case(string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

bool is_missing(string_view cell) {
  constexpr std::array<string_view, 10> kSpellings{"", "na", "nan", "-nan", "null", "?", "n/a", "#n/a", "<na>", "\\n"};
  return cell.size() <= 4 && std::ranges::find(kSpellings, lower_case(cell)) != kSpellings.end();
}

std::optional<double> parse_written_number(string_view cell, Notation notation) {
  const bool bracketed = cell.size() > 2 && cell.front() == '(' && cell.back() == ')';  // An accountant's minus.
  if (bracketed) cell = trimmed(cell.substr(1, cell.size() - 2));
  const bool percent = take_back(cell, std::array<string_view, 1>{"%"});
  const bool currency = !percent && (take_front(cell, kCurrencies) || take_back(cell, kCurrencies));
  cell = trimmed(cell);
  const bool negative = bracketed || take_front(cell, kMinuses);
  if (!negative) take_front(cell, std::array<string_view, 1>{"+"});
  if (!currency && take_front(cell, kCurrencies)) cell = trimmed(cell);

  std::string plain;
  double value = INFINITY;
  if (take_number(cell, notation, plain)) {
    if (percent && plain.find('e') != std::string::npos) return std::nullopt;
    if (percent) plain += "e-2";
    // from_chars does not say which end of the range a number lies beyond.
    if (std::from_chars(plain.data(), plain.data() + plain.size(), value).ec != std::errc()) {
      value = std::strtod(plain.c_str(), nullptr);
    }
  } else if (cell.size() > 8 || (lower_case(cell) != "inf" && lower_case(cell) != "infinity")) {
    return std::nullopt;
  }
  return negative ? -value : value;
}

}  // namespace linreg::cli
