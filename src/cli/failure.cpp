#include "cli/failure.hpp"

namespace linreg::cli {

std::string printable(std::string_view text) {
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = [&](std::size_t at) { return at < text.size() ? static_cast<unsigned char>(text[at]) : 0; };
    const bool wide_control = byte(i) == 0xc2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xa0;
    if (wide_control || byte(i) < 0x20 || byte(i) == 0x7f) {
      out += fmt::format("\\x{:02x}", byte(wide_control ? ++i : i));
    } else {
      out += text[i];
    }
  }
  return out;
}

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
