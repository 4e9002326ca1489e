#pragma once

#include <iconv.h>

#include <linreg/matrix_view.hpp>

#include "cli/file.hpp"

namespace linreg::cli {

/// A file's text, as UTF-8.
class Decoder {
 public:
  /// `head` holds the bytes already taken from `file`.
  Decoder(File file, std::string head, std::string encoding);

  /// Appends about `bytes` more to `text`, which starts on `line`. Returns false once all has been appended.
  bool append(std::size_t bytes, std::string& text, Index line);

  [[nodiscard]] std::size_t bytes_read() const { return read_; }

 private:
  /// Each reads up to `bytes`, and returns how many it got. What is valid goes to `text`, and the rest to `raw_`.
  std::size_t append_checked(std::size_t bytes, std::string& text);
  std::size_t append_converted(std::size_t bytes, std::string& text);

  File file_;
  std::string raw_;
  std::string encoding_;
  std::shared_ptr<void> converter_;  // None for UTF-8.
  std::size_t read_ = 0;
};

}  // namespace linreg::cli
