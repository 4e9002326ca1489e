#include "cli/formula_factor.hpp"

#include <map>

#include "cli/cells.hpp"
#include "cli/failure.hpp"

namespace linreg::cli {
namespace {

using Function = double (*)(double);

const std::map<std::string_view, Function>& functions() {
  static const std::map<std::string_view, Function> all{
      {"I", [](double x) { return x; }},
      {"abs", [](double x) { return std::abs(x); }},
      {"cos", [](double x) { return std::cos(x); }},
      {"exp", [](double x) { return std::exp(x); }},
      {"log", [](double x) { return std::log(x); }},
      {"log10", [](double x) { return std::log10(x); }},
      {"log1p", [](double x) { return std::log1p(x); }},
      {"log2", [](double x) { return std::log2(x); }},
      {"sin", [](double x) { return std::sin(x); }},
      {"sqrt", [](double x) { return std::sqrt(x); }},
  };
  return all;
}

/// How tightly an expression holds together, as in Python: -a ** b is -(a ** b).
enum class Precedence { sum, product, sign, power, atom };

/// An expression as Python's `ast.unparse` writes it, which is how formulaic names its terms.
struct Written {
  std::string text;
  Precedence precedence = Precedence::atom;

  /// In brackets if it holds together less tightly than `least`.
  [[nodiscard]] std::string as_operand(Precedence least) && {
    return precedence < least ? "(" + text + ")" : std::move(text);
  }
};

/// By recursive descent, with a function for each precedence.
class FactorParser {
 public:
  FactorParser(FormulaTokens& tokens, const Names* names) : tokens_(tokens), names_(names) {}

  Factor parse() && {
    const Token first = take_name("a name");
    if (!is_call(first)) {
      column(first);
      factor_.kind = Factor::Kind::column;
      factor_.name = factor_.columns[0];
    } else if (first.text == "C") {
      tokens_.require("(");
      factor_.kind = Factor::Kind::category;
      factor_.name = "C(" + column(take_name("the name of a column")).text + ")";
      if (!tokens_.accept(")")) tokens_.expected("')', since C() takes one column and nothing else,");
    } else {
      factor_.name = call(first).text;
      if (factor_.columns.empty()) tokens_.refuse(first, "this term uses no column");
    }
    return std::move(factor_);
  }

 private:
  Token take_name(std::string_view wanted) {
    const Token::Kind kind = tokens_.peek().kind;
    if (kind != Token::Kind::name && kind != Token::Kind::quoted_name) tokens_.expected(wanted);
    return tokens_.take();
  }

  [[nodiscard]] bool is_call(const Token& taken) const { return taken.kind == Token::Kind::name && tokens_.at("("); }

  Written column(const Token& token) {
    if (token.text.empty()) tokens_.refuse(token, "this name is empty");
    std::string name(token.text);
    try {
      if (names_ != nullptr) name = names_->spelling(name);
    } catch (const Failure& failure) {
      if (failure.status() != Status::usage) throw;
      tokens_.refuse(token, failure.what());
    }
    const auto [place, fresh] = places_.try_emplace(name, std::ssize(places_));
    if (fresh) factor_.columns.push_back(name);
    factor_.steps.push_back({.kind = Step::Kind::column, .column = place->second});
    return {token.kind == Token::Kind::name ? name : "`" + name + "`"};
  }

  Written number() {
    const Token token = tokens_.take();
    const double value = parse_plain_number(token.text, '.');
    if (!std::isfinite(value)) tokens_.refuse(token, "this number is too large");
    factor_.steps.push_back({.kind = Step::Kind::number, .number = value});
    if (std::ranges::all_of(token.text, is_digit)) return {std::string(token.text)};
    const std::string text = fmt::format("{}", value);
    return {std::ranges::all_of(text, is_digit) ? text + ".0" : text};
  }

