#include "models/inference/restrictions.hpp"

#include "base/spelling.hpp"
#include "base/text.hpp"
#include "base/views.hpp"
#include "data/checks.hpp"

namespace linreg {
namespace {

/// The intercept's names in our tables and in those of other programs. A column of the same name comes first.
constexpr std::string_view kInterceptNames[] = {"(intercept)", "intercept", "const"};
/// Parentheses may nest this deep, which bounds the parser's stack.
constexpr int kDeepest = 100;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_space(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }
char lower_case(char letter) { return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter; }
bool is_in_word(char letter) {
  return is_digit(letter) || (lower_case(letter) >= 'a' && lower_case(letter) <= 'z') || letter == '_' ||
         letter == '.' || static_cast<unsigned char>(letter) >= 0x80;
}

std::string in_quotes(std::string_view text) { return join('"', printable(text), '"'); }

/// How many bytes at the start of `text` spell the name, whatever their case and the spaces beside punctuation; or 0.
std::size_t loose_match(std::string_view text, std::string_view name) {
  std::size_t at = 0;
  char last = '\0';
  for (const char letter : name) {
    const bool joins = is_in_word(last) && is_in_word(letter);
    const bool needs_space = is_space(last) && at > 0 && is_in_word(text[at - 1]) && is_in_word(letter);
    last = letter;
    if (is_space(letter)) continue;
    const std::size_t before = at;
    while (!joins && at < text.size() && is_space(text[at])) ++at;
    if (at == text.size() || lower_case(text[at]) != lower_case(letter) || (needs_space && at == before)) return 0;
    ++at;
  }
  return at;
}

/// Reads, by recursive descent:
///
///   list = chain {"," chain}                 chain = sum {"=" sum}, where a lone sum equals 0
///   sum = product {("+" | "-") product}      product = factor {("*" | "/") factor}
///   factor = {"+" | "-"} (name | number | "(" sum ")")
class Parser {
 public:
  Parser(std::string_view text, const std::vector<std::string>& features)
      : text_(text), features_(features), constant_(features.size() + 1) {}

  Restrictions list() {
    Restrictions all;
    do {
      skip_spaces();
      const std::size_t start = at_;
      Linear left = sum();
      if (peek() != '=') all.push_back(equation(left, Linear(constant_ + 1), start));
      while (take('=')) {
        if (at_ < text_.size() && text_[at_] == '=') ++at_;
        Linear right = sum();
        all.push_back(equation(left, right, start));
        left = std::move(right);
      }
    } while (take(','));
    if (at_ < text_.size()) refuse(at_, "an operator or a comma is missing");
    return all;
  }

 private:
  /// A factor for each coefficient and for the intercept, and then a constant.
  using Linear = std::vector<double>;

  struct Match {
    std::size_t length = 0;
    int closeness = 0;  // Among names of one length, the closest wins.
    std::size_t term = 0;
    bool is_tied = false;
  };

  [[noreturn]] void refuse(std::size_t place, const std::string& cause) const {
    const auto starts_letter = [](char byte) { return (byte & 0xc0) != 0x80; };
    fail(ErrorCode::invalid_argument, cause, ", at character ",
         1 + std::ranges::count_if(text_.substr(0, place), starts_letter), " of ", in_quotes(text_));
  }

  void skip_spaces() {
    while (at_ < text_.size() && is_space(text_[at_])) ++at_;
  }
  char peek() {
    skip_spaces();
    return at_ < text_.size() ? text_[at_] : '\0';
  }
  bool take(char letter) {
    const bool found = peek() == letter;
    at_ += found ? 1 : 0;
    return found;
  }

  [[nodiscard]] bool is_constant(const Linear& value) const {
    return std::all_of(value.begin(), value.end() - 1, [](double factor) { return factor == 0; });
  }

  [[nodiscard]] Linear equation(Linear left, const Linear& right, std::size_t start) const {
    for (std::size_t j = 0; j < left.size(); ++j) left[j] -= right[j];
    left[constant_] = -left[constant_];
    if (!std::ranges::all_of(left, [](double value) { return std::isfinite(value); }))
      refuse(start, "a number is too large, or is divided by zero");
    if (is_constant(left)) refuse(start, "a restriction has no term (put a name that reads as a number in backticks)");
    return left;
  }

  Linear sum() {
    Linear total = product();
    while (peek() == '+' || peek() == '-') {
      const double sign = text_[at_++] == '-' ? -1 : 1;
      const Linear next = product();
      for (std::size_t j = 0; j < total.size(); ++j) total[j] += sign * next[j];
    }
    return total;
  }

  Linear product() {
    Linear left = factor();
    while (peek() == '*' || peek() == '/') {
      const std::size_t place = at_;
      const bool divides = text_[at_++] == '/';
      Linear right = factor();
      if (!divides && !is_constant(right)) std::swap(left, right);
      if (!is_constant(right)) refuse(place, "a restriction must be linear in the coefficients");
      for (double& value : left) value = divides ? value / right[constant_] : value * right[constant_];
    }
    return left;
  }

  Linear factor() {
    double sign = 1;
    while ((peek() == '+' || peek() == '-') && longest_name(text_.substr(at_)).length == 0)
      sign = text_[at_++] == '-' ? -sign : sign;
    Linear value = atom();
    for (double& entry : value) entry *= sign;
    return value;
  }

