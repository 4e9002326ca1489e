// The linreg command: its options, and how failures become exit statuses.
#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>

#include "cli/cells.hpp"
#include "cli/failure.hpp"
#include "cli/fit_command.hpp"
#include "cli/predict_command.hpp"
#include "cli/report.hpp"

namespace linreg::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  linreg fit houses.csv --target price
  linreg fit houses.csv --target price --covariance hc3 --save model.json --plot report.svg
  linreg fit flats.csv --formula 'log(rent) ~ size*zone + I(age**2)'
  linreg predict model.json new.csv --interval prediction
  linreg fit runs.npy --ridge cv --json
  linreg fit genes.csv --lasso cv --standardize --plot path.svg
  linreg fit sales.csv --target units --features price --by store
  linreg fit rents.csv --covariance hac --lags 4 --test "size = 0.5, age = 0"
  linreg fit returns.csv --target fund --rolling 252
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
           app.add_flag("--libsvm", form.libsvm, "Each line is a target, and then INDEX:VALUE for its features"),
           app.add_option("--encoding", form.encoding, "Such as windows-1252 or UTF-16 (default: UTF-8)"),
           add_choice(app, "--separator", form.separator, separators, "Between cells"),
           add_choice(app, "--decimal", form.decimal, std::map<std::string, char>{{".", '.'}, {",", ','}},
                      "The decimal mark"),
           app.add_flag_function("--header,!--no-header", set_header, "Whether the first row holds names"),
           app.add_option("--missing", form.missing, "Codes for a missing value, such as -999 or -999,none")
               ->allow_extra_args(false)
               ->type_name("CODES"),
           app.add_flag_callback(
               "--keep-totals", [&form] { form.totals = Totals::none; }, "Read rows of totals as data"),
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

CLI::Option* add_confidence(CLI::App& app, double& confidence) {
  const auto is_share = [](const std::string& text) {
    const double value = parse_number(text, {}).value_or(0);
    return value > 0 && value < 1 ? "" : "it must be above 0 and below 1";
  };
  return app.add_option("--confidence", confidence, "Of intervals (default: 0.95)")->check(is_share);
}

void set_ridge(const std::string& text, FitArguments& arguments) {
  const std::map<std::string, Validation> kinds{
      {"cv", Validation::leave_one_out}, {"gcv", Validation::generalized}, {"kfold", Validation::k_fold}};
  const std::optional<double> penalty = parse_number(text, {});
  if (!penalty && !kinds.contains(text))
    fail(Status::usage, "--ridge takes a number, cv, gcv or kfold, not {}", in_quotes(text));
  arguments.options.ridge = penalty.value_or(0);
  arguments.choose_ridge = !penalty;
  if (!penalty) arguments.ridge.validation = kinds.at(text);
}

/// Its names are looked up later, when the file is open.
void set_formula(const std::string& text, FitArguments& arguments) {
  const Formula formula = parse_formula(text);
  arguments.roles.formula = text;
  arguments.options.intercept = formula.intercept;
  arguments.roles.absorb.insert(arguments.roles.absorb.end(), formula.absorbed.begin(), formula.absorbed.end());
}

