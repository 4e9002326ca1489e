#include <algorithm>
#include <cmath>

#include "base/views.hpp"
#include "cli/failure.hpp"
#include "cli/report.hpp"

namespace linreg::cli {
namespace {

std::string number(double value, int digits = 6) {
  return std::isnan(value) ? "NA" : fmt::format("{:.{}g}", value, digits);
}
std::string p_value(double p) { return p < 1e-300 ? "<1e-300" : number(p, 3); }
std::string counted(Index count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// Wide enough for the names, within reason.
std::size_t width_of(const std::vector<std::string>& names, std::size_t least) {
  for (const std::string& name : names) least = std::max(least, printable(name).size());
  return std::min<std::size_t>(least, 48);
}

std::string table_of(const Outcome& outcome, Index t, const std::vector<std::string>& names) {
  const Summary& fit = outcome.summary;
  const Index d = std::ssize(names);
  const std::size_t width = width_of(names, 11);
  const bool infers = outcome.has_statistics && outcome.ridge == 0;
  constexpr std::string_view kInference = " {:>12} {:>9} {:>10} {:>13} {:>13}";
  std::string text =
      fmt::format("Regression of {}\n\n{:<{}} {:>13}", printable(outcome.design.targets[t]), "", width, "Estimate");
  if (infers) {
    text += fmt::format(kInference, "Std. error", "t", "P(>|t|)", number(50 * (1 - outcome.confidence)) + " %",
                        number(50 * (1 + outcome.confidence)) + " %");
  }
  for (Index j = outcome.intercept ? -1 : 0; j < d; ++j) {
    const auto of = [&](const Model& model) { return j < 0 ? model.intercepts[t] : model.coefficients[t * d + j]; };
    text += fmt::format("\n{:<{}} {:>13}", j < 0 ? "(intercept)" : printable(names[j]), width, number(of(fit), 7));
    if (!infers) continue;
    text += fmt::format(kInference, number(of(fit.std_errors), 5), number(of(fit.t_values), 4),
                        p_value(of(fit.p_values)), number(of(fit.lower)), number(of(fit.upper)));
  }
  text += "\n\n";
  if (outcome.has_statistics) text += fmt::format("R² {}", number(fit.r_squared[t]));
  if (infers) {
    text += fmt::format(
        ", adjusted {}. Residual standard deviation {} on {} degrees of freedom.\nF {}, p {}. Log-likelihood {}, AIC "
        "{}, BIC {}",
        number(fit.adjusted_r_squared[t]), number(fit.residual_std[t]), fit.df_residual, number(fit.f_statistic[t]),
        p_value(fit.f_p_value[t]), number(fit.log_likelihood[t]), number(fit.aic[t]), number(fit.bic[t]));
  }
  return outcome.has_statistics ? text + (t + 1 < outcome.design.y.cols ? ".\n\n" : ".\n") : text;
}

std::string what_was_used(const Design& design) {
  std::string text = counted(design.rows_used(), "row") + " used";
  if (design.rows_left_out > 0) text += fmt::format("; {} left out for a missing value", design.rows_left_out);
  if (design.rows_of_weight_zero > 0)
    text += fmt::format("; {} left out for a weight of zero", design.rows_of_weight_zero);
  text += ".\n";
  for (const auto& [column, reason] : design.columns_left_out)
    text += fmt::format("Column {} is left out: it has {}.\n", in_quotes(column), reason);
  for (const std::string& note : design.notes) text += note + "\n";
  return text;
}

std::string dependencies_of(const Summary& fit, const std::vector<std::string>& names) {
  std::string text;
  for (const Dependency& dependency : fit.dependencies) {
    std::vector<std::string> shown;
    for (std::size_t i = 0; i < std::min<std::size_t>(dependency.columns.size(), 60); ++i)
      shown.push_back(printable(names[dependency.columns[i]]));
    if (shown.size() < dependency.columns.size())
      shown.push_back(fmt::format("and {} more", dependency.columns.size() - shown.size()));
    const char* const kind = !dependency.exact   ? "Nearly dependent, so sensitive to the last digits"
                             : shown.size() == 1 ? "Constant"
                                                 : "Dependent on each other";
    text += fmt::format("{}: {}.\n", kind, fmt::join(shown, ", "));
  }
  if (fit.rank >= 0 && fit.rank < std::ssize(names))
    text +=
        fmt::format("The rank is {} of {}, so the data cannot tell all coefficients apart.\n", fit.rank, names.size());
  return text;
}

}  // namespace

std::string to_text(const Outcome& outcome) {
  const std::vector<std::string> names = term_names(outcome.design.variables);
  const Summary& fit = outcome.summary;
  std::string text;
  for (Index t = 0; t < outcome.design.y.cols; ++t) text += table_of(outcome, t, names);
  text += what_was_used(outcome.design) + dependencies_of(fit, names);
  if (fit.covariance != Covariance::classical)
    text += fmt::format("Standard errors are robust ({}), and tests have {} degrees of freedom.\n",
                        kCovarianceNames[static_cast<int>(fit.covariance)], number(fit.df_test, 15));
  if (outcome.has_statistics) {
    if (!outcome.intercept) {
      text += fit.has_constant ? "The columns span a constant, so R² and F measure the target about its mean.\n"
                               : "There is no constant, so R² and F measure the target about zero.\n";
    }
    // Under a ridge the table has R² alone, and a line below says why.
    const Index shown = outcome.ridge > 0 ? static_cast<Index>(Reason::constant_target) : ~Index{0};
    for (const std::string& sentence : explain_printed(fit.reasons & shown)) text += sentence + "\n";
  }
  if (outcome.search) {
    text += fmt::format("Ridge {} was the best of {} by cross-validation{}.\n", number(outcome.ridge),
                        outcome.search->penalties.size(),
                        outcome.search->at_edge ? ", and lies at the edge of those tried" : "");
  } else if (outcome.ridge > 0) {
    text += fmt::format("Ridge {}. A penalised fit has no standard errors or tests.\n", number(outcome.ridge));
  }
  if (const auto& descent = outcome.descent) {
    text += fmt::format("Descent {} after {}.\n",
                        descent->stop_reason == StopReason::converged ? "converged" : "stopped short of the minimum",
                        counted(std::ssize(descent->losses), "epoch"));
  }
  return text;
}

void print_groups_as_text(const Design& design, const GroupFits& fits, const std::string& column) {
  const std::vector<std::string> names = term_names(design.variables);
  const std::size_t width = width_of(design.label_names, printable(column).size());
  const std::size_t each = width_of(names, 13);
  const Index d = design.x.cols;
  for (Index t = 0; t < design.y.cols; ++t) {
    fmt::print("Regressions of {}\n\n{:<{}} {:>8} {:>13}", printable(design.targets[t]), printable(column), width,
               "rows", "(intercept)");
    for (const std::string& name : names) fmt::print(" {:>{}}", printable(name), each);
    fmt::print(" {:>9}  status\n", "R²");
    for (Index g = 0; g < fits.rows.rows; ++g) {
      fmt::print("{:<{}} {:>8} {:>13}", printable(design.label_names[fits.labels[g]]), width, element(fits.rows, g, 0),
                 number(element(fits.intercepts, g, t), 7));
      for (Index j = 0; j < d; ++j) fmt::print(" {:>{}}", number(element(fits.coefficients, g, t * d + j), 7), each);
      fmt::print(" {:>9}  {}\n", number(element(fits.r_squared, g, t), 4),
                 kGroupStatusNames[static_cast<int>(element(fits.statuses, g, 0))]);
    }
    fmt::print("\n");
  }
  fmt::print("{}", what_was_used(design));
  // Of a fitted group's statistics, the table has R² alone.
  for (Index g = 0; g < fits.rows.rows; ++g) {
    if (!has_reason(static_cast<Index>(element(fits.reasons, g, 0)), Reason::constant_target)) continue;
    fmt::print("Where R² is NA and the group was fitted, its target does not vary.\n");
    break;
  }
}

}  // namespace linreg::cli
