// Files, mappings, and storage that spills to disk.
#pragma once

#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace linreg::cli {

using File = std::shared_ptr<std::FILE>;

/// "-" is standard input.
File open_input(const std::string& path);
/// The size of a regular file, or 0 for anything else.
std::size_t size_of_file(const File& file);
/// Appends up to `count` bytes, fewer only at the end of the file. Returns how many.
std::size_t append_from(const File& file, std::size_t count, std::string& to);
std::shared_ptr<const void> map(const File& file, std::size_t bytes);

/// Whether two paths, neither of them empty, lead to one file, which need not exist yet.
bool is_same_file(const std::string& a, const std::string& b);

/// Gives `path` its new contents all at once, or leaves it as it was.
void write_atomically(const std::string& path, std::string_view contents);

/// Bytes that are written once and then read as one array. Many go to a temporary file that has no name, so it
/// cannot outlive the process.
class Spool {
 public:
  void append(std::span<const std::byte> bytes);
  [[nodiscard]] std::shared_ptr<const void> finish();

 private:
  std::vector<std::byte> held_;
  File file_;
  std::size_t size_ = 0;
};

}  // namespace linreg::cli