/// Refuses options that would have no effect.
void check_combinations(const CLI::App& fit, const FitArguments& arguments) {
  const auto needs = [&](std::initializer_list<const char*> names, bool met, const char* what) {
    for (const char* name : names) {
      if (fit.count(name) > 0 && !met) fail(Status::usage, "{} needs {}", name, what);
    }
  };
  const bool clustered = arguments.summary.covariance == Covariance::cluster;
  needs({"--learning-rate", "--epochs", "--batch-size", "--seed"}, arguments.descend, "--solver gd");
  const PenaltyArguments& penalties = arguments.penalties;
  const bool lasso = fit.count("--lasso") > 0;
  needs({"--penalties"}, arguments.choose_ridge || penalties.chooses(),
        "--ridge cv, gcv or kfold; or --lasso cv or 1se");
  needs({"--standardize"}, arguments.choose_ridge || lasso, "--ridge cv, gcv or kfold; or --lasso");
  needs({"--folds", "--fold-by"},
        (arguments.choose_ridge && arguments.ridge.validation == Validation::k_fold) || penalties.chooses(),
        "--ridge kfold, or --lasso cv or 1se");
  needs({"--l1-ratio"}, lasso, "--lasso");
  needs({"--path-length", "--path-ratio"}, penalties.chooses() && fit.count("--penalties") == 0,
        "--lasso cv or 1se, without --penalties");
  needs({"--ridge", "--equal", "--sum-to", "--prior", "--penalty-matrix"}, !lasso, "a fit without --lasso");
  needs({"--ridge"}, !(arguments.choose_ridge && penalties.apply()),
        "a number, with bounds, equalities or a general penalty");
  needs({"--prior", "--penalty-matrix"}, arguments.options.ridge > 0, "--ridge with a positive number");
  needs({"--penalty-factors"}, arguments.options.ridge > 0 || lasso, "--lasso, or --ridge with a positive number");
  needs({"--covariance", "--cluster", "--confidence", "--test"}, !penalties.apply(),
        "least squares: its standard errors do not hold after selection, at a bound or under a penalty");
  needs({"--by", "--rolling"}, !penalties.apply(), "a fit without a lasso or constraints");
  needs({"--solver"}, !(arguments.descend && penalties.apply()), "a fit without a lasso or constraints, for gd");
  needs({"--covariance", "--cluster", "--test"},
        !arguments.choose_ridge && arguments.options.ridge == 0 && !arguments.descend, "the closed form without ridge");
  needs({"--cluster"}, clustered, "--covariance cluster, or no --covariance");
  needs({"--covariance"}, !clustered || fit.count("--cluster") > 0, "--cluster NAME, for that kind");
  needs({"--ridge"}, !(arguments.choose_ridge && (arguments.descend || arguments.by_groups)),
        "a number, with --solver gd or --by");
  needs({"--save", "--plot", "--covariance", "--cluster", "--confidence", "--test"}, !arguments.by_groups,
        "one model, not --by");
  needs({"--covariance", "--cluster", "--confidence", "--test"}, arguments.options.tolerance == 0,
        "statistics, which --tolerance leaves out");
  needs({"--by", "--rolling"}, !arguments.descend, "the closed form");
  needs({"--lags"}, arguments.summary.covariance == Covariance::hac, "--covariance hac");
  needs({"--expanding", "--step"}, arguments.window.has_value(), "--rolling ROWS");
  needs({"--ridge"}, !(arguments.choose_ridge && arguments.window), "a number, with --rolling");
  needs({"--save", "--plot", "--covariance", "--cluster", "--confidence", "--test"}, !arguments.window,
        "one model, not --rolling");
}

void add_penalties(CLI::App& fit, PenaltyArguments& given) {
  const auto add_values = [&](const char* name, std::vector<std::string>& target, const char* help) {
    fit.add_option(name, target, help)->allow_extra_args(false)->type_name("VALUES");
  };
  fit.option_defaults()->group("Lasso (it also takes --penalties, --standardize, --folds and --fold-by)");
  fit.add_option_function<std::string>(
         "--lasso", [&given](const std::string& text) { given.set_lasso(text); },
         "The penalty; or by k-fold validation the best, or the largest within one standard error")
      ->type_name("A|cv|1se");
  fit.add_option("--l1-ratio", given.lasso.l1_ratios, "Below 1 for the elastic net; or several to choose from")
      ->delimiter(',')
      ->allow_extra_args(false);
  fit.add_option("--path-length", given.lasso.path_length, "How many penalties to try (default: 100)");
  fit.add_option("--path-ratio", given.lasso.path_ratio, "The least over the largest (default: 0.001)");

  fit.option_defaults()->group("Constraints (VALUES is one number, one for each term, or NAME=NUMBER,...)");
  fit.add_flag("--positive", given.positive, "No coefficient is negative");
  add_values("--lower", given.lower, "Bounds below the coefficients");
  add_values("--upper", given.upper, "Bounds above them");
  fit.add_option("--sum-to", given.sum, "The sum of the coefficients");
  fit.add_option("--equal", given.equalities, "The sum of some, as A,B=1; or with a factor for each term, as 1,-1,0=0")
      ->allow_extra_args(false)
      ->type_name("EQUATION");
  add_values("--penalty-factors", given.factors, "They multiply a lasso's or ridge's penalty; 0 leaves a term free");
  add_values("--prior", given.prior, "What a ridge shrinks towards");
  fit.add_option("--penalty-matrix", given.matrix,
                 "Lines with a number for each term; a ridge penalises their products")
      ->type_name("FILE");
}

