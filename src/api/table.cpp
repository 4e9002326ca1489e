// The regression table, for every interface.
#include <linreg/table.hpp>

#include <bit>

#include "base/text.hpp"
#include "data/checks.hpp"

namespace linreg {
namespace {

/// The cells that UTF-8 takes on a terminal, by the estimate of the C++20 standard, [format.string.std].
std::size_t cells_of(std::string_view text) {
  static constexpr std::pair<char32_t, char32_t> kDoubleWidth[] = {
      {0x1100, 0x115f},   {0x2329, 0x232a},   {0x2e80, 0x303e},   {0x3040, 0xa4cf},  {0xac00, 0xd7a3},
      {0xf900, 0xfaff},   {0xfe10, 0xfe19},   {0xfe30, 0xfe6f},   {0xff00, 0xff60},  {0xffe0, 0xffe6},
      {0x1f300, 0x1f64f}, {0x1f900, 0x1f9ff}, {0x20000, 0x2fffd}, {0x30000, 0x3fffd}};
  std::size_t cells = 0;
  for (std::size_t i = 0; i < text.size();) {
    const auto lead = static_cast<unsigned char>(text[i++]);
    const int length = std::countl_one(lead);
    char32_t code = lead & 0xff >> length;
    for (int read = 1; read < length && i < text.size() && (text[i] & 0xc0) == 0x80; ++read)
      code = code << 6 | (text[i++] & 0x3f);
    const auto holds_code = [&](const auto& range) { return range.first <= code && code <= range.second; };
    cells += std::ranges::any_of(kDoubleWidth, holds_code) ? 2 : 1;
  }
  return cells;
}

std::string padding(std::string_view text, std::size_t width) {
  std::string spaces(width - std::min(width, cells_of(text)), ' ');
  return spaces;
}

/// A line of the table. It may stop after the estimate.
std::string line(const std::string& name, std::size_t name_width, const std::vector<std::string>& entries) {
  constexpr std::size_t kWidths[] = {13, 12, 9, 10, 13, 13};
  std::string text = name + padding(name, name_width);
  for (std::size_t i = 0; i < entries.size(); ++i) text += join(" ", padding(entries[i], kWidths[i]), entries[i]);
  return text + "\n";
}

std::string degrees_of_freedom(double count) { return number(count, 15) + " degrees of freedom"; }

std::vector<std::string> checked_names(const std::vector<std::string>& given, Index count, const char* noun,
                                       const char* stem) {
  if (!given.empty() && std::ssize(given) != count)
    fail(ErrorCode::invalid_argument, "the fit has ", counted(count, noun), ", but the table was given ",
         counted(std::ssize(given), "name"), " for them");
  std::vector<std::string> names;
  names.reserve(count);
  for (Index i = 0; i < count; ++i) names.push_back(given.empty() ? join(stem, i) : printable(given[i]));
  return names;
}

class Table {
 public:
  Table(const Summary& fit, const TableOptions& options)
      : fit_(fit),
        options_(options),
        k_(std::ssize(fit.intercepts)),
        d_(k_ > 0 ? std::ssize(fit.coefficients) / k_ : 0),
        has_statistics_(!fit.r_squared.empty()),
        penalised_(has_reason(fit.reasons, Reason::penalised)),
        has_tests_(has_statistics_ && !penalised_),
        has_intercept_(!has_reason(fit.reasons, Reason::no_intercept)) {
    if (!is_whole()) fail(ErrorCode::invalid_argument, "the summary is incomplete: it must come from `summarize`");
    features_ = checked_names(options.features, d_, "column", "x");
    targets_ = checked_names(options.targets, k_, "target", "y");
    if (k_ == 1 && options.targets.empty()) targets_ = {"y"};
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    for (Index t = 0; t < k_; ++t) {
      text += join("Regression of ", targets_[t], "\n\n", estimates(t), "\n");
      if (has_statistics_) text += goodness_of_fit(t) + (t + 1 < k_ ? "\n" : "");
    }
    return join(text, options_.data_note.value_or(rows_used()), dependencies(), remarks(),
                options_.fit_note.value_or(penalised_ ? "A penalised fit has no standard errors or tests.\n" : ""));
  }

 private:
  [[nodiscard]] bool is_absorbed() const { return std::ssize(fit_.within_r_squared) == k_; }

  /// A summary may have been stored and read back.
  [[nodiscard]] bool is_whole() const {
    const auto has_targets = [&](const std::vector<double>* values) { return std::ssize(*values) == k_; };
    const auto has_terms = [&](const Model* model) {
      return has_targets(&model->intercepts) && std::ssize(model->coefficients) == d_ * k_;
    };
    const auto has_known_columns = [&](const Dependency& dependency) {
      return std::ranges::all_of(dependency.columns, [&](Index j) { return j >= 0 && j < d_; });
    };
    const std::array tests{&fit_.std_errors, &fit_.t_values, &fit_.p_values, &fit_.lower, &fit_.upper};
    const std::array statistics{&fit_.r_squared, &fit_.adjusted_r_squared, &fit_.residual_std, &fit_.f_statistic,
                                &fit_.f_p_value, &fit_.log_likelihood,     &fit_.aic,          &fit_.bic};
    return k_ > 0 && has_terms(&fit_) && std::ranges::all_of(fit_.dependencies, has_known_columns) &&
           fit_.covariance >= Covariance::classical && fit_.covariance <= Covariance::hac &&
           (fit_.durbin_watson.empty() || has_targets(&fit_.durbin_watson)) &&
           (!has_statistics_ ||
            (std::ranges::all_of(tests, has_terms) && std::ranges::all_of(statistics, has_targets)));
  }

