#include "cli/decoder.hpp"

#include <unistr.h>

#include <algorithm>
#include <cstdint>

#include "cli/failure.hpp"

namespace linreg::cli {

namespace {

/// In bytes, in UTF-8, UTF-16, UTF-32 and GB 18030.
constexpr std::size_t kLongestCharacter = 4;

}  // namespace

Decoder::Decoder(File file, std::string head, std::string encoding)
    : file_(std::move(file)), raw_(std::move(head)), encoding_(std::move(encoding)) {
  if (encoding_ == "UTF-8") return;
  iconv_t opened = iconv_open("UTF-8", encoding_.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    fail(Status::usage, "--encoding {} is not known: `iconv --list` shows those that are", in_quotes(encoding_));
  }
  converter_ = {opened, iconv_close};
}

std::size_t Decoder::append_checked(std::size_t bytes, std::string& text) {
  const std::size_t before = text.size();
  text += raw_;
  const std::size_t got = append_from(file_, bytes, text);
  const auto* const start = reinterpret_cast<const std::uint8_t*>(text.data());
  const std::uint8_t* const invalid = u8_check(start + before, text.size() - before);
  const std::size_t length = invalid == nullptr ? text.size() : invalid - start;
  raw_ = text.substr(length);
  text.resize(length);
  return got;
}

std::size_t Decoder::append_converted(std::size_t bytes, std::string& text) {
  const std::size_t got = append_from(file_, bytes, raw_);
  char* in = raw_.data();
  std::size_t in_left = raw_.size();
  std::size_t out_left = kLongestCharacter * raw_.size();
  text.resize(text.size() + out_left);
  char* out = &text[text.size() - out_left];
  iconv(converter_.get(), &in, &in_left, &out, &out_left);
  text.resize(text.size() - out_left);
  raw_.erase(0, raw_.size() - in_left);
  return got;
}

bool Decoder::append(std::size_t bytes, std::string& text, Index line) {
  const std::size_t before = text.size();
  const std::size_t got = converter_ ? append_converted(bytes, text) : append_checked(bytes, text);
  read_ += got;
  // The rest of a character may come with the next bytes.
  const bool valid = raw_.empty() || (raw_.size() < kLongestCharacter && got == bytes);
  const std::size_t zero = text.find('\0', before);
  if (!valid || zero != std::string::npos) {
    fail(Status::bad_data,
         "line {} is not {} text: name the file's encoding with --encoding, such as windows-1252 or UTF-16",
         line + std::ranges::count(std::string_view(text).substr(0, zero), '\n'), encoding_);
  }
  return got == bytes;
}

}  // namespace linreg::cli
