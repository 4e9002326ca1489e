#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <string>

namespace linreg::cli {

/// A bar on standard error, if that is a terminal and the work is slow enough to need one. It erases itself.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) (void)std::fputs("\r\x1b[K", stderr);
  }

  /// A `total` of 0 means that it is not known.
  void show(const char* what, std::size_t done, std::size_t total) {
    if (!on_terminal_ || Clock::now() < next_) return;
    next_ = Clock::now() + std::chrono::milliseconds(100);
    shown_ = true;
    if (total == 0) return fmt::print(stderr, "\r{} {}", done, what);
    const std::string filled(std::min<std::size_t>(30, 30 * done / total), '#');
    fmt::print(stderr, "\r[{:<30}] {} of {} {}", filled, done, total, what);
  }

 private:
  using Clock = std::chrono::steady_clock;
  bool on_terminal_ = isatty(STDERR_FILENO) == 1;
  bool shown_ = false;
  Clock::time_point next_ = Clock::now() + std::chrono::milliseconds(400);
};

}  // namespace linreg::cli
