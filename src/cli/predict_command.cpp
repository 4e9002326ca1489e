#include "cli/predict_command.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cli/failure.hpp"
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

/// The name follows a word, so that a spreadsheet never takes it for a formula.
std::string heading(const char* kind, const std::string& target) {
  std::string text = kind + printable(target);
  if (text.find_first_of(",\";") == std::string::npos) return text;
  for (std::size_t at = 0; (at = text.find('"', at)) != std::string::npos; at += 2) text.insert(at, 1, '"');
  return '"' + text + '"';
}

Table read_columns(const PredictArguments& arguments, const SavedModel& model) {
  Form form = arguments.form;
  form.keep_empty_rows = true;
  const auto source = open_table(open_input(arguments.path), form);
  const Names names(source->names());
  std::vector<Request> requests;
  for (const Variable& variable : model.variables) {
    const bool is_text = !variable.levels.empty();
    requests.push_back({names.find(variable.column), is_text ? std::numeric_limits<Index>::max() : 0, is_text});
  }
  Table table = source->read(requests);
  for (std::size_t j = 0; j < requests.size(); ++j) {
    const Column& column = table.columns[j];
    if (column.has_text && !requests[j].as_text)
      fail(Status::bad_data, "column {} must hold numbers, but it has {}", in_quotes(column.name), column.example);
    if (column.too_many_levels) fail(Status::bad_data, "column {} has too many levels", in_quotes(column.name));
  }
  return table;
}

}  // namespace

void run_predict(const PredictArguments& arguments) {
  const SavedModel model = read_model(arguments.model);
  if (arguments.interval && model.summary.uncertainty.basis.empty()) {
    fail(Status::usage,
         "the model has no standard errors, so it gives no intervals: ridge, or too few rows, leave it without");
  }
  const Table table = read_columns(arguments, model);
  const Encoder encoder(model.variables, table.columns);
  encoder.check_levels(table.values);

  const Index d = encoder.width();
  const Index k = std::ssize(model.targets);
  const Index height = std::clamp<Index>((1 << 20) / (d + 3 * k), 1, table.values.rows);
  std::vector<double> x(height * d), predictions(height * k), bounds(height * 2 * k);
  std::vector<bool> complete(height);
  fmt::memory_buffer text;
  const auto out = std::back_inserter(text);
  for (const std::string& target : model.targets) {
    fmt::format_to(out, "{}{}", text.size() == 0 ? "" : ",", heading("predicted_", target));
    if (arguments.interval) fmt::format_to(out, ",{},{}", heading("lower_", target), heading("upper_", target));
  }
  text.push_back('\n');

  for (Index first = 0; first < table.values.rows; first += height) {
    const Index count = std::min(height, table.values.rows - first);
    for (Index i = 0; i < count; ++i) {
      complete[i] = encoder.encode(table.values, first + i, &x[i * d]);
      if (!complete[i]) std::fill_n(&x[i * d], d, 0.0);
      if (std::any_of(&x[i * d], &x[i * d] + d, [](double value) { return std::isinf(value); }))
        fail(Status::bad_data, "row {} has an infinite value", first + i + 1);
    }
    const MatrixView rows = row_major(x.data(), count, d);
    predict(rows, model.summary, row_major(predictions.data(), count, k), arguments.device);
    if (arguments.interval)
      intervals(rows, model.summary, *arguments.interval, arguments.confidence, row_major(bounds.data(), count, 2 * k),
                arguments.device);
    for (Index i = 0; i < count * k; ++i) {
      const auto put = [&](double value) {
        complete[i / k] && !std::isnan(value) ? fmt::format_to(out, "{},", value) : fmt::format_to(out, "NA,");
      };
      put(predictions[i]);
      for (Index side = 0; side < 2 && arguments.interval; ++side) put(bounds[2 * i + side]);
      if (i % k == k - 1) text[text.size() - 1] = '\n';
    }
    fmt::print("{}", std::string_view(text.data(), text.size()));
    text.clear();
  }
}

}  // namespace linreg::cli
