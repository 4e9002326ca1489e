// Cuts a formula into names, numbers and symbols, and shows the place of an error.
#pragma once

#include <string>
#include <string_view>

namespace linreg::cli {

struct Token {
  enum class Kind { name, quoted_name, number, symbol, end };
  Kind kind = Kind::end;
  std::string_view text{};  ///< Without backticks.
  std::size_t start = 0;
};

class FormulaTokens {
 public:
  /// One more level of nesting, while it lives.
  class Nesting {
   public:
    explicit Nesting(FormulaTokens& tokens);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  /// The text must outlive the tokens.
  explicit FormulaTokens(std::string_view text);

  [[nodiscard]] const Token& peek() const { return next_; }
  [[nodiscard]] bool at(std::string_view symbol) const {
    return next_.kind == Token::Kind::symbol && next_.text == symbol;
  }
  Token take();
  /// Takes the next token if it is this symbol.
  bool accept(std::string_view symbol);
  void require(std::string_view symbol);

  /// Each throws Failure, with the formula and a mark under the token.
  [[noreturn]] void refuse(const Token& token, std::string_view why) const;
  [[noreturn]] void expected(std::string_view what) const;

 private:
  Token scan();

  std::string_view text_;
  std::size_t position_ = 0;
  Token next_;
  int depth_ = 0;
};

}  // namespace linreg::cli
