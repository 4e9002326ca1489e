#include "cli/missing.hpp"

#include <cmath>

#include <cctype>

#include "cli/cells.hpp"

namespace linreg::cli {

Gap gap_in(std::string_view cell, bool quoted) {
  constexpr std::array<std::string_view, 9> kWords{"na", "nan", "-nan", "null", "?", "n/a", "#n/a", "<na>", "\\n"};
  if (cell.empty()) return Gap::certain;
  if (cell.find_first_not_of('.') == std::string_view::npos) return Gap::dots;
  if (cell.find_first_not_of('*') == std::string_view::npos) return Gap::asterisks;
  if (cell.size() == 2 && cell[0] == '.' && std::isalpha(static_cast<unsigned char>(cell[1])) != 0) return Gap::word;
  if (!is_keyword(cell, kWords)) return Gap::none;
  return quoted || cell == "Na" || cell == "Nan" ? Gap::word : Gap::certain;
}

double rounded_to(ElementType type, double value) {
  if (type == ElementType::f32) return static_cast<float>(value);
  if (type != ElementType::f16 && type != ElementType::bf16) return value;
  const int bits = type == ElementType::f16 ? 11 : 8;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, bits)), exponent - bits);
}

MissingCodes::MissingCodes(const std::vector<std::string>& arguments, char decimal) {
  for (const std::string_view argument : arguments) {
    if (const double number = parse_plain_number(argument, decimal); !std::isnan(number)) {
      texts_.emplace_back(argument);
      std::ranges::replace(texts_.back(), ',', '.');
      numbers_.push_back(number);
      continue;
    }
    for (const std::string_view code : comma_separated(argument)) {
      texts_.emplace_back(code);
      if (const auto number = parse_number(code, {})) numbers_.push_back(*number);
    }
  }
}

}  // namespace linreg::cli
