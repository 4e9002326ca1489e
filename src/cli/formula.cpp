#include "cli/formula.hpp"

#include <algorithm>
#include <map>

#include "cli/cells.hpp"
#include "cli/failure.hpp"
#include "cli/formula_factor.hpp"
#include "cli/table.hpp"

namespace linreg::cli {
namespace {

/// Each * doubles the terms, so a short text can ask for any number. This bounds the factors of all the terms that are
/// formed on the way, and lets a dot stand for the widest table.
constexpr Index kMostFactors = 2 * kMostColumns;

/// Terms in the order of their first mention. The order of a term's factors does not tell it from another.
class Terms {
 public:
  void add(const Term& term) {
    if (places_.try_emplace(sorted(term), terms_.size()).second) terms_.push_back(term);
  }
  void remove(const Term& term) {
    if (const auto node = places_.extract(sorted(term))) terms_[node.mapped()].clear();
  }
  [[nodiscard]] std::vector<Term> list() && {
    std::erase(terms_, Term());
    return std::move(terms_);
  }

 private:
  static Term sorted(Term term) {
    std::ranges::sort(term);
    return term;
  }

  std::vector<Term> terms_;  // One that was removed is empty.
  std::map<Term, std::size_t> places_;
};

/// By recursive descent. From the loosest to the tightest, the operators are ~, |, + and -, * and /, :, and **.
class Parser {
 public:
  Parser(std::string_view text, const Names* names, const std::vector<std::string>& available)
      : tokens_(text), names_(names), available_(available), formula_{std::string(text), {}} {}

  Formula parse() && {
    left_side();
    const Token start = tokens_.peek();
    formula_.terms = sum(/*is_outermost=*/true);
    std::ranges::stable_sort(formula_.terms, {}, &Term::size);
    if (tokens_.accept("|")) absorbed();
    if (tokens_.peek().kind != Token::Kind::end) tokens_.expected(formula_.absorbed.empty() ? "an operator" : "'+'");
    if (names_ != nullptr) check_terms(start);
    return std::move(formula_);
  }

 private:
  void left_side() {
    Terms targets;
    do {
      if (tokens_.at("~")) tokens_.expected("the target");
      targets.add({written_factor()});
    } while (tokens_.accept("+"));
    if (!tokens_.accept("~")) tokens_.expected("'~'");
    formula_.targets = std::move(targets).list();
    on_the_left_ = formula_.named;
  }

  void absorbed() {
    do {
      const Token start = tokens_.peek();
      const Factor factor = parse_factor(tokens_, names_);
      if (factor.kind == Factor::Kind::quantity) tokens_.refuse(start, "only columns can be absorbed");
      formula_.absorbed.push_back(factor.columns[0]);
    } while (tokens_.accept("+"));
    // The effects span a constant, whatever the text says.
    formula_.intercept = true;
  }

  void check_terms(const Token& start) const {
    if (formula_.terms.empty() && !formula_.intercept) tokens_.refuse(start, "there is no term and no intercept");
    // The targets were the first factors to be read.
    const auto is_target = [&](Index factor) { return factor < std::ssize(formula_.targets); };
    for (const Term& term : formula_.terms) {
      if (const auto found = std::ranges::find_if(term, is_target); found != term.end())
        fail(Status::usage, "{} is on both sides of the formula", in_quotes(formula_.factors[*found].name));
    }
  }

  Index index_of(Factor factor) {
    const auto [entry, fresh] = indices_.try_emplace({factor.kind, factor.name}, std::ssize(formula_.factors));
    if (fresh) formula_.factors.push_back(std::move(factor));
    return entry->second;
  }

  Index written_factor() {
    const Token start = tokens_.peek();
    Factor factor = parse_factor(tokens_, names_);
    if (on_the_left_.empty() && factor.kind == Factor::Kind::category)
      tokens_.refuse(start, "the target cannot be a category");
    formula_.named.insert(factor.columns.begin(), factor.columns.end());
    return index_of(std::move(factor));
  }

  void count(std::size_t factors) {
    formed_ += static_cast<Index>(factors);
    if (formed_ > kMostFactors)
      tokens_.refuse(tokens_.peek(), fmt::format("the terms so far have over {} factors in all", kMostFactors));
  }

  std::vector<Term> dot() {
    count(available_.size());
    formula_.dot.clear();
    std::vector<Term> terms;
    for (const std::string& column : available_) {
      if (on_the_left_.contains(column)) continue;
      formula_.dot.push_back(column);
      terms.push_back({index_of({Factor::Kind::column, column, {column}, {{Step::Kind::column}}})});
    }
    return terms;
  }

