#include "cli/formula_tokens.hpp"

#include <unistr.h>
#include <uniwidth.h>

#include <cctype>
#include <utility>

#include "cli/cells.hpp"
#include "cli/failure.hpp"

namespace linreg::cli {
namespace {

/// More than Linux lets one argument have, so only a model file can reach it.
constexpr std::size_t kLongestFormula = std::size_t{1} << 20;
/// Of brackets, signs and powers. It bounds the parser's recursion.
constexpr int kDeepest = 100;
/// The bytes that an error shows on each side of its place.
constexpr std::size_t kShown = 70;

const std::uint8_t* bytes_of(std::string_view text) { return reinterpret_cast<const std::uint8_t*>(text.data()); }

bool is_in_name(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return byte >= 0x80 || std::isalnum(byte) != 0 || c == '_' || c == '.';
}

}  // namespace

FormulaTokens::Nesting::Nesting(FormulaTokens& tokens) : depth_(tokens.depth_) {
  if (++depth_ > kDeepest) tokens.refuse(tokens.peek(), fmt::format("it is nested over {} deep", kDeepest));
}

FormulaTokens::FormulaTokens(std::string_view text) : text_(text) {
  if (text.size() > kLongestFormula) fail(Status::usage, "the formula is over {} MiB long", kLongestFormula >> 20);
  if (u8_check(bytes_of(text), text.size()) != nullptr) fail(Status::usage, "the formula is not UTF-8");
  next_ = scan();
}

Token FormulaTokens::take() { return std::exchange(next_, scan()); }

bool FormulaTokens::accept(std::string_view symbol) {
  if (!at(symbol)) return false;
  take();
  return true;
}

void FormulaTokens::require(std::string_view symbol) {
  if (!accept(symbol)) expected(in_quotes(symbol));
}

Token FormulaTokens::scan() {
  const std::size_t start = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
  const std::string_view rest = text_.substr(start);
  const auto cut = [&](Token::Kind kind, std::size_t length) {
    position_ = start + length;
    return Token{kind, rest.substr(0, length), start};
  };
  if (rest.empty()) return cut(Token::Kind::end, 0);
  if (rest[0] == '`') {
    const std::size_t close = rest.find('`', 1);
    if (close == std::string_view::npos) refuse({.start = start}, "this backtick is never closed");
    position_ = start + close + 1;
    return {Token::Kind::quoted_name, rest.substr(1, close - 1), start};
  }
  if (is_digit(rest[0]) || rest[0] == '.') {
    double value = 0;
    const std::size_t length = fast_float::from_chars(rest.data(), rest.data() + rest.size(), value).ptr - rest.data();
    // A name such as 2nd may start with a digit.
    if (length > 0 && (length == rest.size() || !is_in_name(rest[length]))) return cut(Token::Kind::number, length);
  }
  const std::size_t word = std::ranges::find_if_not(rest, is_in_name) - rest.begin();
  if (word > 0 && rest.substr(0, word) != ".") return cut(Token::Kind::name, word);
  return cut(Token::Kind::symbol, rest.starts_with("**") ? 2 : 1);
}

void FormulaTokens::refuse(const Token& token, std::string_view why) const {
  const auto whole_character = [&](std::size_t at) {
    while (at < text_.size() && (text_[at] & 0xc0) == 0x80) ++at;
    return at;
  };
  const std::size_t first = whole_character(token.start - std::min(token.start, kShown));
  const std::size_t end = whole_character(token.start + kShown);
  const std::string before = (first > 0 ? "..." : "") + printable(text_.substr(first, token.start - first));
  fail(Status::usage, "at character {} of the formula, {}\n  {}{}{}\n  {:{}}^",
       u8_mbsnlen(bytes_of(text_), token.start) + 1, why, before,
       printable(text_.substr(token.start, end - token.start)), end < text_.size() ? "..." : "", "",
       u8_width(bytes_of(before), before.size(), "UTF-8"));
}

void FormulaTokens::expected(std::string_view what) const {
  const bool is_word = next_.kind == Token::Kind::name || next_.kind == Token::Kind::number;
  refuse(next_, fmt::format("expected {} but found {}{}", what,
                            next_.kind == Token::Kind::end ? "the end" : in_quotes(next_.text),
                            is_word ? ". A name with spaces or symbols goes in backticks" : ""));
}

}  // namespace linreg::cli
