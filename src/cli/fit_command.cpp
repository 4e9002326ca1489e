#include "cli/fit_command.hpp"

#include "cli/progress.hpp"
#include "cli/report.hpp"

namespace linreg::cli {
namespace {

Outcome solve(const FitArguments& arguments, Design design) {
  const Options options{arguments.ridge, arguments.intercept, design.weights, arguments.rank_tolerance,
                        arguments.device};
  if (!arguments.descend) {
    Result result = fit(design.x, design.y, options);
    return {std::move(design), std::move(result)};
  }
  Progress progress;
  DescentOptions descent = arguments.descent;
  descent.on_epoch = [&](const Epoch& epoch) {
    progress.show("epochs", epoch.number, descent.epochs.value_or(0));
    return true;
  };
  DescentResult walked = descend(design.x, design.y, options, descent);
  // A given rate needs no rank, but the report gives one, and names dependent columns, wherever that is cheap.
  Result result;
  if (design.x.cols <= 2048) result = fit(design.x, design.y, options);
  result.rank = design.x.cols <= 2048 ? result.rank : -1;
  static_cast<Model&>(result) = walked;
  result.passes += walked.passes;
  result.device = walked.device;
  return {std::move(design), std::move(result), std::move(walked)};
}

}  // namespace

void run_fit(const FitArguments& arguments) {
  const Dataset dataset(*open_table(open_input(arguments.path), arguments.form), arguments.roles);
  const Outcome outcome = [&] {
    try {
      return solve(arguments, dataset.design(false));
    } catch (const Error& error) {
      // A mapped array is fitted as it lies, and the fit itself finds out whether it has gaps.
      if (error.code() != ErrorCode::invalid_data || !dataset.may_hide_gaps()) throw;
      return solve(arguments, dataset.design(true));
    }
  }();
  fmt::print("{}", arguments.json ? to_json(outcome) : to_text(outcome));
}

}  // namespace linreg::cli