  /// Each term of `left` times each of `right`, in which a factor counts once.
  std::vector<Term> crossed(const std::vector<Term>& left, const std::vector<Term>& right) {
    Terms products;
    for (const Term& a : left) {
      const std::set<Index> in_a(a.begin(), a.end());
      for (const Term& b : right) {
        count(a.size() + b.size());
        Term product = a;
        std::ranges::copy_if(b, std::back_inserter(product), [&](Index factor) { return !in_a.contains(factor); });
        products.add(product);
      }
    }
    return std::move(products).list();
  }

  std::vector<Term> joined(std::initializer_list<std::span<const Term>> lists) {
    Terms all;
    for (const std::span<const Term> list : lists) {
      count(list.size());
      for (const Term& term : list) all.add(term);
    }
    return std::move(all).list();
  }

  std::vector<Term> atom() {
    const FormulaTokens::Nesting nesting(tokens_);
    if (tokens_.accept(".")) return dot();
    if (tokens_.accept("(")) {
      std::vector<Term> inner = sum(/*is_outermost=*/false);
      tokens_.require(")");
      return inner;
    }
    if (tokens_.peek().kind == Token::Kind::number)
      tokens_.refuse(tokens_.peek(), "a number is no term here. Arithmetic goes in I(), and such a name in backticks");
    if (tokens_.peek().kind == Token::Kind::symbol || tokens_.peek().kind == Token::Kind::end)
      tokens_.expected("a term");
    return {{written_factor()}};
  }

  /// (a + b + c) ** 2 is the terms and all their pairs.
  std::vector<Term> power() {
    const bool is_sum = tokens_.at("(") || tokens_.at(".");
    std::vector<Term> base = atom();
    if (!tokens_.at("**") && !tokens_.at("^")) return base;
    if (!is_sum) tokens_.refuse(tokens_.peek(), "the power of a column goes in I(), as in I(x**2)");
    tokens_.take();
    const Token& token = tokens_.peek();
    const double order = token.kind == Token::Kind::number ? parse_plain_number(token.text, '.') : 0;
    if (order < 1 || order != std::floor(order)) tokens_.expected("a whole number from 1 up");
    tokens_.take();
    std::vector<Term> terms = base;
    for (std::size_t i = 1; i < base.size() && static_cast<double>(i) < order; ++i) terms = crossed(terms, base);
    return terms;
  }

  std::vector<Term> interaction() {
    std::vector<Term> terms = power();
    while (tokens_.accept(":")) terms = crossed(terms, power());
    return terms;
  }

  /// a * b is a + b + a:b, and (a + b) / c is a + b + a:b:c.
  std::vector<Term> product() {
    std::vector<Term> left = interaction();
    while (tokens_.at("*") || tokens_.at("/")) {
      const bool is_nested = tokens_.take().text == "/";
      const std::vector<Term> right = interaction();
      if (is_nested) {
        std::vector<Term> all{{}};
        for (const Term& term : left) all = crossed(all, {term});
        left = joined({left, crossed(all, right)});
      } else {
        left = joined({left, right, crossed(left, right)});
      }
    }
    return left;
  }

  /// Libraries disagree on what 1 and 0 mean within brackets, so only the outermost sum takes them.
  std::vector<Term> sum(bool is_outermost) {
    Terms terms;
    do {
      bool adds = true;
      while (tokens_.at("+") || tokens_.at("-")) adds = adds == (tokens_.take().text == "+");
      const Token& next = tokens_.peek();
      if (is_outermost && next.kind == Token::Kind::number && (next.text == "1" || next.text == "0")) {
        formula_.intercept = adds == (tokens_.take().text == "1");
        continue;
      }
      const std::vector<Term> operand = product();
      if (!is_outermost) count(operand.size());
      for (const Term& term : operand) adds ? terms.add(term) : terms.remove(term);
    } while (tokens_.at("+") || tokens_.at("-"));
    return std::move(terms).list();
  }

  FormulaTokens tokens_;
  const Names* names_;
  const std::vector<std::string>& available_;
  Formula formula_;
  std::set<std::string> on_the_left_;  // Empty while that side is being read.
  std::map<std::pair<Factor::Kind, std::string>, Index> indices_;
  Index formed_ = 0;
};

}  // namespace

Formula parse_formula(std::string_view text, const Names* names, const std::vector<std::string>& available) {
  return Parser(text, names, available).parse();
}

std::vector<Index> factors_of(const std::vector<Term>& terms) {
  std::vector<Index> factors;
  std::set<Index> seen;
  for (const Term& term : terms)
    std::ranges::copy_if(term, std::back_inserter(factors), [&](Index factor) { return seen.insert(factor).second; });
  return factors;
}

}  // namespace linreg::cli
