// Numbers and names as people read them, whatever the process's locale.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

namespace linreg {

inline constexpr const char* kCovarianceNames[] = {"classical", "hc0", "hc1", "hc2", "hc3", "cluster", "hac"};

/// As printf's %g, with NA for NaN.
inline std::string number(double value, int digits = 6) {
  if (std::isnan(value)) return "NA";
  char text[32];
  return {text, std::to_chars(text, std::end(text), value, std::chars_format::general, digits).ptr};
}

inline std::string p_value_text(double p) { return p < 1e-300 ? "<1e-300" : number(p, 3); }

inline std::string counted(std::int64_t count, const char* noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

/// Text with its control characters spelled out, so that a terminal shows it and does not obey it.
inline std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = [&](std::size_t at) { return at < text.size() ? static_cast<unsigned char>(text[at]) : 0; };
    const bool wide_control = byte(i) == 0xc2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xa0;
    if (wide_control || byte(i) < 0x20 || byte(i) == 0x7f) {
      const int code = byte(wide_control ? ++i : i);
      out += {'\\', 'x', kDigits[code / 16], kDigits[code % 16]};
    } else {
      out += text[i];
    }
  }
  return out;
}

/// Wide enough for the names, within reason.
inline std::size_t width_of(const std::vector<std::string>& names, std::size_t least) {
  constexpr std::size_t kWidest = 48;
  for (const std::string& name : names) least = std::max(least, printable(name).size());
  return std::min(least, kWidest);
}

}  // namespace linreg
