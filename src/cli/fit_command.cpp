#include "cli/fit_command.hpp"

#include <algorithm>
#include <exception>

#include "cli/failure.hpp"
#include "cli/libsvm.hpp"
#include "cli/model_file.hpp"
#include "cli/names.hpp"
#include "cli/plot.hpp"
#include "cli/progress.hpp"
#include "cli/report.hpp"
#include "solve/method.hpp"

namespace linreg::cli {
namespace {

/// Up to this width, a descent's report also has the rank, for the price of a closed-form fit.
constexpr Index kWidestAnalysed = 2048;

void add_descent(const FitArguments& arguments, const Options& options, Outcome& outcome) {
  const Design& design = outcome.design;
  Progress progress;
  DescentOptions descent = arguments.descent;
  descent.on_epoch = [&](const Epoch& epoch) {
    progress.show("epochs", epoch.number, descent.epochs.value_or(0));
    return true;
  };
  const DescentResult& walked = outcome.descent.emplace(descend(design.x, design.y, options, descent));
  Summary& summary = outcome.summary;
  summary.rank = -1;
  if (design.x.cols <= kWidestAnalysed) summary = summarize(design.x, design.y, options, arguments.summary);
  // Statistics hold for the minimum alone.
  outcome.has_statistics = summary.rank >= 0 && walked.stop_reason == StopReason::converged &&
                           (summary.rank == design.x.cols || !descent.learning_rate);
  static_cast<Model&>(summary) = walked;
  summary.passes += walked.passes;
  summary.device = walked.device;
}

Outcome solve(FitArguments arguments, Design design) {
  Outcome outcome{std::move(design),          {}, true, arguments.options.ridge, arguments.summary.confidence,
                  arguments.options.intercept};
  const Design& data = outcome.design;
  Options options = arguments.options;
  options.weights = data.weights;
  options.absorb = labels_of(data.absorbed, 0, data.x.rows);
  if (!data.labels.empty())
    (arguments.choose_ridge ? arguments.ridge.fold_labels : arguments.summary.clusters) = labels(data.labels);
  arguments.summary.second_clusters = labels(data.second_labels);
  // Wide data leaves no residuals to speak of, and a penalised table has no tests.
  arguments.summary.durbin_watson = options.ridge == 0 && data.rows_used() > data.x.cols;
  if (arguments.penalties.apply()) {
    fit_with_penalties(arguments, options, outcome);
  } else if (arguments.choose_ridge) {
    const RidgeResult& search = outcome.search.emplace(fit_ridge(data.x, data.y, options, arguments.ridge));
    static_cast<Result&>(outcome.summary) = search;
    outcome.ridge = search.chosen[0];
    outcome.has_statistics = false;
  } else if (arguments.descend) {
    add_descent(arguments, options, outcome);
  } else if (options.tolerance != 0 && options.absorb.empty()) {  // With categories, it saves nothing.
    static_cast<Result&>(outcome.summary) = fit(data.x, data.y, options);
    outcome.has_statistics = false;
  } else if (prefers_iteration({data.x, data.y, {}}, options) && arguments.tests.empty() &&
             arguments.summary.covariance == Covariance::classical) {
    static_cast<Result&>(outcome.summary) = fit(data.x, data.y, options);
    outcome.has_statistics = false;
    outcome.design.notes.emplace_back("With so many columns, a sparse fit has no standard errors or tests.");
  } else {
    outcome.summary = summarize(data.x, data.y, options, arguments.summary);
  }
  outcome.tests = test_restrictions(arguments.tests, data, outcome.summary);
  if (outcome.has_statistics && options.ridge == 0) outcome.category_tests = test_categories(data, outcome.summary);
  return outcome;
}

void run_groups(const FitArguments& arguments, const Design& design) {
  Options options = arguments.options;
  options.weights = design.weights;
  const GroupFits fits = fit_groups(design.x, design.y, {.labels = labels(design.labels), .statistics = true}, options);
  arguments.json ? print_groups_as_json(design, fits) : print_groups_as_text(design, fits, arguments.roles.labels);
}

void run_rolling(const FitArguments& arguments, const Design& design) {
  Options options = arguments.options;
  options.weights = design.weights;
  RollingOptions rolling = arguments.rolling;
  rolling.labels = labels(design.labels);
  rolling.statistics = true;
  const RollingFits fits = fit_rolling(design.x, design.y, *arguments.window, rolling, options);
  arguments.json ? print_windows_as_json(design, fits, arguments) : print_windows_as_csv(design, fits);
}

Dataset read_dataset(Input input, const FitArguments& arguments) {
  Form form = arguments.form;
  form.keep_empty_rows = arguments.window.has_value();  // The output has a row for each.
  const std::unique_ptr<Source> source = open_table(input.file, form, std::move(input.head));
  Roles roles = arguments.roles;
  if (arguments.summary.covariance == Covariance::cluster) {
    const std::vector<Index> ways = Names(source->names()).find_all({roles.labels});
    if (ways.size() > 2) fail(Status::usage, "--cluster takes one column or two, not {}", ways.size());
    if (ways.size() == 2)
      std::tie(roles.labels, roles.second_labels) = std::pair(source->names()[ways[0]], source->names()[ways[1]]);
  }
  return {*source, roles};
}

void deliver(const FitArguments& arguments, const Outcome& outcome) {
  // The files come first, since a reader that closes the pipe ends the process. One that cannot be written must not
  // cost the report.
  std::exception_ptr failure;
  try {
    if (!arguments.save.empty()) write_atomically(arguments.save, to_model_file(outcome));
    if (!arguments.plot.empty()) write_atomically(arguments.plot, to_svg(outcome));
  } catch (...) {
    failure = std::current_exception();
  }
  fmt::print("{}", arguments.json ? to_json(outcome) : to_text(outcome));
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void run_fit(const FitArguments& arguments) {
  for (const std::string& output : {arguments.save, arguments.plot}) {
    if (is_same_file(output, arguments.path))
      fail(Status::usage, "{} is the input: choose another name for the output", printable(output));
  }
  if (is_same_file(arguments.save, arguments.plot)) fail(Status::usage, "--save and --plot name the same file");
  if (!arguments.roles.absorb.empty() && (arguments.by_groups || arguments.window || arguments.descend ||
                                          arguments.choose_ridge || arguments.penalties.apply())) {
    fail(Status::usage,
         "absorbed categories need one fit in closed form: not --by, --rolling, --solver gd, a ridge search, "
         "the lasso or constraints");
  }
  Input input = recognise(open_input(arguments.path), arguments.form);
  if (input.is_libsvm) {
    check_no_roles(arguments.roles);
    if (arguments.window) fail(Status::usage, "rolling fits do not take LIBSVM text");
    return deliver(arguments, solve(arguments, read_libsvm(std::move(input))));
  }
  const Dataset dataset = read_dataset(std::move(input), arguments);
  if (arguments.window) return run_rolling(arguments, dataset.design(true));
  if (arguments.by_groups) return run_groups(arguments, dataset.design(true));

  const Outcome outcome = [&] {
    try {
      return solve(arguments, dataset.design(false));
    } catch (const Error& error) {
      // A mapped array is fitted as it lies, and the fit itself finds out whether it has gaps.
      if (error.code() != ErrorCode::invalid_data || !dataset.may_hide_gaps()) throw;
      return solve(arguments, dataset.design(true));
    }
  }();
  deliver(arguments, outcome);
}

}  // namespace linreg::cli
