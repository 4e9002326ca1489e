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
                                    {"bic", &known.bic}}) {
    members.each_target(key, *values);
  }
  out["df_test"] = outcome.has_statistics ? fit.df_test : kUnknown;
  out["has_constant"] = outcome.has_statistics ? Json(fit.has_constant) : Json();
  out["reasons"] = explain(known.reasons);
  if (const auto& descent = outcome.descent) {
    out["descent"] = {{"epochs", descent->losses.size()},
                      {"stop_reason", kStopNames[static_cast<int>(descent->stop_reason)]},
                      {"loss", descent->losses.empty() ? kUnknown : descent->losses.back()}};
  }
  if (const auto& search = outcome.search) {
    out["ridge_search"] = {{"penalties", search->penalties}, {"scores", search->scores}, {"at_edge", search->at_edge}};
  }
  return out.dump() + "\n";
}

void print_groups_as_json(const Design& design, const GroupFits& fits) {
  Json head = heading(design);
  head["device"] = name_of(fits.device);
  const std::string text = head.dump();
  fmt::print("{},\"groups\":[", std::string_view(text).substr(0, text.size() - 1));
  for (Index g = 0; g < fits.rows.rows; ++g) {
    const auto row = [&](const MatrixView& view) {
      return std::span(static_cast<const double*>(view.slice_rows(g, 1).data), view.cols);
    };
    Json out{{"group", design.label_names[fits.labels[g]]},
             {"rows", static_cast<Index>(row(fits.rows)[0])},
             {"rank", static_cast<Index>(row(fits.ranks)[0])},
             {"status", kGroupStatusNames[static_cast<int>(row(fits.statuses)[0])]}};
    Members members(out, design);
    members.each_term("coefficients", row(fits.coefficients));
    members.each_target("intercept", row(fits.intercepts));
    members.each_term("std_errors", row(fits.std_errors));
    members.each_target("intercept_std_error", row(fits.intercept_std_errors));
    members.each_target("r_squared", row(fits.r_squared));
    out["reasons"] = explain(static_cast<Index>(row(fits.reasons)[0]));
    fmt::print("{}\n{}", g == 0 ? "" : ",", out.dump());
  }
  fmt::print("]}}\n");
}

}  // namespace linreg::cli
