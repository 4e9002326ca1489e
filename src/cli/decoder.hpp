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
  /// Each appends to `text` as much of `raw_` as is valid, and returns how many bytes of `raw_` that was.
  std::size_t copy_valid(std::string& text) const;
  std::size_t convert(std::string& text);

  File file_;
  std::string raw_;
  std::string encoding_;
  std::shared_ptr<void> converter_;  // None for UTF-8.
  std::size_t read_ = 0;
};

}  // namespace linreg::cli