void add_fit(CLI::App& app, FitArguments& arguments) {
  CLI::App& fit = *app.add_subcommand("fit", "Fit a table: CSV, TSV or the like, LIBSVM text, or a 2-D .npy array");
  Roles& roles = arguments.roles;
  fit.add_option("file", arguments.path, "The table, or - for standard input")->required();
  add_list(fit, "--target", roles.targets, "What to predict (default: the last column)");
  add_list(fit, "--features", roles.features, "What to predict it from, as A,B (default: all other columns)");
  add_list(fit, "--categorical", roles.categorical, "Features whose numbers are codes, not amounts");
  add_list(fit, "--absorb", roles.absorb, "Categories whose fixed effects are fitted and not listed");
  fit.add_option("--weights", roles.weights, "A column of sample weights")->type_name("NAME");
  fit.add_option("--by", roles.labels, "Fit each value of this column on its own")->type_name("NAME");
  fit.add_flag("!--no-intercept", arguments.options.intercept, "Fit through the origin");
  fit.add_flag("--intercept-only", roles.no_features, "Fit the mean of the target, with no features")
      ->excludes("--features", "--no-intercept");
  fit.add_option_function<std::string>(
         "--formula", [&arguments](const std::string& text) { set_formula(text, arguments); },
         "The target and the terms, such as \"log(y) ~ a*b + C(code) + I(x**2) | absorbed\"")
      ->excludes("--target", "--features", "--categorical", "--no-intercept", "--intercept-only");
  fit.add_option("--rank-tolerance", arguments.options.rank_tolerance,
                 "Treat nearly dependent columns as dependent; R uses 1e-7");
  fit.add_option("--tolerance", arguments.options.tolerance,
                 "The error allowed in a term, such as 1e-3, for a faster fit with no statistics (default: 1e-11)");
  add_device(fit, arguments.options.device);

  fit.option_defaults()->group("Output");
  fit.add_flag("--json", arguments.json, "Print one JSON object");
  fit.add_option("--save", arguments.save, "Write the model, for `linreg predict`")->type_name("FILE");
  fit.add_option("--plot", arguments.plot, "Write diagnostic charts as SVG")->type_name("FILE");
  std::map<std::string, Covariance> kinds;
  for (const char* name : kCovarianceNames) kinds.emplace(name, static_cast<Covariance>(kinds.size()));
  add_choice(fit, "--covariance", arguments.summary.covariance, kinds,
             "The kind of standard errors (default: classical)");
  fit.add_option("--cluster", roles.labels, "A column of clusters, or two as A,B, for cluster-robust errors")
      ->type_name("NAMES");
  fit.add_option("--lags", arguments.summary.lags, "For --covariance hac (default: 4 (n / 100)^(2/9), rounded down)");
  fit.add_option("--test", arguments.tests,
                 "Test restrictions jointly, such as \"size = 0.5, age = 0\"; may be repeated")
      ->allow_extra_args(false)
      ->type_name("TEXT");
  add_confidence(fit, arguments.summary.confidence);

  fit.option_defaults()->group("Rolling fits");
  fit.add_option("--rolling,--window", arguments.window,
                 "Fit each window of so many rows, and print CSV; with --by, within groups")
      ->type_name("ROWS");
  fit.add_flag("--expanding", arguments.rolling.expanding,
               "Every window starts at the first row, and has at least ROWS");
  fit.add_option("--step", arguments.rolling.step, "Fit one window in so many (default: 1)");

  fit.option_defaults()->group("Ridge");
  fit.add_option_function<std::string>(
         "--ridge", [&arguments](const std::string& text) { set_ridge(text, arguments); },
         "The penalty, or how to choose it: cv (leave-one-out), gcv or kfold")
      ->type_name("L|cv|gcv|kfold");
  fit.add_option("--penalties", arguments.ridge.penalties, "Those to choose from (default: 50 that suit the data)")
      ->delimiter(',')
      ->allow_extra_args(false);
  fit.add_flag("--standardize", arguments.ridge.standardize,
               "Penalise as if each column had a standard deviation of 1");
  CLI::Option* const folds = fit.add_option("--folds", arguments.ridge.folds, "How many runs of rows (default: 5)");
  fit.add_option("--fold-by", roles.labels, "A column that gives each row's fold")->type_name("NAME")->excludes(folds);

  add_penalties(fit, arguments.penalties);

  fit.option_defaults()->group("Gradient descent");
  add_choice(fit, "--solver", arguments.descend, std::map<std::string, bool>{{"closed", false}, {"gd", true}},
             "The closed form (default), or descent");
  fit.add_option("--learning-rate", arguments.descent.learning_rate, "Default: it chooses its own steps");
  fit.add_option("--epochs", arguments.descent.epochs, "Default: until it converges");
  fit.add_option("--batch-size", arguments.descent.batch_size, "Rows in each step (default: all)");
  fit.add_option("--seed", arguments.descent.seed, "Of the order of the batches");
  add_form(fit, arguments.form);
  fit.footer(kExamples);
  fit.callback([&arguments, &fit] {
    arguments.by_groups = fit.count("--by") > 0;
    if (fit.count("--cluster") > 0 && fit.count("--covariance") == 0)
      arguments.summary.covariance = Covariance::cluster;
    for (const char* name : {"--by", "--cluster", "--fold-by", "--weights", "--save", "--plot", "--penalty-matrix"}) {
      if (fit.count(name) > 0 && fit[name]->results()[0].empty()) fail(Status::usage, "{} needs a name", name);
    }
    check_combinations(fit, arguments);
    run_fit(arguments);
  });
}

