#include "cli/unicode.hpp"

#include <unicase.h>
#include <uninorm.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

namespace linreg::cli {
namespace {

/// Calls a function of libunistring that allocates its result.
template <class Function>
std::string mapped(std::string_view text, Function function) {
  std::size_t length = 0;
  const std::unique_ptr<void, void (*)(void*)> result(
      function(reinterpret_cast<const std::uint8_t*>(text.data()), text.size(), &length), std::free);
  if (!result) throw std::bad_alloc();
  return {static_cast<const char*>(result.get()), length};
}

/// Such text is in every normal form, and libunistring takes a microsecond to find that out.
bool is_plain_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

std::string folded(std::string_view text, uninorm_t form) {
  if (is_plain_ascii(text)) {
    std::string lower(text);
    for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    return lower;
  }
  return mapped(text, [form](auto bytes, auto size, auto length) {
    return u8_casefold(bytes, size, nullptr, form, nullptr, length);
  });
}

}  // namespace

std::string composed(std::string_view text) {
  if (is_plain_ascii(text)) return std::string(text);
  return mapped(
      text, [](auto bytes, auto size, auto length) { return u8_normalize(UNINORM_NFC, bytes, size, nullptr, length); });
}

std::string case_folded(std::string_view text) { return folded(text, UNINORM_NFC); }

std::string compatibility_folded(std::string_view text) { return folded(text, UNINORM_NFKC); }

}  // namespace linreg::cli
