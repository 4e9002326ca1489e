#include <nlohmann/json.hpp>

#include "base/views.hpp"
#include "cli/failure.hpp"
#include "cli/report.hpp"

namespace linreg::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Writes members that have a value, or a list of d, for each target. One target needs no list of targets. NaN and
/// infinity become null, as does all of a member that has no values.
class Members {
 public:
  Members(Json& out, const Design& design) : out_(out), d_(design.x.cols), k_(design.y.cols) {}

  void each_target(const char* key, std::span<const double> values) {
    put(key, [&](Index t) { return Json(values.empty() ? kUnknown : values[t]); });
  }
  void each_term(const char* key, std::span<const double> values) {
    put(key, [&](Index t) {
      return Json(values.empty() ? std::vector(d_, kUnknown)
                                 : std::vector(values.begin() + t * d_, values.begin() + (t + 1) * d_));
    });
  }

 private:
  template <class F>
  void put(const char* key, F of_target) {
    if (k_ == 1) out_[key] = of_target(0);
    for (Index t = 0; t < k_ && k_ > 1; ++t) out_[key].push_back(of_target(t));
  }

  Json& out_;
  Index d_, k_;
};

Json heading(const Design& design) {
  Json out{{"target", design.targets.size() == 1 ? Json(design.targets[0]) : Json(design.targets)},
           {"features", term_names(design.variables)},
           {"rows", design.rows_used()},
           {"rows_left_out", design.rows_left_out},
           {"rows_of_weight_zero", design.rows_of_weight_zero},
           {"columns_left_out", Json::array()},
           {"notes", design.notes}};
  for (const auto& [column, reason] : design.columns_left_out)
    out["columns_left_out"].push_back({{"column", column}, {"reason", reason}});
  if (design.formula) out["formula"] = design.formula->formula.text;
  return out;
}

Json tests_as_json(const char* key, const std::vector<NamedTest>& tests, const Design& design) {
  Json list = Json::array();
  for (const auto& [name, results] : tests) {
    Json out{{key, name}};
    std::vector<double> statistics, p_values;
    Index reasons = 0;
    for (const JointTest& result : results) {
      statistics.push_back(result.f_statistic);
      p_values.push_back(result.p_value);
      reasons |= result.reasons;
    }
    Members members(out, design);
    members.each_target("f_statistic", statistics);
    members.each_target("p_value", p_values);
    out["df_numerator"] = results[0].df_numerator;
    out["df_denominator"] = results[0].df_denominator;
    out["reasons"] = explain(reasons);
    list.push_back(std::move(out));
  }
  return list;
}

/// Adds the fit of one group or window to an object. Without one, its estimates are null.
Json with_fit(Json out, const Design& design, const GroupFits& fits, std::optional<Index> which) {
  const auto row = [&](const MatrixView& view) {
    if (!which || view.cols == 0) return std::span<const double>();
    return std::span(static_cast<const double*>(view.slice_rows(*which, 1).data), view.cols);
  };
  const auto integer = [&](const MatrixView& view) { return which ? static_cast<Index>(row(view)[0]) : 0; };
  out["rows"] = integer(fits.rows);
  out["rank"] = integer(fits.ranks);
  out["status"] = kGroupStatusNames[which ? integer(fits.statuses) : static_cast<Index>(GroupStatus::empty)];
  Members members(out, design);
  members.each_term("coefficients", row(fits.coefficients));
  members.each_target("intercept", row(fits.intercepts));
  members.each_term("std_errors", row(fits.std_errors));
  members.each_target("intercept_std_error", row(fits.intercept_std_errors));
  members.each_target("r_squared", row(fits.r_squared));
  out["reasons"] = explain(integer(fits.reasons));
  return out;
}

/// Prints an object whose last member is a list, as far as the list's first entry.
void open_list(const Json& head, const char* key) {
  const std::string text = head.dump();
  fmt::print("{},\"{}\":[", std::string_view(text).substr(0, text.size() - 1), key);
}

Json to_json(const Selection& lasso, const Design& design) {
  const LassoResult& result = lasso.result;
  Json out{{"penalty", result.penalty}, {"l1_ratio", result.l1_ratio}};
  Members(out, design).each_target("duality_gap", result.duality_gaps);
  if (result.scores.empty()) return out;
  out.update({{"best_penalty", lasso.best_penalty},
              {"penalty_1se", result.penalty_1se},
              {"at_edge", result.at_edge},
              {"l1_ratios", lasso.l1_ratios},
              {"penalties", result.penalties},
              {"scores", result.scores},
              {"score_errors", result.score_errors}});
  return out;
}

}  // namespace

