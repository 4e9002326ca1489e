#include "cli/failure.hpp"

#include <fmt/ranges.h>

namespace linreg::cli {

std::string in_quotes(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 60);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;  // Keep characters whole.
  return fmt::format("'{}{}'", printable(text.substr(0, length)), length < text.size() ? "..." : "");
}

std::string at_line(std::string_view cell, std::int64_t line) {
  return fmt::format("{} on line {}", in_quotes(cell), line);
}

std::string first_few(const std::vector<std::string>& items) {
  constexpr std::ptrdiff_t kShown = 5;
  if (std::ssize(items) <= kShown) return fmt::format("{}", fmt::join(items, "; "));
  return fmt::format("{}; and {} more", fmt::join(items.begin(), items.begin() + kShown, "; "), items.size() - kShown);
}

}  // namespace linreg::cli
