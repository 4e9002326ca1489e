#include <fmt/ranges.h>

#include "base/views.hpp"
#include "cli/csv.hpp"
#include "cli/failure.hpp"
#include "cli/report.hpp"

namespace linreg::cli {
namespace {

std::string what_was_used(const Design& design, Index singletons = 0) {
  std::string text = counted(design.rows_used() - singletons, "row") + " used";
  if (singletons > 0) text += fmt::format("; {} left out for being alone in a level", singletons);
  if (design.rows_left_out > 0) text += fmt::format("; {} left out for a missing value", design.rows_left_out);
  if (design.rows_of_weight_zero > 0)
    text += fmt::format("; {} left out for a weight of zero", design.rows_of_weight_zero);
  text += ".\n";
  for (const auto& [column, reason] : design.columns_left_out)
    text += fmt::format("Column {} is left out: it has {}.\n", in_quotes(column), reason);
  for (const std::string& note : design.notes) text += note + "\n";
  return text;
}

std::string how_it_was_fitted(const Outcome& outcome) {
  if (outcome.is_constrained) return describe_penalties(outcome);
  std::string text = describe_absorbed(outcome.design.absorbed, outcome.summary.effects);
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

}  // namespace

std::string to_text(const Outcome& outcome) {
  Summary shown = outcome.summary;
  if (!outcome.has_statistics) shown.r_squared.clear();
  if (!outcome.intercept) shown.reasons |= static_cast<Index>(Reason::no_intercept);
  return table(shown, {term_names(outcome.design.variables), outcome.design.targets,
                       what_was_used(outcome.design, shown.singletons), how_it_was_fitted(outcome)}) +
         tests_as_text("Category", outcome.category_tests, outcome.design.targets) +
         tests_as_text("Restrictions", outcome.tests, outcome.design.targets);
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

void print_windows_as_csv(const Design& design, const RollingFits& fits) {
  std::vector<std::string> headings;
  std::vector<MatrixView> columns;
  const std::vector<std::string> names = term_names(design.variables);
  for (Index t = 0; t < design.y.cols; ++t) {
    const std::string suffix = design.y.cols > 1 ? "_for_" + design.targets[t] : "";
    const auto add = [&](const char* kind, const std::string& name, const MatrixView& view, Index column) {
      headings.push_back(csv_heading(kind, name + suffix));
      columns.push_back(view.slice_cols(column, 1));
    };
    const auto add_terms = [&](const char* kind, const MatrixView& view) {
      for (Index j = 0; j < design.x.cols; ++j) add(kind, names[j], view, t * design.x.cols + j);
    };
    add("intercept", "", fits.intercepts, t);
    add_terms("coefficient_", fits.coefficients);
    add("intercept_std_error", "", fits.intercept_std_errors, t);
    add_terms("std_error_", fits.std_errors);
    add("r_squared", "", fits.r_squared, t);
  }
  fmt::print(stderr, "{}", what_was_used(design));
  fmt::print("{},status\n", fmt::join(headings, ","));
  fmt::memory_buffer line;
  Index row = 0;
  for (const bool is_kept : design.kept) {
    line.clear();
    for (const MatrixView& column : columns) {
      const double value = is_kept ? element(column, row, 0) : kUnknown;
      std::isnan(value) ? fmt::format_to(fmt::appender(line), "NA,")
                        : fmt::format_to(fmt::appender(line), "{},", value);
    }
    const double status = is_kept ? element(fits.statuses, row++, 0) : static_cast<double>(GroupStatus::empty);
    fmt::print("{}{}\n", std::string_view(line.data(), line.size()), kGroupStatusNames[static_cast<int>(status)]);
  }
}

}  // namespace linreg::cli
