// Error messages.
#pragma once

#include <linreg/error.hpp>

#include <cmath>
#include <locale>
#include <sstream>
#include <string>

namespace linreg {

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, join(parts...));
}

inline std::string size_in_words(double bytes) {
  return bytes < 1e9 ? join(std::ceil(bytes / 1e5) / 10, " MB") : join(std::ceil(bytes / 1e8) / 10, " GB");
}

}  // namespace linreg
