#include "cli/model_file.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "base/fields.hpp"
#include "cli/failure.hpp"
#include "cli/formula_layout.hpp"
#include "cli/report.hpp"

namespace linreg::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "linreg model";
constexpr int kNewestVersion = 3;

/// The oldest that can hold the model, so that older releases go on reading what they can.
int version_for(const Outcome& outcome) { return outcome.design.formula || !outcome.design.absorbed.empty() ? 3 : 2; }

bool has_intervals(const Outcome& outcome) {
  const Summary& summary = outcome.summary;
  bool finite = outcome.has_statistics && summary.df_test > 0 && summary.effects.empty();
  Uncertainty parts = summary.uncertainty;
  describe(parts, [&](const char* /*name*/, const std::vector<double>& values) {
    finite = finite && std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
  });
  return finite;
}

void read_uncertainty(const Json& part, int version, Summary& summary) {
  const auto kind = std::ranges::find(kCovarianceNames, part.at("covariance").get<std::string>());
  if (kind == std::end(kCovarianceNames)) fail(Status::bad_data, "the model has an unknown kind of covariance");
  summary.covariance = static_cast<Covariance>(kind - std::begin(kCovarianceNames));
  part.at("df_residual").get_to(summary.df_residual);
  part.at("residual_std").get_to(summary.residual_std);
  // Without these two, a Summary gives the intervals that version 1 gave.
  if (version >= 2) {
    part.at("df_test").get_to(summary.df_test);
    part.at("mean_weight").get_to(summary.mean_weight);
  }
  describe(summary.uncertainty, [&](const char* name, std::vector<double>& values) { part.at(name).get_to(values); });
}

Json effects_by_level(const Absorbed& absorbed, const Effects& effects) {
  Json levels = Json::array();
  for (const Index label : effects.levels) levels.push_back(absorbed.levels[label]);
  return {{"column", absorbed.column}, {"levels", std::move(levels)}, {"effects", effects.values}};
}

void read_effects(const Json& entry, SavedModel& model) {
  const Absorbed& absorbed = model.absorbed.emplace_back(Absorbed{entry.at("column"), entry.at("levels")});
  Effects& effects =
      model.summary.effects.emplace_back(Effects{std::vector<Index>(absorbed.levels.size()), entry.at("effects")});
  std::iota(effects.levels.begin(), effects.levels.end(), 0);
  if (std::set<std::string_view>(absorbed.levels.begin(), absorbed.levels.end()).size() < absorbed.levels.size())
    fail(Status::bad_data, "the model repeats a level of {}", in_quotes(absorbed.column));
  if (effects.levels.empty() || effects.values.size() != effects.levels.size() * model.targets.size())
    fail(Status::bad_data, "the model is damaged: the levels and effects of {} do not match",
         in_quotes(absorbed.column));
}

/// Returns whether the formula gives these terms. It goes through the command's own parser, and so can only be
/// arithmetic.
bool read_formula(const Json& in, const std::vector<std::string>& terms, SavedModel& model) try {
  const Names names(model.file.columns);
  const Formula& formula = model.formula.emplace(
      parse_formula(in.at("formula").get<std::string>(), &names, in.value("dot", std::vector<std::string>())));
  const FormulaLayout layout(formula, model.variables);
  bool same = layout.width() == std::ssize(terms);
  for (Index j = 0; j < layout.width() && same; ++j) same = layout.name_of(j) == terms[j];
  return same;
} catch (const Failure& failure) {
  fail(Status::bad_data, "the model is damaged: {}", failure.what());
}

}  // namespace

std::string to_model_file(const Outcome& outcome) {
  const Summary& summary = outcome.summary;
  Json out{{"format", kFormat},
           {"version", version_for(outcome)},
           {"targets", outcome.design.targets},
           {"variables", Json::array()}};
  const std::optional<FormulaModel>& formula = outcome.design.formula;
  if (formula) out["formula"] = formula->formula.text;
  if (formula && !formula->formula.dot.empty()) out["dot"] = formula->formula.dot;
  for (const Variable& variable : formula ? formula->inputs : outcome.design.variables) {
    Json& entry = out["variables"].emplace_back(Json{{"column", variable.column}});
    if (!variable.levels.empty()) entry["levels"] = variable.levels;
  }
  out["columns"] = outcome.design.file.columns;
  out["missing"] = outcome.design.file.missing;
  out["terms"] = term_names(outcome.design.variables);
  out["coefficients"] = summary.coefficients;
  out["intercepts"] = summary.intercepts;
  for (std::size_t c = 0; c < summary.effects.size(); ++c)
    out["absorbed"].push_back(effects_by_level(outcome.design.absorbed[c], summary.effects[c]));
  if (has_intervals(outcome)) {
    Json part{{"covariance", kCovarianceNames[static_cast<int>(summary.covariance)]},
              {"df_residual", summary.df_residual},
              {"df_test", summary.df_test},
              {"mean_weight", summary.mean_weight},
              {"residual_std", summary.residual_std}};
    Uncertainty parts = summary.uncertainty;
    describe(parts, [&](const char* name, const std::vector<double>& values) { part[name] = values; });
    out["uncertainty"] = std::move(part);
  }
  return out.dump(1) + "\n";
}

SavedModel from_model_file(std::string_view text) try {
  const auto shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > 16) fail(Status::bad_data, "this is not a linreg model: it is nested too deeply");
    return true;
  };
  const Json in = Json::parse(text, shallow);
  if (!in.is_object() || in.value("format", "") != kFormat)
    fail(Status::bad_data, "this is not a linreg model: `linreg fit --save` writes one");
  const Json& version = in.at("version");
  if (!version.is_number_integer() || version < 1 || version > kNewestVersion) {
    fail(Status::bad_data, "the model has version {}, and this linreg reads versions 1 to {}",
         in_quotes(version.dump()), kNewestVersion);
  }
  SavedModel model;
  in.at("targets").get_to(model.targets);
  for (const Json& entry : in.at("variables")) {
    const Variable& variable =
        model.variables.emplace_back(Variable{entry.at("column"), entry.value("levels", std::vector<std::string>())});
    if (std::set(variable.levels.begin(), variable.levels.end()).size() < variable.levels.size()) {
      fail(Status::bad_data, "the model repeats a level of {}", in_quotes(variable.column));
    }
  }
  model.file = {in.value("columns", std::vector<std::string>()), in.value("missing", std::vector<std::string>())};
  Summary& summary = model.summary;
  in.at("coefficients").get_to(summary.coefficients);
  in.at("intercepts").get_to(summary.intercepts);
  const std::vector<std::string> terms = in.at("terms");
  const bool has_terms = in.contains("formula") ? read_formula(in, terms, model) : terms == term_names(model.variables);
  const std::size_t k = model.targets.size();
  if (k == 0 || !has_terms || summary.intercepts.size() != k || summary.coefficients.size() != k * terms.size()) {
    fail(Status::bad_data, "the model is damaged: its variables, terms and coefficients do not match");
  }
  if (in.contains("absorbed")) {
    for (const Json& entry : in.at("absorbed")) read_effects(entry, model);
  }
  if (in.contains("uncertainty")) read_uncertainty(in.at("uncertainty"), version, summary);
  return model;
} catch (const Json::exception& error) {
  const std::string_view what = error.what();
  fail(Status::bad_data, "the model cannot be read: {}", printable(what.substr(0, what.find("; last read"))));
}

}  // namespace linreg::cli
