#include "cli/penalties.hpp"

#include "cli/cells.hpp"
#include "cli/failure.hpp"
#include "cli/file.hpp"
#include "cli/fit_command.hpp"
#include "cli/names.hpp"

namespace linreg::cli {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double number_in(std::string_view text, const char* option) {
  text = trimmed(text);
  const double value = parse_plain_number(text.substr(text.starts_with('+') ? 1 : 0), '.');
  if (std::isnan(value)) fail(Status::usage, "{} takes numbers, not {}", option, in_quotes(text));
  return value;
}

/// What stands before and after the last equals sign. The name of a level's term has one too.
std::pair<std::string, double> split_at_equals(std::string_view text, const char* option) {
  const std::size_t at = text.rfind('=');
  if (at == std::string_view::npos) fail(Status::usage, "{} needs an equals sign in {}", option, in_quotes(text));
  return {std::string(trimmed(text.substr(0, at))), number_in(text.substr(at + 1), option)};
}

class NamedTerms {
 public:
  explicit NamedTerms(const Design& design) : names_(term_names(design.variables)), finder_(names_) {}

  [[nodiscard]] const std::string& name(std::size_t j) const { return names_[j]; }

  /// A value for each term, or none if there are no arguments. Later arguments override earlier ones.
  [[nodiscard]] std::vector<double> each(const std::vector<std::string>& arguments, const char* option,
                                         double absent) const {
    std::vector<double> values(arguments.empty() ? 0 : names_.size(), absent);
    for (const std::string& argument : arguments) {
      const std::size_t last = argument.rfind('=');
      if (last == std::string::npos) {
        const std::vector<std::string_view> parts = comma_separated(argument);
        values = parts.size() == 1 ? std::vector(names_.size(), number_in(argument, option)) : row(parts, option);
        continue;
      }
      // A name may hold a comma.
      const bool is_one = std::ranges::count(names_, argument.substr(0, last)) > 0;
      for (const std::string_view part : is_one ? std::vector<std::string_view>{argument} : comma_separated(argument)) {
        const auto [name, value] = split_at_equals(part, option);
        values[finder_.find(name)] = value;
      }
    }
    return values;
  }

  void add_equality(const std::string& argument, Constraints& to) const {
    const auto [left, value] = split_at_equals(argument, "--equal");
    const std::vector<std::string_view> parts = comma_separated(left);
    const auto is_factor = [&](std::string_view part) { return !std::isnan(parse_plain_number(part, '.')); };
    const auto is_name = [&](std::string_view part) { return std::ranges::count(names_, part) > 0; };
    std::vector<double> factors(names_.size());
    if (std::ranges::all_of(parts, is_factor) && !std::ranges::all_of(parts, is_name)) {
      factors = row(parts, "--equal");
    } else {
      for (const Index j : finder_.find_all({left})) factors[j] += 1;
    }
    to.equalities.insert(to.equalities.end(), factors.begin(), factors.end());
    to.equality_values.push_back(value);
  }

  /// A line of numbers for each row, with commas or spaces between them. A line that starts with # is a comment.
  [[nodiscard]] std::vector<double> read_matrix(const std::string& path) const {
    constexpr std::size_t kChunk = 1 << 20;
    std::string text;
    for (const File file = open_input(path); append_from(file, kChunk, text) == kChunk;) continue;
    std::vector<double> values;
    for (std::string_view rest = text; !rest.empty();) {
      std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(rest.size(), line.size() + 1));
      std::vector<std::string_view> cells;
      while (!(line = trimmed(line)).empty() && line[0] != '#') {
        cells.push_back(line.substr(0, line.find_first_of(", \t")));
        line = trimmed(line.substr(cells.back().size()));
        line.remove_prefix(line.starts_with(',') ? 1 : 0);
      }
      if (!cells.empty()) std::ranges::copy(row(cells, "--penalty-matrix"), std::back_inserter(values));
    }
    if (values.empty()) fail(Status::usage, "{} holds no row of the penalty matrix", printable(path));
    return values;
  }

 private:
  [[nodiscard]] std::vector<double> row(const std::vector<std::string_view>& parts, const char* option) const {
    if (parts.size() != names_.size()) {
      fail(Status::usage, "{} has {} in a row, but the model has {}: {}", option, counted(std::ssize(parts), "number"),
           counted(std::ssize(names_), "term"), printable(first_few(names_)));
    }
    std::vector<double> values(parts.size());
    std::ranges::transform(parts, values.begin(), [&](std::string_view part) { return number_in(part, option); });
    return values;
  }

  std::vector<std::string> names_;
  Names finder_;
};

