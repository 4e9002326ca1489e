#include "cli/decoder.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "cli/failure.hpp"

namespace linreg::cli {

Decoder::Decoder(File file, std::string head, std::string encoding)
    : file_(std::move(file)), raw_(std::move(head)), encoding_(std::move(encoding)) {
  iconv_t opened = iconv_open("UTF-8", encoding_.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    fail(Status::usage, "--encoding {} is not known: `iconv --list` shows those that are", in_quotes(encoding_));
  }
  converter_ = {opened, iconv_close};
}

bool Decoder::append(std::size_t bytes, std::string& text, Index line) {
  const std::size_t got = append_from(file_, bytes, raw_);
  read_ += got;
  const std::size_t before = text.size();
  unsigned char bits = 0;
  for (const char c : raw_) bits |= static_cast<unsigned char>(c);
  bool valid = true;
  if (bits < 0x80 && encoding_ == "UTF-8") {  // ASCII needs no checking, which would take as long as the parsing.
    text += raw_;
    raw_.clear();
  } else {
    text.resize(before + 4 * raw_.size());
    char* in = raw_.data();
    char* out = &text[before];
    std::size_t in_left = raw_.size();
    std::size_t out_left = 4 * raw_.size();
    const bool stopped = iconv(converter_.get(), &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1);
    valid = !stopped || (errno == EINVAL && got == bytes);  // The rest of a character may come with the next bytes.
    text.resize(text.size() - out_left);
    raw_.erase(0, raw_.size() - in_left);
  }
  const std::size_t zero = text.find('\0', before);
  if (!valid || zero != std::string::npos) {
    fail(Status::bad_data,
         "line {} is not {} text: name the file's encoding with --encoding, such as windows-1252 or UTF-16",
         line + std::ranges::count(std::string_view(text).substr(0, zero), '\n'), encoding_);
  }
  return got == bytes;
}

}  // namespace linreg::cli
