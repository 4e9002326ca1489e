#include "cli/design.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/views.hpp"
#include "cli/failure.hpp"
#include "cli/formula_design.hpp"
#include "cli/levels.hpp"
#include "cli/names.hpp"

namespace linreg::cli {
namespace {

/// The most levels of a text column that becomes a feature by default, and of one that was asked for.
constexpr Index kUsualLevels = 50;
constexpr Index kMostLevels = 10'000;

/// The columns as a view of the table, if they are numbers and evenly spaced.
std::optional<MatrixView> view_of(std::span<const Column> columns, const MatrixView& values) {
  if (columns.empty()) return std::nullopt;
  const Index step = columns.size() > 1 ? columns[1].position - columns[0].position : 1;
  for (Index j = 0; j < std::ssize(columns); ++j) {
    if (columns[j].has_text || columns[j].position != columns[0].position + j * step) return std::nullopt;
  }
  MatrixView view = values.slice_cols(columns[0].position, 1);
  view.cols = std::ssize(columns);
  view.col_stride *= step;
  return view;
}

/// Copies the kept rows' terms, in f32 if that holds the table's own type.
MatrixView gather(const Encoder& encoder, const MatrixView& values, const std::vector<bool>& kept, Design& design) {
  return with_float_type(values.type, [&](auto type) {
    using T = decltype(type);
    Spool spool;
    std::vector<double> terms(encoder.width());
    std::vector<T> block;
    for (Index i = 0; i < values.rows; ++i) {
      if (kept[i] && encoder.encode(values, i, terms.data())) block.insert(block.end(), terms.begin(), terms.end());
      if (block.size() < 1 << 17 && i + 1 < values.rows) continue;
      spool.append(std::as_bytes(std::span(block)));
      block.clear();
    }
    design.storage = spool.finish();
    return row_major(static_cast<const T*>(design.storage.get()), std::count(kept.begin(), kept.end(), true),
                     encoder.width());
  });
}

std::vector<bool> complete_rows(const std::vector<Column>& columns, const Table& table) {
  const MatrixView& values = table.values;
  std::vector<bool> kept(values.rows, true);
  for (const Index row : table.totals) kept[row] = false;
  std::vector<Index> gaps(columns.size());
  for (Index i = 0; i < values.rows; ++i) {
    for (std::size_t j = 0; j < columns.size(); ++j) {
      const double value = element(values, i, columns[j].position);
      if (std::isinf(value))
        fail(Status::bad_data, "column {} is infinite in row {}", in_quotes(columns[j].name), i + 1);
      if (!std::isnan(value)) continue;
      kept[i] = false;
      ++gaps[j];
    }
  }
  if (std::find(kept.begin(), kept.end(), true) != kept.end()) return kept;
  const auto worst = std::ranges::max_element(gaps);
  fail(Status::bad_data, "every row lacks a value; column {} lacks {} of {}. Choose other columns with --features",
       in_quotes(columns[worst - gaps.begin()].name), *worst, values.rows);
}

std::vector<std::string> names_without(const std::vector<std::string>& names, const std::set<Index>& taken) {
  std::vector<std::string> rest;
  for (Index j = 0; j < std::ssize(names); ++j) {
    if (!names[j].empty() && !taken.contains(j)) rest.push_back(names[j]);
  }
  return rest;
}

/// The levels of a category, with notes on those that may be slips of the keyboard.
std::vector<std::string> levels_of_feature(const Column& column, const MatrixView& values,
                                           const std::vector<bool>& kept, std::vector<std::string>& notes) {
  UsedLevels used = used_levels(column, values, kept);
  note_doubtful_levels(column, used.all, notes);
  std::ranges::transform(used.in_one_row, used.in_one_row.begin(), in_quotes);
  if (!used.in_one_row.empty()) {
    notes.push_back(
        fmt::format("Column {} has levels with only one row, which then tells nothing about the other terms: {}.",
                    in_quotes(column.name), first_few(used.in_one_row)));
  }
  return std::move(used.all);
}

/// Returns the sorted levels of a column, and gives each kept row the place of its own among them.
std::vector<std::string> label_rows(const Column& column, const MatrixView& values, const std::vector<bool>& kept,
                                    std::vector<Index>& labels, std::vector<std::string>& notes) {
  std::vector<std::string> names = used_levels(column, values, kept).all;
  note_doubtful_levels(column, names, notes);
  const std::vector<Index> places = places_among(column.levels, names);
  for (Index i = 0; i < values.rows; ++i) {
    if (kept[i]) labels.push_back(places[static_cast<std::size_t>(element(values, i, column.position))]);
  }
  return names;
}

}  // namespace

std::vector<std::string> term_names(const std::vector<Variable>& variables) {
  std::vector<std::string> names;
  for (const Variable& variable : variables) {
    if (variable.levels.empty()) names.push_back(variable.column);
    for (std::size_t i = 1; i < variable.levels.size(); ++i)
      names.push_back(variable.column + "=" + variable.levels[i]);
  }
  return names;
}

Encoder::Encoder(const std::vector<Variable>& variables, const std::vector<Column>& columns) {
  for (std::size_t j = 0; j < variables.size(); ++j) {
    const std::vector<std::string>& levels = variables[j].levels;
    entries_.push_back(
        {&columns[j], width_, levels.empty() ? 1 : std::ssize(levels) - 1, places_among(columns[j].levels, levels)});
    width_ += entries_.back().count;
  }
}

void Encoder::check_levels(const Table& table) const {
  for (const Entry& entry : entries_) {
    if (std::ranges::count(entry.places, -1) == 0) continue;
    for (Index row = 0; row < table.values.rows; ++row) {
      const double code = element(table.values, row, entry.column->position);
      if (std::isnan(code) || entry.places[static_cast<std::size_t>(code)] >= 0 || table.is_total(row)) continue;
      fail(Status::bad_data, "row {} has {} in column {}, a level that the model has not seen", row + 1,
           in_quotes(entry.column->levels[static_cast<std::size_t>(code)]), in_quotes(entry.column->name));
    }
  }
}

bool Encoder::encode(const MatrixView& values, Index row, double* terms) const {
  for (const Entry& entry : entries_) {
    const double value = element(values, row, entry.column->position);
    if (std::isnan(value)) return false;
    if (!entry.column->has_text) {
      terms[entry.first] = value;
      continue;
    }
    const auto code = static_cast<std::size_t>(value);
    for (Index i = 0; i < entry.count; ++i) terms[entry.first + i] = entry.places[code] == i + 1 ? 1 : 0;
  }
  return true;
}

Dataset::Dataset(Source& source, const Roles& roles) : names_(source.names()) {
  const std::vector<std::string>& all = names_;
  const Names names(all);
  std::vector<Index> targets = names.find_all(roles.targets);
  std::vector<Index> features = names.find_all(roles.features);
  const std::vector<Index> categorical = names.find_all(roles.categorical);
  std::vector<Index> extras;  // The weights, then the labels.
  for (const std::string& name : {roles.weights, roles.second_labels, roles.labels}) {
    if (!name.empty()) extras.push_back(names.find(name));
  }
  std::set<Index> taken(extras.begin(), extras.end());
  const std::vector<Index> absorbed = names.find_all(roles.absorb);
  for (const Index j : absorbed) {
    if (std::ranges::count(absorbed, j) > 1) fail(Status::usage, "column {} is absorbed twice", in_quotes(all[j]));
    taken.insert(j);
  }
  if (!roles.formula.empty()) {
    formula_ = parse_formula(roles.formula, &names, names_without(all, taken));
    for (const Request& target : requests_for(*formula_, formula_->targets, names, 0, 0))
      targets.push_back(target.column);
  }
  const bool needs_features = !roles.no_features && !formula_;
  if (targets.empty()) {
    Index last = std::ssize(all) - 1;
    while (last > 0 && taken.contains(last)) --last;
    targets.push_back(last);
  }
  std::set<Index> modelled;
  for (const auto* columns : {&targets, &features}) {
    for (const Index j : *columns) {
      if (!modelled.insert(j).second)
        fail(Status::usage, "column {} is used twice among the target and the features", in_quotes(all[j]));
    }
  }
  for (Index j = 0; j < std::ssize(all) && roles.features.empty() && needs_features; ++j) {
    if (!all[j].empty() && !taken.contains(j) && !modelled.contains(j)) features.push_back(names.find(all[j]));
  }
  if (features.empty() && needs_features)
    fail(Status::bad_data, "there is no column besides the target {}: check --separator, or give --intercept-only",
         in_quotes(all[targets[0]]));
  for (const Index j : categorical) {
    if (std::ranges::find(features, j) == features.end())
      fail(Status::usage, "--categorical names {}, which is not a feature", in_quotes(all[j]));
  }

  std::vector<Request> requests;
  for (const Index j : features) {
    const bool coded = std::ranges::find(categorical, j) != categorical.end();
    requests.push_back({j, coded || !roles.features.empty() ? kMostLevels : kUsualLevels, coded});
  }
  if (formula_) requests = requests_for(*formula_, formula_->terms, names, kUsualLevels, kMostLevels);
  const std::size_t feature_count = requests.size();
  for (const Index j : targets) requests.push_back({j, 0});
  if (!roles.weights.empty()) requests.push_back({extras.front(), 0});
  for (const Index j : absorbed) requests.push_back({j, std::numeric_limits<Index>::max(), true});
  if (!roles.labels.empty()) requests.push_back({extras.back(), std::numeric_limits<Index>::max(), true});
  if (!roles.second_labels.empty())
    requests.push_back({names.find(roles.second_labels), requests.back().most_levels, true});
  table_ = source.read(requests);
  targets_ = std::ssize(targets);
  sort_columns(requests, feature_count, roles);
  if (formula_) settle_formula(names);
}

/// Only now is it known which columns cannot be features, and a dot does not stand for those.
void Dataset::settle_formula(const Names& names) {
  std::set<std::string_view> unusable;
  for (const auto& [column, reason] : left_out_) unusable.insert(column);
  std::vector<std::string> usable = formula_->dot;
  if (std::erase_if(usable, [&](const std::string& column) { return unusable.contains(column); }) > 0)
    formula_ = parse_formula(formula_->text, &names, usable);
  check_quantities(*formula_, features_);
}

void Dataset::sort_columns(const std::vector<Request>& requests, std::size_t features, const Roles& roles) {
  const std::size_t ways = (roles.labels.empty() ? 0 : 1) + (roles.second_labels.empty() ? 0 : 1);  // They come last.
  for (std::size_t j = 0; j < requests.size(); ++j) {
    Column& column = table_.columns[j];
    const bool asked_for = j >= features || requests[j].most_levels > kUsualLevels;
    const bool is_outcome = j >= features && !requests[j].as_text;
    if (is_outcome && column.has_text) {
      fail(Status::bad_data, "column {} must hold numbers, but it has {}{}", in_quotes(column.name), column.example,
           roles.targets.empty() && !formula_ && j == features ? ": name the target with --target" : "");
    }
    std::string reason = column.has_numbers || column.has_text ? "" : "no values";
    if (column.too_many_levels)
      reason = fmt::format("text with over {} levels", std::min(requests[j].most_levels, Index{1} << 24));
    if (reason.empty() && column.has_text && !asked_for) reason = why_not_a_category(column, table_);
    if (!reason.empty() && asked_for) fail(Status::bad_data, "column {} has {}", in_quotes(column.name), reason);
    if (!reason.empty()) {
      left_out_.emplace_back(column.name, reason);
    } else if (j < features || is_outcome) {
      (is_outcome ? outcomes_ : features_).push_back(std::move(column));
    } else if (j + ways < requests.size()) {
      absorbed_.push_back(std::move(column));
    } else {
      (labels_ ? second_labels_ : labels_) = std::move(column);
    }
  }
}

Design Dataset::design(bool look_for_gaps) const {
  const MatrixView& values = table_.values;
  std::vector<Column> columns = features_;
  columns.insert(columns.end(), outcomes_.begin(), outcomes_.end());
  std::vector<Column> needed = columns;
  if (labels_) needed.push_back(*labels_);
  if (second_labels_) needed.push_back(*second_labels_);
  needed.insert(needed.end(), absorbed_.begin(), absorbed_.end());
  const auto x = features_.empty() ? values.slice_cols(0, 0) : view_of(features_, values);
  const auto y =
      formula_ && !is_plain(*formula_) ? std::nullopt : view_of(std::span(outcomes_).first(targets_), values);
  look_for_gaps =
      table_.has_gaps.value_or(look_for_gaps || !x || !y || labels_ || !absorbed_.empty()) || !table_.totals.empty();
  const std::vector<bool> kept = look_for_gaps ? complete_rows(needed, table_) : std::vector<bool>(values.rows, true);

  const Index dropped = look_for_gaps ? std::count(kept.begin(), kept.end(), false) : 0;
  Design design{.rows_left_out = dropped - std::ssize(table_.totals),
                .columns_left_out = left_out_,
                .storage = table_.storage,
                .notes = table_.notes,
                .file = {names_, table_.missing.texts()}};
  for (const Column& column : needed) design.notes.insert(design.notes.end(), column.notes.begin(), column.notes.end());
  for (const Column& column : features_) {
    design.variables.push_back({column.name, column.has_text ? levels_of_feature(column, values, kept, design.notes)
                                                             : std::vector<std::string>()});
    if (design.variables.back().levels.size() == 1 && !formula_)
      design.columns_left_out.emplace_back(column.name, "text with one level");
  }
  if (formula_) apply_formula(*formula_, design);
  const Index d = std::ssize(term_names(design.variables));
  if (d == 0 && !design.columns_left_out.empty()) {
    fail(Status::bad_data, "no feature is left: column {} has {}", in_quotes(design.columns_left_out[0].first),
         design.columns_left_out[0].second);
  }
  for (Index t = 0; t < targets_ && !formula_; ++t) design.targets.push_back(outcomes_[t].name);
  if (labels_) design.label_names = label_rows(*labels_, values, kept, design.labels, design.notes);
  if (second_labels_) label_rows(*second_labels_, values, kept, design.second_labels, design.notes);
  design.kept = kept;
  for (const Column& column : absorbed_) {
    Absorbed& absorbed = design.absorbed.emplace_back(Absorbed{column.name});
    absorbed.levels = label_rows(column, values, kept, absorbed.labels, design.notes);
  }
  // A column may be both absorbed and the clusters.
  std::set<std::string> said;
  std::erase_if(design.notes, [&](const std::string& note) { return !said.insert(note).second; });

  const bool weighted = std::ssize(outcomes_) > targets_;
  if (x && y && dropped == 0) {
    design.x = *x;
    design.y = *y;
    if (weighted) design.weights = values.slice_cols(outcomes_.back().position, 1);
  } else {
    std::vector<Variable> variables = design.variables;
    variables.resize(columns.size());
    const MatrixView all = formula_ ? gather_formula(table_, columns, weighted, kept, design)
                                    : gather(Encoder(variables, columns), values, kept, design);
    const Index k = std::ssize(design.targets);
    design.x = all.slice_cols(0, d);
    design.y = all.slice_cols(d, k);
    if (weighted) design.weights = all.slice_cols(d + k, 1);
  }
  for (Index i = 0; weighted && i < design.x.rows; ++i) {
    const double weight = element(*design.weights, i, 0);
    design.rows_of_weight_zero += weight == 0 ? 1 : 0;
    if (weight < 0)
      fail(Status::bad_data, "column {} has the negative weight {}", in_quotes(outcomes_.back().name), weight);
  }
  return design;
}

}  // namespace linreg::cli
