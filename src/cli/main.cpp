// The linreg command: its options, and how failures become exit statuses.
#include <CLI/CLI.hpp>

#include "cli/failure.hpp"
#include "cli/fit_command.hpp"

namespace linreg::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  linreg fit houses.csv --target price
  linreg fit runs.npy --ridge 0.5 --json
  linreg devices

Exit status: 0 done, 1 bad data, 2 bad usage, 3 the machine failed (memory, disk or GPU).)";

/// An option whose words stand for values.
template <class T, class Value>
CLI::Option* add_choice(CLI::App& app, const std::string& name, T& target, const std::map<std::string, Value>& choices,
                        const std::string& help) {
  const auto choose = [&target, choices](const std::string& word) { target = choices.at(word); };
  return app.add_option_function<std::string>(name, choose, help)->check(CLI::IsMember(choices));
}

/// An option that may be repeated, with one value each time, so that it never swallows the file's name.
void add_list(CLI::App& app, const std::string& name, std::vector<std::string>& target, const std::string& help) {
  app.add_option(name, target, help)->allow_extra_args(false)->type_name("NAMES");
}

void add_form(CLI::App& app, Form& form) {
  const std::map<std::string, char> separators{{",", ','}, {";", ';'},    {"|", '|'},
                                               {":", ':'}, {"tab", '\t'}, {"space", ' '}};
  const auto set_header = [&form](std::int64_t count) { form.header = count > 0; };
  for (CLI::Option* option : {
           app.add_option("--encoding", form.encoding, "Such as windows-1252 or UTF-16 (default: UTF-8)"),
           add_choice(app, "--separator", form.separator, separators, "Between cells"),
           add_choice(app, "--decimal", form.decimal, std::map<std::string, char>{{".", '.'}, {",", ','}},
                      "The decimal mark"),
           app.add_flag_function("--header,!--no-header", set_header, "Whether the first row holds names"),
           app.add_option("--skip", form.skip, "Lines to ignore at the top")->check(CLI::Range(0, 1'000'000)),
           app.add_option("--skip-footer", form.skip_footer, "Rows to ignore at the bottom")
               ->check(CLI::Range(0, 1'000'000)),
       }) {
    option->group("The form of a text file, where it cannot be worked out");
  }
}

void add_device(CLI::App& app, Device& device) {
  const auto choose = [&device](const std::string& name) {
    device = name == "cpu" ? Device::cpu() : name == "cuda" ? Device::cuda() : Device::automatic();
  };
  app.add_option_function<std::string>("--device", choose, "Where to compute (default: auto)")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
}

void add_fit(CLI::App& app, FitArguments& arguments) {
  CLI::App& fit = *app.add_subcommand("fit", "Fit a table: CSV, TSV or the like, or a 2-D .npy array");
  fit.add_option("file", arguments.path, "The table, or - for standard input")->required();
  add_list(fit, "--target", arguments.roles.targets, "What to predict (default: the last column)");
  add_list(fit, "--features", arguments.roles.features, "What to predict it from, as A,B (default: all other columns)");
  add_list(fit, "--categorical", arguments.roles.categorical, "Features whose numbers are codes, not amounts");
  fit.add_option("--weights", arguments.roles.weights, "A column of sample weights")->type_name("NAME");
  fit.add_option("--ridge", arguments.ridge, "The penalty on the squared coefficients");
  fit.add_flag("!--no-intercept", arguments.intercept, "Fit through the origin");
  fit.add_option("--rank-tolerance", arguments.rank_tolerance,
                 "Treat nearly dependent columns as dependent; R uses 1e-7");
  add_choice(fit, "--solver", arguments.descend, std::map<std::string, bool>{{"closed", false}, {"gd", true}},
             "The closed form (default), or gradient descent");
  const std::vector<CLI::Option*> of_descent{
      fit.add_option("--learning-rate", arguments.descent.learning_rate, "For gd (default: it chooses its own steps)"),
      fit.add_option("--epochs", arguments.descent.epochs, "For gd (default: until it converges)"),
      fit.add_option("--batch-size", arguments.descent.batch_size, "For gd: rows in each step (default: all)"),
      fit.add_option("--seed", arguments.descent.seed, "For gd: of the order of the batches")};
  add_device(fit, arguments.device);
  fit.add_flag("--json", arguments.json, "Print one JSON object");
  add_form(fit, arguments.form);
  fit.footer(kExamples);
  fit.callback([&arguments, of_descent] {
    for (const CLI::Option* option : of_descent) {
      if (!arguments.descend && option->count() > 0) fail(Status::usage, "{} needs --solver gd", option->get_name());
    }
    run_fit(arguments);
  });
}

void list_devices() {
  fmt::print("cpu     {}\n", Device::cpu().description());
  for (int index = 0;; ++index) {
    try {
      fmt::print("cuda:{}  {}\n", index, Device::cuda(index).description());
    } catch (const Error& error) {
      if (index == 0) fmt::print("cuda    not usable: {}\n", error.what());
      if (index > 0 && error.code() != ErrorCode::device_unavailable)
        fmt::print("cuda:{}  not usable: {}\n", index, error.what());
      if (index == 0 || error.code() == ErrorCode::device_unavailable) return;
    }
  }
}

Status status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
      return Status::usage;
    case ErrorCode::out_of_memory:
    case ErrorCode::device_unavailable:
    case ErrorCode::device_failure:
      return Status::system;
    default:
      return Status::bad_data;
  }
}

Status report(Status status, const std::exception& error) {
  (void)std::fprintf(stderr, "linreg: %s\n", error.what());
  return status;
}

Status run(int count, char** words) {
  CLI::App app("Linear regression on CPUs and NVIDIA GPUs", "linreg");
  app.set_version_flag("--version", std::string("linreg ") + version());
  app.require_subcommand(1);
  app.footer(kExamples);
  FitArguments fit;
  add_fit(app, fit);
  app.add_subcommand("devices", "List what can compute, and why a GPU cannot")->callback(list_devices);
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Status::success : Status::usage;
  }
  if (std::fflush(stdout) != 0) fail(Status::system, "cannot write the output");
  return Status::success;
}

}  // namespace
}  // namespace linreg::cli

int main(int count, char** words) {
  using namespace linreg::cli;  // NOLINT(google-build-using-namespace)
  try {
    return static_cast<int>(run(count, words));
  } catch (const Failure& failure) {
    return static_cast<int>(report(failure.status(), failure));
  } catch (const linreg::Error& error) {
    return static_cast<int>(report(status_of(error.code()), error));
  } catch (const std::exception& error) {
    return static_cast<int>(report(Status::system, error));
  }
}
