#include "cli/cells.hpp"

#include <cctype>

namespace linreg::cli {
namespace {

using std::string_view;

constexpr std::array<string_view, 5> kPadding{" ", "\t", "\r", "\u00a0", "\u202f"};
constexpr std::array<std::pair<string_view, Unit>, 4> kCurrencies{
    {{"$", Unit::dollar}, {"€", Unit::euro}, {"£", Unit::pound}, {"¥", Unit::yen}}};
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

/// Takes a currency sign off either end of `text`.
Unit take_currency(string_view& text) {
  for (const auto& [sign, unit] : kCurrencies) {
    if (take_front(text, std::array{sign}) || take_back(text, std::array{sign})) return unit;
  }
  return Unit::none;
}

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

std::vector<string_view> comma_separated(string_view list) {
  std::vector<string_view> parts;
  for (std::size_t start = 0, end = 0; start <= list.size(); start = end + 1) {
    end = std::min(list.size(), list.find(',', start));
    parts.push_back(trimmed(list.substr(start, end - start)));
  }
  return parts;
}

std::optional<Quantity> parse_written_number(string_view cell, Notation notation) {
  if (cell.empty() || std::isalpha(static_cast<unsigned char>(cell[0])) != 0) return std::nullopt;
  const bool bracketed = cell.size() > 2 && cell.front() == '(' && cell.back() == ')';  // An accountant's minus.
  if (bracketed) cell = trimmed(cell.substr(1, cell.size() - 2));
  Unit unit = take_back(cell, std::array<string_view, 1>{"%"}) ? Unit::percent : take_currency(cell);
  cell = trimmed(cell);
  const bool negative = bracketed || take_front(cell, kMinuses);
  if (!negative) take_front(cell, std::array<string_view, 1>{"+"});
  if (unit == Unit::none && (unit = take_currency(cell)) != Unit::none) cell = trimmed(cell);

  std::string plain;
  if (is_keyword(cell, std::array<string_view, 2>{"inf", "infinity"})) {
    plain = cell;
  } else if (!take_number(cell, notation, plain)) {
    return std::nullopt;
  }
  if (unit == Unit::percent) plain += "e-2";
  const double value = parse_plain_number(plain, '.');
  if (std::isnan(value)) return std::nullopt;
  return Quantity{negative ? -value : value, unit};
}

}  // namespace linreg::cli