  Linear atom() {
    const char first = peek();
    const std::string_view rest = text_.substr(at_);
    if (first == '`') {
      const std::size_t close = rest.find('`', 1);
      const std::string_view name = rest.substr(1, close - 1);
      // A formula's terms may have backticks of their own.
      if (const Match whole = longest_name(rest); whole.length > 0) return term(whole, whole.length);
      if (close == std::string_view::npos) refuse(at_, "a backtick is not closed");
      const Match match = longest_name(name);
      if (match.length == 0 || match.length < name.size()) refuse_name(name);
      return term(match, close + 1);
    }
    Linear value(constant_ + 1);
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value[constant_]);
    const std::size_t digits = is_digit(first) || first == '.' ? end - rest.data() : 0;
    if (const Match match = longest_name(rest); match.length > digits) return term(match, match.length);
    if (digits > 0) {
      if (error != std::errc()) refuse(at_, "a number is out of range");
      at_ += digits;
      return value;
    }
    if (first != '(') refuse_name(unknown_name(rest));
    if (++depth_ > kDeepest) refuse(at_, "the parentheses are nested too deeply");
    const std::size_t open = at_++;
    value = sum();
    if (!take(')')) refuse(open, "a parenthesis is not closed");
    --depth_;
    return value;
  }

  Linear term(const Match& match, std::size_t length) {
    if (match.is_tied) refuse(at_, "more than one term is named " + in_quotes(text_.substr(at_, length)));
    at_ += length;
    Linear value(constant_ + 1);
    value[match.term] = 1;
    return value;
  }

  /// The known name that takes the most of the start of `text`, and does not end inside a longer name.
  [[nodiscard]] Match longest_name(std::string_view text) const {
    Match best;
    const auto consider = [&](std::string_view name, std::size_t term, int closeness) {
      const bool is_exact = text.starts_with(name);
      const std::size_t length = is_exact ? name.size() : loose_match(text, name);
      if (length == 0 || (length < text.size() && continues_name(text[length]))) return;
      const Match found{length, closeness + (is_exact ? 2 : 0), term};
      const auto order = std::pair(found.length, found.closeness) <=> std::pair(best.length, best.closeness);
      if (std::is_gt(order)) best = found;
      if (std::is_eq(order)) best.is_tied = true;
    };
    for (std::size_t j = 0; j < features_.size(); ++j) consider(features_[j], j, 1);
    for (const std::string_view name : kInterceptNames) consider(name, features_.size(), 0);
    return best;
  }

  static bool continues_name(char letter) {
    return is_in_word(letter) || letter == '[' || letter == '(' || letter == ':';
  }

  /// Up to the next operator outside brackets.
  static std::string_view unknown_name(std::string_view text) {
    std::size_t end = 0;
    for (int depth = 0; end < text.size(); ++end) {
      if (depth == 0 && std::string_view("+-*/=,)").find(text[end]) != std::string_view::npos) break;
      depth += text[end] == '(' || text[end] == '[' ? 1 : text[end] == ')' || text[end] == ']' ? -1 : 0;
    }
    while (end > 0 && is_space(text[end - 1])) --end;
    return text.substr(0, end);
  }

  [[noreturn]] void refuse_name(std::string_view name) const {
    if (name.empty()) refuse(at_, "a name or a number is missing");
    // A category's name is the start of its terms' names.
    const auto remoteness = [&](std::string_view other) {
      return std::pair(!other.starts_with(name), edit_distance(name, other));
    };
    std::string_view nearest = kInterceptNames[0];
    for (const std::string& other : features_) nearest = remoteness(other) < remoteness(nearest) ? other : nearest;
    refuse(at_, join("there is no term ", in_quotes(name), " (the nearest is ", in_quotes(nearest), ")"));
  }

  std::string_view text_;
  const std::vector<std::string>& features_;
  std::size_t constant_;  // Its place in a Linear.
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

Restrictions to_restrictions(const MatrixView& matrix, const std::vector<double>& values, Index features) {
  check_view(matrix, "the matrix of restrictions");
  if (matrix.memory != Memory::host)
    fail(ErrorCode::invalid_argument, "the matrix of restrictions must be in host memory");
  if (matrix.cols != features && matrix.cols != features + 1) {
    fail(ErrorCode::invalid_argument, "the matrix of restrictions must have ", features, " columns, or ", features + 1,
         " with the intercept last, not ", matrix.cols);
  }
  if (!values.empty() && std::ssize(values) != matrix.rows)
    fail(ErrorCode::invalid_argument, "the test has ", counted(matrix.rows, "restriction"), ", but ",
         counted(std::ssize(values), "value"));
  Restrictions all(matrix.rows, std::vector<double>(features + 2));
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index j = 0; j < matrix.cols; ++j) all[i][j] = element(matrix, i, j);
    if (!values.empty()) all[i].back() = values[i];
    if (!std::ranges::all_of(all[i], [](double value) { return std::isfinite(value); }))
      fail(ErrorCode::invalid_argument, "restriction ", i, " has NaN or infinity (counting from 0)");
  }
  return all;
}

Restrictions parse_restrictions(std::string_view text, const std::vector<std::string>& features) {
  return Parser(text, features).list();
}

}  // namespace linreg