Constraints to_constraints(const PenaltyArguments& given, const Design& design) {
  const NamedTerms terms(design);
  Constraints found{terms.each(given.lower, "--lower", -kInfinity), terms.each(given.upper, "--upper", kInfinity),
                    given.positive};
  // The library would give the term's number, and not its name.
  for (std::size_t j = 0; j < found.upper.size(); ++j) {
    const double lower = std::max(found.lower.empty() ? -kInfinity : found.lower[j], given.positive ? 0 : -kInfinity);
    if (lower > found.upper[j]) {
      fail(Status::usage, "the bounds of {} cross: the lower is {} and the upper is {}", in_quotes(terms.name(j)),
           lower, found.upper[j]);
    }
  }
  for (const std::string& equality : given.equalities) terms.add_equality(equality, found);
  if (given.sum) {
    found.equalities.insert(found.equalities.end(), design.x.cols, 1.0);
    found.equality_values.push_back(*given.sum);
  }
  found.penalty_factors = terms.each(given.factors, "--penalty-factors", given.matrix.empty() ? 1 : 0);
  found.prior = terms.each(given.prior, "--prior", 0);
  if (!given.matrix.empty()) found.penalty_matrix = terms.read_matrix(given.matrix);
  return found;
}

}  // namespace

void PenaltyArguments::set_lasso(const std::string& text) {
  const std::optional<double> penalty = parse_number(text, {});
  if (!penalty && text != "cv" && text != "1se")
    fail(Status::usage, "--lasso takes a number, cv or 1se, not {}", in_quotes(text));
  kind = penalty ? Lasso::given : text == "cv" ? Lasso::best : Lasso::one_standard_error;
  if (penalty) lasso.penalties = {*penalty};
}

void fit_with_penalties(const FitArguments& arguments, const Options& options, Outcome& outcome) {
  const PenaltyArguments& given = arguments.penalties;
  const Design& design = outcome.design;
  const Constraints constraints = to_constraints(given, design);
  const auto keep = [&](const auto& result) {
    static_cast<Model&>(outcome.summary) = result;
    outcome.summary.rank = -1;
    outcome.summary.passes = result.passes;
    outcome.summary.device = result.device;
  };
  outcome.has_statistics = false;
  outcome.is_constrained = true;
  if (given.kind == PenaltyArguments::Lasso::none)
    return keep(fit_constrained(design.x, design.y, options, constraints));

  LassoOptions lasso = given.lasso;
  lasso.lower = constraints.lower;
  lasso.upper = constraints.upper;
  lasso.positive = given.positive;
  lasso.penalty_factors = constraints.penalty_factors;
  lasso.standardize = arguments.ridge.standardize;
  if (given.chooses()) {
    lasso.penalties = arguments.ridge.penalties;
    lasso.keep_path = true;
    if (arguments.ridge.folds == 0) fail(Status::usage, "--folds must be at least 2");
    if (design.labels.empty()) lasso.folds = arguments.ridge.folds;
    if (!design.labels.empty()) lasso.fold_labels = labels(design.labels);
  }
  Selection& found = outcome.lasso.emplace(Selection{fit_lasso(design.x, design.y, options, lasso)});
  LassoResult& result = found.result;
  found.l1_ratios = lasso.l1_ratios.empty() ? std::vector{1.0} : lasso.l1_ratios;
  found.length = std::ssize(result.penalties) / std::ssize(found.l1_ratios);
  found.first = (std::ranges::find(found.l1_ratios, result.l1_ratio) - found.l1_ratios.begin()) * found.length;
  found.best_penalty = result.penalty;
  if (given.kind == PenaltyArguments::Lasso::one_standard_error) {
    static_cast<Model&>(result) = result.model_1se;
    result.penalty = result.penalty_1se;
    const Index point = std::find(result.penalties.begin() + found.first, result.penalties.end(), result.penalty) -
                        result.penalties.begin();
    std::copy_n(result.path_gaps.begin() + point * design.y.cols, design.y.cols, result.duality_gaps.begin());
  }
  keep(result);
}

std::string why_no_errors(const Outcome& outcome) {
  return fmt::format("There are no standard errors or tests: those of least squares do not hold {}.",
                     outcome.lasso ? "after selection" : "at a bound or under a penalty");
}

std::string describe_penalties(const Outcome& outcome) {
  if (!outcome.lasso) {
    return (outcome.ridge > 0 ? fmt::format("Ridge {}. ", number(outcome.ridge)) : "") + why_no_errors(outcome) + "\n";
  }
  const LassoResult& result = outcome.lasso->result;
  std::string text = result.l1_ratio == 1 ? fmt::format("Lasso {}", number(result.penalty))
                                          : fmt::format("Elastic net {} with an l1 ratio of {}", number(result.penalty),
                                                        number(result.l1_ratio));
  text += fmt::format(
      " leaves {} of {} at zero. The duality gap is {}.\n", std::ranges::count(result.coefficients, 0.0),
      counted(std::ssize(result.coefficients), "coefficient"), number(std::ranges::max(result.duality_gaps), 2));
  if (!result.scores.empty()) {
    text += fmt::format(
        "Of {} penalties, {} was the best by cross-validation{}. The largest within one standard error is {}.\n",
        result.penalties.size(), number(outcome.lasso->best_penalty),
        result.at_edge ? ", and lies at the edge of those tried" : "", number(result.penalty_1se));
  }
  return text + why_no_errors(outcome) + "\n";
}

}  // namespace linreg::cli