std::string to_json(const Outcome& outcome) {
  const Summary& fit = outcome.summary;
  const Summary none;
  const Summary& known = outcome.has_statistics ? fit : none;
  Json out = heading(outcome.design);
  Members members(out, outcome.design);
  members.each_term("coefficients", fit.coefficients);
  members.each_target("intercept", fit.intercepts);
  out["rank"] = fit.rank < 0 ? Json() : Json(fit.rank);
  out["condition"] = fit.rank < 0 ? kUnknown : fit.condition;
  out["dependencies"] = Json::array();
  for (const Dependency& dependency : fit.dependencies) {
    Json names;
    for (const Index j : dependency.columns) names.push_back(out["features"][j]);
    out["dependencies"].push_back({{"features", names}, {"exact", dependency.exact}});
  }
  out["estimated_error"] = outcome.descent ? kUnknown : fit.estimated_error;
  out["passes"] = fit.passes;
  out["device"] = name_of(fit.device);
  out["ridge"] = outcome.ridge;
  out["covariance"] = kCovarianceNames[static_cast<int>(fit.covariance)];
  for (const auto& [terms, intercept, model] : {std::tuple("std_errors", "intercept_std_error", &known.std_errors),
                                                {"p_values", "intercept_p_value", &known.p_values},
                                                {"lower", "intercept_lower", &known.lower},
                                                {"upper", "intercept_upper", &known.upper}}) {
    members.each_term(terms, model->coefficients);
    members.each_target(intercept, model->intercepts);
  }
  for (const auto& [key, values] : {std::pair("r_squared", &known.r_squared),
                                    {"adjusted_r_squared", &known.adjusted_r_squared},
                                    {"residual_std", &known.residual_std},
                                    {"f_statistic", &known.f_statistic},
                                    {"f_p_value", &known.f_p_value},
                                    {"log_likelihood", &known.log_likelihood},
                                    {"aic", &known.aic},
                                    {"bic", &known.bic},
                                    {"durbin_watson", &known.durbin_watson}}) {
    members.each_target(key, *values);
  }
  out["df_test"] = outcome.has_statistics ? fit.df_test : kUnknown;
  if (fit.covariance == Covariance::hac) out["lags"] = fit.lags;
  if (fit.covariance == Covariance::cluster)
    out["cluster_counts"] = std::vector<Index>(fit.cluster_counts.begin(), fit.cluster_counts.end());
  out["tests"] = tests_as_json("restrictions", outcome.tests, outcome.design);
  out["category_tests"] = tests_as_json("category", outcome.category_tests, outcome.design);
  out["has_constant"] = outcome.has_statistics ? Json(fit.has_constant) : Json();
  out["reasons"] = explain(known.reasons);
  if (!fit.effects.empty()) {
    out["rows"] = outcome.design.rows_used() - fit.singletons;
    out["singletons"] = fit.singletons;
    members.each_target("within_r_squared", fit.within_r_squared);
    for (std::size_t c = 0; c < fit.effects.size(); ++c)
      out["absorbed"].push_back(
          {{"column", outcome.design.absorbed[c].column}, {"levels", fit.effects[c].levels.size()}});
  }
  if (const auto& descent = outcome.descent) {
    out["descent"] = {{"epochs", descent->losses.size()},
                      {"stop_reason", kStopNames[static_cast<int>(descent->stop_reason)]},
                      {"loss", descent->losses.empty() ? kUnknown : descent->losses.back()}};
  }
  if (const auto& search = outcome.search) {
    out["ridge_search"] = {{"penalties", search->penalties}, {"scores", search->scores}, {"at_edge", search->at_edge}};
  }
  if (outcome.is_constrained) out["reasons"].push_back(why_no_errors(outcome));
  if (outcome.lasso) out["lasso"] = to_json(*outcome.lasso, outcome.design);
  return out.dump() + "\n";
}

void print_groups_as_json(const Design& design, const GroupFits& fits) {
  Json head = heading(design);
  head["device"] = name_of(fits.device);
  open_list(head, "groups");
  for (Index g = 0; g < fits.rows.rows; ++g) {
    const Json out = with_fit({{"group", design.label_names[fits.labels[g]]}}, design, fits, g);
    fmt::print("{}\n{}", g == 0 ? "" : ",", out.dump());
  }
  fmt::print("]}}\n");
}

void print_windows_as_json(const Design& design, const RollingFits& fits, const FitArguments& arguments) {
  Json head = heading(design);
  head["device"] = name_of(fits.device);
  head["window"] = arguments.window.value_or(0);
  head["step"] = arguments.rolling.step;
  head["expanding"] = arguments.rolling.expanding;
  open_list(head, "windows");
  for (Index row = 0, used = 0; row < std::ssize(design.kept); ++row) {
    const std::optional<Index> which = design.kept[row] ? std::optional(used++) : std::nullopt;
    Json out{{"row", row + 1}};
    if (arguments.by_groups) out["group"] = which ? Json(design.label_names[design.labels[*which]]) : Json();
    fmt::print("{}\n{}", row == 0 ? "" : ",", with_fit(std::move(out), design, fits, which).dump());
  }
  fmt::print("]}}\n");
}

}  // namespace linreg::cli
