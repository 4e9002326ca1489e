#include "cli/formula_layout.hpp"

#include <fmt/ranges.h>

#include <bit>
#include <map>

#include "cli/failure.hpp"

namespace linreg::cli {
namespace {

/// A term of m categories is coded by way of its 2^m subsets.
constexpr std::size_t kMostCategories = 10;

/// A product of some of a term's categories, each of which has a bit.
struct Coding {
  unsigned present;
  unsigned reduced;  ///< Those that lack their first level.
};

/// The fewest codings with the same span. It applies the rule that A, with A times B less its first level, spans A
/// times all of B (Patsy's manual, "Redundancy and categorical factors").
std::vector<Coding> merged(std::vector<Coding> codings) {
  std::ranges::stable_sort(codings, {}, [](Coding coding) { return std::popcount(coding.present); });
  std::vector<Coding> fewest;
  for (Coding coding : codings) {
    const auto smaller = std::ranges::find_if(fewest, [&](Coding other) {
      const unsigned extra = coding.present ^ other.present;
      return std::has_single_bit(extra) && (coding.reduced & extra) != 0 && other.reduced == (coding.reduced & ~extra);
    });
    if (smaller == fewest.end()) {
      fewest.push_back(coding);
      continue;
    }
    coding.reduced = smaller->reduced;
    fewest.erase(smaller);
    fewest.push_back(coding);
    fewest = merged(std::move(fewest));
  }
  return fewest;
}

}  // namespace

FormulaLayout::FormulaLayout(const Formula& formula, const std::vector<Variable>& variables)
    : formula_(formula), variables_(variables), variables_of_(formula.factors.size()) {
  find_variables();
  std::set<Term> spanned;
  if (formula.intercept) spanned.emplace();
  for (const Term& term : formula.terms) add_term(term, spanned);
}

/// A column can be two variables, as in year + C(year).
void FormulaLayout::find_variables() {
  std::map<std::pair<std::string_view, bool>, Index> places;
  for (Index j = 0; j < std::ssize(variables_); ++j)
    places.try_emplace({variables_[j].column, !variables_[j].levels.empty()}, j);
  for (const Index f : factors_of(formula_.terms)) {
    const Factor& factor = formula_.factors[f];
    for (const std::string& column : factor.columns) {
      auto found = places.find({column, factor.kind == Factor::Kind::category});
      if (found == places.end() && factor.kind == Factor::Kind::column) found = places.find({column, true});
      if (found == places.end())
        fail(Status::bad_data, "the model has no variable {} for {}", in_quotes(column), in_quotes(factor.name));
      variables_of_[f].push_back(found->second);
    }
  }
}

const std::vector<std::string>& FormulaLayout::levels_of(Index factor) const {
  return variables_[variables_of_[factor][0]].levels;
}

/// A term spans the product of its numbers with each subset of its categories, each less its first level. It gets
/// columns for those products that are not yet `spanned`.
void FormulaLayout::add_term(const Term& term, std::set<Term>& spanned) {
  const auto categories =
      static_cast<std::size_t>(std::ranges::count_if(term, [&](Index factor) { return !levels_of(factor).empty(); }));
  if (categories > kMostCategories) fail(Status::usage, "a term has over {} categories", kMostCategories);
  const auto parts_of = [&](Coding coding) {
    std::vector<Part> parts;
    unsigned bit = 1U << categories;
    for (const Index factor : term) {
      const Index levels = std::ssize(levels_of(factor));
      if (levels > 0) bit >>= 1;
      const bool reduced = (coding.reduced & bit) != 0;
      if (levels == 0) parts.push_back({factor});
      if (levels > 0 && (coding.present & bit) != 0)
        parts.push_back({factor, levels - (reduced ? 1 : 0), true, reduced});
    }
    return parts;
  };
  std::vector<Coding> codings;
  for (unsigned subset = 1U << categories; subset-- > 0;) {
    Term factors;
    for (const Part& part : parts_of({subset, subset})) factors.push_back(part.factor);
    std::ranges::sort(factors);
    if (spanned.insert(std::move(factors)).second) codings.push_back({subset, subset});
  }
  const Index first = width_;
  for (const Coding coding : merged(std::move(codings))) add_block(parts_of(coding));
  std::vector<std::string_view> names;
  for (const Index factor : term) names.emplace_back(formula_.factors[factor].name);
  terms_.push_back({fmt::format("{}", fmt::join(names, ":")), first, width_ - first, categories > 0});
}

void FormulaLayout::add_block(std::vector<Part> parts) {
  Index columns = 1;
  for (const Part& part : parts) columns = std::min(columns * part.columns, kMostColumns + 1);
  if (columns > 0) blocks_.push_back({std::move(parts), width_});
  width_ += columns;
  if (width_ > kMostColumns) fail(Status::usage, "the formula gives over {} columns", kMostColumns);
}

std::string FormulaLayout::name_of(Index column) const {
  const Block& block = *std::prev(std::ranges::upper_bound(blocks_, column, {}, &Block::first));
  Index rest = column - block.first;
  std::vector<std::string> names;
  for (const Part& part : block.parts) {
    std::string& name = names.emplace_back(formula_.factors[part.factor].name);
    if (!part.is_category) continue;
    const std::string& level = levels_of(part.factor)[rest % part.columns + (part.lacks_first_level ? 1 : 0)];
    name += (part.lacks_first_level ? "[T." : "[") + level + "]";
    rest /= part.columns;
  }
  return fmt::format("{}", fmt::join(names, ":"));
}

}  // namespace linreg::cli