void add_predict(CLI::App& app, PredictArguments& arguments) {
  CLI::App& predict = *app.add_subcommand("predict", "Apply a saved model to a table, and print CSV");
  predict.add_option("model", arguments.model, "From `linreg fit --save`")->required();
  predict.add_option("file", arguments.path, "The table, or - for standard input")->required();
  const std::map<std::string, Interval> kinds{{"confidence", Interval::confidence},
                                              {"prediction", Interval::prediction}};
  add_confidence(predict, arguments.confidence)
      ->needs(add_choice(predict, "--interval", arguments.interval, kinds,
                         "Add bounds for the mean, or for one new value"));
  predict
      .add_option("--weights", arguments.weights,
                  "A column of weights, for prediction intervals (default: the mean in training)")
      ->type_name("NAME");
  add_device(predict, arguments.device);
  add_form(predict, arguments.form);
  predict.footer(kExamples);
  predict.callback([&arguments] {
    if (arguments.weights && arguments.interval != Interval::prediction)
      fail(Status::usage, "--weights needs --interval prediction");
    run_predict(arguments);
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

Status run(int count, const char* const* words) {
  CLI::App app("Linear regression on CPUs and NVIDIA GPUs", "linreg");
  app.set_version_flag("--version", std::string("linreg ") + version());
  app.require_subcommand(1);
  app.footer(kExamples);
  FitArguments fit;
  add_fit(app, fit);
  PredictArguments predict;
  add_predict(app, predict);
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

int run_command(int count, const char* const* words) {
  try {
    return static_cast<int>(run(count, words));
  } catch (const Failure& failure) {
    return static_cast<int>(report(failure.status(), failure));
  } catch (const Error& error) {
    return static_cast<int>(report(status_of(error.code()), error));
  } catch (const std::exception& error) {
    return static_cast<int>(report(Status::system, error));
  }
}

}  // namespace linreg::cli