  Written call(const Token& name) {
    const auto function = functions().find(name.text.substr(name.text.starts_with("np.") ? 3 : 0));
    if (name.text == "C") tokens_.refuse(name, "a category cannot be part of an expression");
    if (function == functions().end()) {
      std::vector<std::string> known{"C"};
      for (const auto& entry : functions()) known.emplace_back(entry.first);
      tokens_.refuse(name, fmt::format("there is no function {}; the nearest are {}", in_quotes(name.text),
                                       Names(known).nearest(std::string(name.text))));
    }
    tokens_.require("(");
    const Written argument = sum();
    tokens_.require(")");
    factor_.steps.push_back({.kind = Step::Kind::call, .function = function->second});
    return {fmt::format("{}({})", name.text, argument.text)};
  }

  Written atom() {
    if (tokens_.peek().kind == Token::Kind::number) return number();
    if (tokens_.accept("(")) {
      Written inner = sum();
      tokens_.require(")");
      return inner;
    }
    const Token name = take_name("a name or a number");
    return is_call(name) ? call(name) : column(name);
  }

  Written power() {
    Written base = atom();
    if (!tokens_.accept("**") && !tokens_.accept("^")) return base;
    const std::string exponent = signed_power().as_operand(Precedence::power);
    factor_.steps.push_back({Step::Kind::power});
    return {std::move(base).as_operand(Precedence::atom) + " ** " + exponent, Precedence::power};
  }

  Written signed_power() {
    const FormulaTokens::Nesting nesting(tokens_);
    if (!tokens_.at("-") && !tokens_.at("+")) return power();
    const std::string sign(tokens_.take().text);
    const std::string operand = signed_power().as_operand(Precedence::sign);
    if (sign == "-") factor_.steps.push_back({.kind = Step::Kind::call, .function = [](double x) { return -x; }});
    return {sign + operand, Precedence::sign};
  }

  Written product() {
    Written left = signed_power();
    while (tokens_.at("*") || tokens_.at("/")) {
      const std::string_view symbol = tokens_.take().text;
      const std::string right = fmt::format(" {} {}", symbol, signed_power().as_operand(Precedence::sign));
      left = {std::move(left).as_operand(Precedence::product) + right, Precedence::product};
      factor_.steps.push_back({symbol == "*" ? Step::Kind::multiply : Step::Kind::divide});
    }
    return left;
  }

  Written sum() {
    Written left = product();
    while (tokens_.at("+") || tokens_.at("-")) {
      const std::string_view symbol = tokens_.take().text;
      left.text += fmt::format(" {} {}", symbol, product().as_operand(Precedence::product));
      left.precedence = Precedence::sum;
      factor_.steps.push_back({symbol == "+" ? Step::Kind::add : Step::Kind::subtract});
    }
    return left;
  }

  FormulaTokens& tokens_;
  const Names* names_;
  Factor factor_{Factor::Kind::quantity, ""};
  std::map<std::string, Index> places_;  // Of the factor's columns.
};

double combine(Step::Kind operation, double a, double b) {
  switch (operation) {
    case Step::Kind::add:
      return a + b;
    case Step::Kind::subtract:
      return a - b;
    case Step::Kind::multiply:
      return a * b;
    case Step::Kind::divide:
      return a / b;
    default:
      return b == 2 ? a * a : std::pow(a, b);  // Squares are the usual case, and pow takes many times as long.
  }
}

}  // namespace

Factor parse_factor(FormulaTokens& tokens, const Names* names) { return FactorParser(tokens, names).parse(); }

double evaluate(const Factor& factor, const double* columns, double* stack) {
  Index size = 0;
  for (const Step& step : factor.steps) {
    if (step.kind == Step::Kind::number || step.kind == Step::Kind::column) {
      stack[size++] = step.kind == Step::Kind::number ? step.number : columns[step.column];
    } else if (step.kind == Step::Kind::call) {
      stack[size - 1] = step.function(stack[size - 1]);
    } else {
      --size;
      stack[size - 1] = combine(step.kind, stack[size - 1], stack[size]);
    }
  }
  return stack[0];
}

}  // namespace linreg::cli
