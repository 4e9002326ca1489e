#include "cli/predict_command.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/views.hpp"
#include "cli/csv.hpp"
#include "cli/failure.hpp"
#include "cli/formula_design.hpp"
#include "cli/libsvm.hpp"
#include "cli/model_file.hpp"
#include "cli/names.hpp"

namespace linreg::cli {
namespace {

constexpr std::size_t kLargestModel = std::size_t{1} << 30;

SavedModel read_model(const std::string& path) {
  const File file = open_input(path);
  std::string text;
  while (size_of_file(file) <= kLargestModel && text.size() <= kLargestModel && append_from(file, 1 << 16, text) > 0)
    continue;
  if (std::max(size_of_file(file), text.size()) > kLargestModel)
    fail(Status::bad_data, "{} is over 1 GiB, too large for a model", printable(path));
  return from_model_file(text);
}

/// 3 for x3, the name that a third column gets where there is no header, and 0 for other names.
Index place_in_name(std::string_view name) {
  Index place = 0;
  const char* const end = name.data() + name.size();
  const bool matches =
      (name.starts_with('x') || name.starts_with('X')) && std::from_chars(name.data() + 1, end, place).ptr == end;
  return matches ? place : 0;
}

/// The columns of the training file that the targets came from.
std::vector<std::string> target_columns(const SavedModel& model) {
  if (!model.formula) return model.targets;
  std::vector<std::string> columns;
  for (const Term& target : model.formula->targets)
    std::ranges::copy(model.formula->factors[target[0]].columns, std::back_inserter(columns));
  return columns;
}

/// Without a header only its place tells what a column is, so the file must hold the model's variables alone, or have
/// them where the training file did. One more column may be an index in front, and one less may be the target.
void check_places(Index width, const std::vector<Variable>& variables, const SavedModel& model) {
  std::set<std::string_view> used;  // A formula can read a column twice.
  for (const Variable& variable : variables) used.insert(variable.column);
  if (used.empty() || width == std::ssize(used)) return;
  const std::vector<std::string>& columns = model.file.columns;
  // A model that does not list the columns shows at least those that it uses.
  Index trained = std::ssize(columns.empty() ? model.targets : columns) + (columns.empty() ? std::ssize(variables) : 0);
  const Names names(columns);
  const auto place_of = [&](const std::string& name) {
    return columns.empty() ? place_in_name(name) : names.find(name) + 1;
  };
  Index last_variable = 0;
  bool in_place = true;
  for (const Variable& variable : variables) {
    last_variable = std::max(last_variable, place_of(variable.column));
    in_place = in_place && place_of(variable.column) == place_in_name(variable.column);
  }
  trained = std::max(trained, last_variable);
  bool targets_follow = true;
  for (const std::string& target : target_columns(model)) {
    if (used.contains(target)) continue;
    trained = std::max(trained, place_of(target));
    targets_follow = targets_follow && (place_of(target) == 0 || place_of(target) > last_variable);
  }
  if (in_place && (width == trained || (width < trained && targets_follow))) return;
  fail(Status::bad_data,
       "the file has {} columns and no header, and the training file had {}, so it is not clear which is which: add a "
       "header with the model's names, such as {}",
       width, trained, in_quotes(variables[0].column));
}

Table read_columns(Input input, const PredictArguments& arguments, const SavedModel& model) {
  Form form = arguments.form;
  form.keep_empty_rows = true;
  // Without a label, a row that happens to equal a sum is still a row that somebody wants predicted.
  form.totals = std::min(form.totals, Totals::labelled);
  form.missing.insert(form.missing.end(), model.file.missing.begin(), model.file.missing.end());
  const auto source = open_table(input.file, form, std::move(input.head));
  const Names names(source->names());
  std::vector<Variable> variables = model.variables;
  for (const Absorbed& absorbed : model.absorbed) variables.push_back({absorbed.column, absorbed.levels});
  std::vector<Request> requests;
  for (Variable& variable : variables) {
    std::ranges::sort(variable.levels);
    const bool is_text = !variable.levels.empty();
    requests.push_back(
        {names.find(variable.column), is_text ? std::numeric_limits<Index>::max() : 0, is_text, variable.levels});
  }
  if (arguments.weights) requests.push_back({names.find(*arguments.weights), 0});
  if (!source->has_header()) check_places(std::ssize(source->names()), variables, model);
  Table table = source->read(requests);
  for (std::size_t j = 0; j < requests.size(); ++j) {
    const Column& column = table.columns[j];
    if (column.has_text && !requests[j].as_text)
      fail(Status::bad_data, "column {} must hold numbers, but it has {}", in_quotes(column.name), column.example);
    if (column.too_many_levels) fail(Status::bad_data, "column {} has too many levels", in_quotes(column.name));
    table.notes.insert(table.notes.end(), column.notes.begin(), column.notes.end());
  }
  return table;
}

/// The weight of a new row, from the table's last column. NaN if it is missing or 0, which leaves no interval.
double weight_of(const Table& table, Index row) {
  const double weight = element(table.values, row, table.columns.back().position);
  if (weight < 0 || std::isinf(weight)) fail(Status::bad_data, "row {} has the weight {}", row + 1, weight);
  return weight > 0 ? weight : kUnknown;
}

std::string headings(const PredictArguments& arguments, const SavedModel& model) {
  std::string text;
  for (const std::string& target : model.targets) {
    text += (text.empty() ? "" : ",") + csv_heading("predicted_", target);
    if (arguments.interval) text += fmt::format(",{},{}", csv_heading("lower_", target), csv_heading("upper_", target));
  }
  return text + '\n';
}

/// Such a file has no missing values, and its targets are not used.
void predict_libsvm(Input input, const PredictArguments& arguments, const SavedModel& model) {
  if (model.formula) fail(Status::usage, "a model with a formula needs a table, not LIBSVM text");
  if (arguments.weights) fail(Status::usage, "LIBSVM text has no column of weights");
  const Design design = read_libsvm(std::move(input), model.variables);
  for (const std::string& note : design.notes) fmt::print(stderr, "linreg: {}\n", note);
  const Index n = design.x.rows;
  const Index k = std::ssize(model.targets);
  std::vector<double> predictions(n * k), bounds(arguments.interval ? 2 * n * k : 0);
  predict(design.x, model.summary, row_major(predictions.data(), n, k), arguments.device);
  if (arguments.interval) {
    intervals(design.x, model.summary, *arguments.interval, arguments.confidence, row_major(bounds.data(), n, 2 * k),
              arguments.device);
  }
  fmt::print("{}", headings(arguments, model));
  for (Index i = 0; i < n * k; ++i) {
    std::string text = fmt::format("{}", predictions[i]);
    for (Index side = 0; side < 2 && arguments.interval; ++side)
      text += std::isnan(bounds[2 * i + side]) ? ",NA" : fmt::format(",{}", bounds[2 * i + side]);
    fmt::print("{}{}", text, i % k == k - 1 ? '\n' : ',');
  }
}

}  // namespace

void run_predict(const PredictArguments& arguments) {
  SavedModel model = read_model(arguments.model);
  if (arguments.interval && !model.absorbed.empty())
    fail(Status::usage, "a model with absorbed categories gives no intervals: their effects have no standard errors");
  if (arguments.interval && model.summary.uncertainty.basis.empty()) {
    fail(Status::usage,
         "the model has no standard errors, so it gives no intervals: ridge, or too few rows, leave it without");
  }
  Input input = recognise(open_input(arguments.path), arguments.form);
  if (input.is_libsvm) return predict_libsvm(std::move(input), arguments, model);
  const Table table = read_columns(std::move(input), arguments, model);
  const Encoder encoder(model.variables, table.columns);
  encoder.check_levels(table);
  std::vector<bool> has_labels(table.values.rows, true);
  for (std::size_t c = 0; c < model.absorbed.size(); ++c)
    label_new_rows(model.absorbed[c], table.columns[model.variables.size() + c], table, has_labels);
  for (const std::string& note : table.notes) fmt::print(stderr, "linreg: {}\n", note);

  std::optional<FormulaEncoder> formula;
  if (model.formula) formula.emplace(*model.formula, model.variables, table.columns);

  const Index d = formula ? formula->width() : encoder.width();
  const Index k = std::ssize(model.targets);
  const Index height = std::clamp<Index>((1 << 20) / (d + 3 * k), 1, table.values.rows);
  std::vector<double> x(height * d), predictions(height * k), bounds(height * 2 * k), weights(height);
  std::vector<bool> complete(height), has_weight(height, true);
  fmt::memory_buffer text;
  const auto out = std::back_inserter(text);
  fmt::format_to(out, "{}", headings(arguments, model));

  for (Index first = 0; first < table.values.rows; first += height) {
    const Index count = std::min(height, table.values.rows - first);
    for (Index i = 0; i < count; ++i) {
      const std::span terms = std::span(x).subspan(i * d, d);
      complete[i] = !table.is_total(first + i) && has_labels[first + i] &&
                    (formula ? formula->encode(table, first + i, terms.data())
                             : encoder.encode(table.values, first + i, terms.data()));
      if (!complete[i]) std::ranges::fill(terms, 0.0);
      if (std::ranges::any_of(terms, [](double value) { return std::isinf(value); }))
        fail(Status::bad_data, "row {} has an infinite value", first + i + 1);
      if (!arguments.weights) continue;
      const double weight = weight_of(table, first + i);
      has_weight[i] = !std::isnan(weight);
      weights[i] = has_weight[i] ? weight : 1;
    }
    const MatrixView rows = row_major(x.data(), count, d);
    predict(rows, labels_of(model.absorbed, first, count), model.summary, row_major(predictions.data(), count, k),
            arguments.device);
    if (arguments.interval)
      intervals(rows, model.summary, *arguments.interval, arguments.confidence, row_major(bounds.data(), count, 2 * k),
                arguments.device,
                arguments.weights ? std::optional<MatrixView>(row_major(weights.data(), count, 1)) : std::nullopt);
    for (Index i = 0; i < count * k; ++i) {
      const auto put = [&](double value) {
        complete[i / k] && !std::isnan(value) ? fmt::format_to(out, "{},", value) : fmt::format_to(out, "NA,");
      };
      put(predictions[i]);
      for (Index side = 0; side < 2 && arguments.interval; ++side)
        put(has_weight[i / k] ? bounds[2 * i + side] : kUnknown);
      if (i % k == k - 1) text[text.size() - 1] = '\n';
    }
    fmt::print("{}", std::string_view(text.data(), text.size()));
    text.clear();
  }
}

}  // namespace linreg::cli
