#include "cli/file.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "cli/failure.hpp"

namespace linreg::cli {
namespace {

constexpr std::size_t kLargestHeld = std::size_t{32} << 20;

File own(std::FILE* file) {
  return {file, [](std::FILE* open) { (void)std::fclose(open); }};
}

/// `name` ends in XXXXXX, which is replaced.
File create_unique(std::string& name) {
  const int descriptor = mkstemp(name.data());
  if (descriptor < 0) {
    fail(Status::system, "cannot create a file in {}: {}",
         in_quotes(std::filesystem::absolute(name).parent_path().native()), std::strerror(errno));
  }
  return own(fdopen(descriptor, "w+b"));
}

bool write_all(const File& file, std::span<const std::byte> bytes) {
  return bytes.empty() ||
         (std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() && std::fflush(file.get()) == 0);
}

}  // namespace

File open_input(const std::string& path) {
  if (path == "-") return {stdin, [](std::FILE* /*borrowed*/) {}};
  std::FILE* const file = std::fopen(path.c_str(), "rb");
  if (file == nullptr) fail(Status::usage, "cannot open {}: {}", printable(path), std::strerror(errno));
  return own(file);
}

std::size_t size_of_file(const File& file) {
  struct stat facts {};
  return fstat(fileno(file.get()), &facts) == 0 && S_ISREG(facts.st_mode) ? facts.st_size : 0;
}

std::size_t append_from(const File& file, std::size_t count, std::string& to) {
  const std::size_t before = to.size();
  to.resize(before + count);
  const std::size_t got = std::fread(&to[before], 1, count, file.get());
  if (std::ferror(file.get()) != 0) fail(Status::system, "cannot read the input: {}", std::strerror(errno));
  to.resize(before + got);
  return got;
}

std::shared_ptr<const void> map(const File& file, std::size_t bytes) {
  void* const start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, fileno(file.get()), 0);
  if (start == MAP_FAILED) fail(Status::system, "cannot map {} bytes: {}", bytes, std::strerror(errno));
  return {start, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

bool is_same_file(const std::string& a, const std::string& b) {
  namespace fs = std::filesystem;
  std::error_code absent;
  if (a.empty() || b.empty()) return false;
  return fs::equivalent(a == "-" ? "/dev/stdin" : a, b == "-" ? "/dev/stdin" : b, absent) ||
         fs::absolute(a).lexically_normal() == fs::absolute(b).lexically_normal();
}

void write_atomically(const std::string& path, std::string_view contents) {
  namespace fs = std::filesystem;
  const auto bytes = std::as_bytes(std::span(contents));
  const fs::file_status old = fs::status(path);
  if (fs::exists(old) && !fs::is_regular_file(old)) {  // A pipe or a device must not be replaced.
    std::FILE* const file = std::fopen(path.c_str(), "wb");
    if (file != nullptr && write_all(own(file), bytes)) return;
    fail(Status::system, "cannot write {}: {}", printable(path), std::strerror(errno));
  }
  const std::string target = fs::weakly_canonical(path);  // A symbolic link stays one.
  std::string draft = target + ".XXXXXX";
  const File file = create_unique(draft);
  const mode_t mask = umask(0);
  umask(mask);
  const mode_t mode = fs::exists(old) ? static_cast<mode_t>(old.permissions()) : 0666 & ~mask;
  const int descriptor = fileno(file.get());
  if (fchmod(descriptor, mode) == 0 && write_all(file, bytes) && fsync(descriptor) == 0 &&
      std::rename(draft.c_str(), target.c_str()) == 0) {
    return;
  }
  const std::string reason = std::strerror(errno);
  unlink(draft.c_str());
  fail(Status::system, "cannot write {}: {}", printable(path), reason);
}

void Spool::append(std::span<const std::byte> bytes) {
  size_ += bytes.size();
  if (size_ <= kLargestHeld) {
    held_.reserve(kLargestHeld);  // Pages cost nothing until they are written, and growing would copy them.
    held_.insert(held_.end(), bytes.begin(), bytes.end());
    return;
  }
  if (!file_) {
    std::string name = std::filesystem::temp_directory_path() / "linreg.XXXXXX";
    file_ = create_unique(name);
    unlink(name.c_str());
  }
  if (!write_all(file_, held_) || !write_all(file_, bytes)) {
    fail(Status::system, "cannot spill the table to {} (TMPDIR chooses the folder): {}",
         in_quotes(std::filesystem::temp_directory_path().native()), std::strerror(errno));
  }
  held_ = std::vector<std::byte>();
}

std::shared_ptr<const void> Spool::finish() {
  if (file_) return map(file_, size_);
  const auto owner = std::make_shared<std::vector<std::byte>>(std::move(held_));
  return {owner, owner->data()};
}

}  // namespace linreg::cli
