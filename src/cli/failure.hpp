#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace linreg::cli {

/// The command's exit statuses.
enum class Status { success = 0, bad_data = 1, usage = 2, system = 3 };

class Failure : public std::runtime_error {
 public:
  Failure(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] Status status() const { return status_; }

 private:
  Status status_;
};

template <class... Arguments>
[[noreturn]] void fail(Status status, fmt::format_string<Arguments...> text, Arguments&&... arguments) {
  throw Failure(status, fmt::format(text, std::forward<Arguments>(arguments)...));
}

/// Text from a file, in quotes and cut short, for a message.
std::string in_quotes(std::string_view text);

/// A cell and where it stands, for a message.
std::string at_line(std::string_view cell, std::int64_t line);

/// The start of a list, and how many more it has.
std::string first_few(const std::vector<std::string>& items);

}  // namespace linreg::cli
