#include "cli/formula_design.hpp"

#include <omp.h>

#include <cmath>
#include <map>

#include "base/parallel.hpp"
#include "cli/failure.hpp"
#include "cli/formula_factor.hpp"
#include "cli/levels.hpp"

namespace linreg::cli {
namespace {

/// What one thread encodes at a time: a megabyte, which stays in its cache until it is spooled.
constexpr Index kValuesPerPiece = Index{1} << 17;

}  // namespace

std::vector<Request> requests_for(const Formula& formula, const std::vector<Term>& terms, const Names& names,
                                  Index usual_levels, Index most_levels) {
  std::vector<Request> requests;
  std::set<std::pair<Index, bool>> seen;
  for (const Index f : factors_of(terms)) {
    const bool as_text = formula.factors[f].kind == Factor::Kind::category;
    for (const std::string& name : formula.factors[f].columns) {
      const Index column = names.find(name);
      if (seen.emplace(column, as_text).second)
        requests.push_back({column, formula.named.contains(name) ? most_levels : usual_levels, as_text});
    }
  }
  return requests;
}

void check_quantities(const Formula& formula, const std::vector<Column>& columns) {
  std::map<std::string_view, const Column*> read_as;  // As numbers, if it was read both ways.
  for (const Column& column : columns) {
    if (!column.has_text || !read_as.contains(column.name)) read_as[column.name] = &column;
  }
  for (const Index f : factors_of(formula.terms)) {
    const Factor& factor = formula.factors[f];
    for (const std::string& name : factor.columns) {
      if (factor.kind != Factor::Kind::quantity || !read_as.at(name)->has_text) continue;
      fail(Status::bad_data, "column {} must hold numbers for {}, but it has {}", in_quotes(name),
           in_quotes(factor.name), read_as.at(name)->example);
    }
  }
}

bool is_plain(const Formula& formula) {
  const auto is_column = [&](const Term& term) {
    return term.size() == 1 && formula.factors[term[0]].kind == Factor::Kind::column;
  };
  return std::ranges::all_of(formula.terms, is_column) && std::ranges::all_of(formula.targets, is_column);
}

void apply_formula(const Formula& formula, Design& design) {
  const FormulaModel& model = design.formula.emplace(FormulaModel{formula, std::move(design.variables)});
  const FormulaLayout layout(model.formula, model.inputs);
  design.variables.clear();
  for (Index j = 0; j < layout.width(); ++j) design.variables.push_back({layout.name_of(j)});
  design.formula->terms = layout.terms();
  for (const TermColumns& term : layout.terms()) {
    if (term.count == 0) design.columns_left_out.emplace_back(term.name, "text with one level");
  }
  for (const Term& target : formula.targets) design.targets.push_back(formula.factors[target[0]].name);
}

MatrixView gather_formula(const Table& table, const std::vector<Column>& columns, bool weighted,
                          const std::vector<bool>& kept, Design& design) {
  // The targets and the weights are encoded as further terms.
  Formula all = design.formula->formula;
  all.terms.insert(all.terms.end(), all.targets.begin(), all.targets.end());
  if (weighted) {
    all.terms.push_back({std::ssize(all.factors)});
    all.factors.push_back({Factor::Kind::column, columns.back().name, {columns.back().name}});
  }
  std::vector<Variable> variables = design.formula->inputs;
  for (std::size_t j = variables.size(); j < columns.size(); ++j) variables.push_back({columns[j].name});

  const FormulaEncoder encoder(all, variables, columns);
  const Index width = encoder.width();
  const Index rows = table.values.rows;
  const Index height = divide_up(kValuesPerPiece, width);
  const auto threads = static_cast<int>(std::min<Index>(omp_get_max_threads(), divide_up(rows, height)));
  // Each thread makes its own encoder, so that their scratch lies in different cache lines.
  std::vector<std::optional<FormulaEncoder>> encoders(threads);
  std::vector<std::vector<double>> pieces(threads);
  Spool spool;
  for (Index first = 0; first < rows; first += threads * height) {
    for_each_part(threads, [&](int part) {
      if (!encoders[part]) encoders[part].emplace(encoder);
      pieces[part].resize(height * width);
      Index filled = 0;
      for (Index i = first + part * height; i < std::min(rows, first + (part + 1) * height); ++i) {
        if (kept[i] && encoders[part]->encode(table, i, &pieces[part][filled])) filled += width;
      }
      pieces[part].resize(filled);
    });
    for (const std::vector<double>& piece : pieces) spool.append(std::as_bytes(std::span(piece)));
  }
  design.storage = spool.finish();
  return row_major(static_cast<const double*>(design.storage.get()), std::count(kept.begin(), kept.end(), true), width);
}

FormulaEncoder::FormulaEncoder(const Formula& formula, const std::vector<Variable>& variables,
                               const std::vector<Column>& columns)
    : formula_(formula),
      layout_(formula, variables),
      used_(factors_of(formula.terms)),
      variables_(variables.size()),
      factors_(formula.factors.size()),
      arguments_(variables.size()) {
  for (std::size_t j = 0; j < variables.size(); ++j)
    inputs_.push_back({columns[j].position, places_among(columns[j].levels, variables[j].levels)});
  for (const Index factor : used_) stack_.resize(std::max(stack_.size(), formula.factors[factor].steps.size()));
}

void FormulaEncoder::evaluate_factor(Index factor, const Table& table, Index row) {
  const Factor& expression = formula_.factors[factor];
  const std::vector<Index>& sources = layout_.variables_of(factor);
  if (expression.kind != Factor::Kind::quantity) {
    factors_[factor] = variables_[sources[0]];
    return;
  }
  for (std::size_t i = 0; i < sources.size(); ++i) arguments_[i] = variables_[sources[i]];
  factors_[factor] = evaluate(expression, arguments_.data(), stack_.data());
  if (std::isfinite(factors_[factor])) return;
  std::vector<std::string> values;
  values.reserve(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i)
    values.push_back(fmt::format("{} is {}", in_quotes(expression.columns[i]), arguments_[i]));
  fail(Status::bad_data, "{} is {} {}, where {}", in_quotes(expression.name),
       std::isnan(factors_[factor]) ? "undefined" : "infinite", table.place_of(row), first_few(values));
}

bool FormulaEncoder::encode(const Table& table, Index row, double* terms) {
  for (std::size_t j = 0; j < inputs_.size(); ++j) {
    const double value = element(table.values, row, inputs_[j].position);
    if (std::isnan(value)) return false;
    const std::vector<Index>& places = inputs_[j].places;
    variables_[j] = places.empty() ? value : static_cast<double>(places[static_cast<std::size_t>(value)]);
  }
  for (const Index factor : used_) evaluate_factor(factor, table, row);
  std::fill_n(terms, width(), 0.0);
  // A row has one level of each category, and so at most one column in a block that is not 0.
  for (const FormulaLayout::Block& block : layout_.blocks()) {
    Index column = block.first;
    Index stride = 1;
    double product = 1;
    bool has_column = true;
    for (const FormulaLayout::Part& part : block.parts) {
      if (!part.is_category) {
        product *= factors_[part.factor];
        continue;
      }
      const Index place = static_cast<Index>(factors_[part.factor]) - (part.lacks_first_level ? 1 : 0);
      has_column = has_column && place >= 0;
      column += stride * std::max<Index>(place, 0);
      stride *= part.columns;
    }
    if (!std::isfinite(product))
      fail(Status::bad_data, "{} is infinite {}", in_quotes(layout_.name_of(column)), table.place_of(row));
    terms[column] = has_column ? product : 0;
  }
  return true;
}

}  // namespace linreg::cli