  [[nodiscard]] std::string estimates(Index t) const {
    const std::string intercept = "(intercept)";
    const std::size_t width = width_of(features_, intercept.size());
    std::vector<std::string> entries{"Estimate"};
    if (has_tests_) {
      entries.insert(entries.end(), {"Std. error", "t", "P(>|t|)", number(50 * (1 - fit_.confidence)) + " %",
                                     number(50 * (1 + fit_.confidence)) + " %"});
    }
    std::string text = line("", width, entries);
    for (Index j = has_intercept_ && !is_absorbed() ? -1 : 0; j < d_; ++j) {
      const auto of = [&](const Model& model) { return j < 0 ? model.intercepts[t] : model.coefficients[t * d_ + j]; };
      entries = {number(of(fit_), 7)};
      if (has_tests_) {
        entries.insert(entries.end(),
                       {number(of(fit_.std_errors), 5), number(of(fit_.t_values), 4), p_value_text(of(fit_.p_values)),
                        number(of(fit_.lower)), number(of(fit_.upper))});
      }
      text += line(j < 0 ? intercept : features_[j], width, entries);
    }
    return text;
  }

  [[nodiscard]] std::string goodness_of_fit(Index t) const {
    const std::string within = is_absorbed() ? ", within " + number(fit_.within_r_squared[t]) : "";
    if (!has_tests_) return join("R² ", number(fit_.r_squared[t]), within, ".\n");
    return join("R² ", number(fit_.r_squared[t]), ", adjusted ", number(fit_.adjusted_r_squared[t]), within,
                ". Residual standard deviation ", number(fit_.residual_std[t]), " on ",
                degrees_of_freedom(fit_.df_residual), ".\nF ", number(fit_.f_statistic[t]), ", p ",
                p_value_text(fit_.f_p_value[t]), ". Log-likelihood ", number(fit_.log_likelihood[t]), ", AIC ",
                number(fit_.aic[t]), ", BIC ", number(fit_.bic[t]), ".\n",
                fit_.durbin_watson.empty() ? "" : join("Durbin-Watson ", number(fit_.durbin_watson[t]), ".\n"));
  }

  [[nodiscard]] std::string rows_used() const {
    const Index left_out = fit_.rows_of_weight_zero;
    return join(counted(fit_.rows, "row"), " used",
                left_out > 0 ? join("; ", left_out, " left out by the mask or for a weight of zero") : "",
                fit_.singletons > 0 ? join("; ", fit_.singletons, " left out for being alone in a level") : "", ".\n");
  }

  [[nodiscard]] std::string dependencies() const {
    constexpr Index kMostShown = 60;
    std::string text;
    for (const auto& [columns, exact] : fit_.dependencies) {
      const Index count = std::ssize(columns);
      text += !exact       ? "Nearly dependent, so sensitive to the last digits"
              : count == 1 ? is_absorbed() ? "Explained by the absorbed categories" : "Constant"
                           : "Dependent on each other";
      for (Index i = 0; i < std::min(count, kMostShown); ++i) text += (i == 0 ? ": " : ", ") + features_[columns[i]];
      text += count > kMostShown ? join(", and ", count - kMostShown, " more.\n") : ".\n";
    }
    if (fit_.rank >= 0 && fit_.rank < d_)
      text += join("The rank is ", fit_.rank, " of ", d_, ", so the data cannot tell all coefficients apart.\n");
    return text;
  }

  [[nodiscard]] std::string remarks() const {
    std::string text;
    if (fit_.covariance != Covariance::classical) {
      text += join("Standard errors are robust (", kCovarianceNames[static_cast<int>(fit_.covariance)],
                   fit_.covariance == Covariance::hac ? ", " + counted(fit_.lags, "lag") : "",
                   fit_.cluster_counts.size() == 2 ? ", two-way" : "", "), and tests have ",
                   degrees_of_freedom(fit_.df_test), ".\n");
    }
    if (!has_statistics_) return text;
    if (!has_intercept_ && !is_absorbed()) {
      text += fit_.has_constant ? "The columns span a constant, so R² and F measure the target about its mean.\n"
                                : "There is no constant, so R² and F measure the target about zero.\n";
    }
    // Only what the table shows needs a reason: under a ridge that is R² alone, and a missing intercept has no line.
    const Index shown = penalised_ ? static_cast<Index>(Reason::constant_target)
                                   : ~(static_cast<Index>(Reason::no_intercept) | static_cast<Index>(Reason::absorbed));
    for (const std::string& sentence : explain(fit_.reasons & shown)) text += sentence + "\n";
    return text;
  }

  const Summary& fit_;
  const TableOptions& options_;
  Index k_, d_;
  bool has_statistics_, penalised_, has_tests_, has_intercept_;
  std::vector<std::string> features_, targets_;
};

}  // namespace

std::string table(const Summary& summary, const TableOptions& options) {
  return guarded([&] { return Table(summary, options).text(); });
}

}  // namespace linreg
