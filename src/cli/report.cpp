#include "cli/report.hpp"

#include <nlohmann/json.hpp>

#include "cli/failure.hpp"

namespace linreg::cli {

std::string to_json(const Outcome& outcome) {
  const Design& design = outcome.design;
  const Result& fit = outcome.fit;
  nlohmann::ordered_json out{{"features", term_names(design.variables)}};
  const Index d = design.x.cols;
  for (Index t = 0; t < design.y.cols; ++t) {
    out["coefficients"].push_back(
        std::vector(fit.coefficients.begin() + t * d, fit.coefficients.begin() + (t + 1) * d));
    out["intercept"].push_back(fit.intercepts[t]);
  }
  for (const char* key : {"coefficients", "intercept"}) {
    if (design.y.cols == 1) out[key] = nlohmann::ordered_json(out[key][0]);
  }
  out["rank"] = fit.rank < 0 ? nullptr : nlohmann::ordered_json(fit.rank);
  out["rows"] = design.x.rows;
  out["passes"] = fit.passes;
  out["device"] = name_of(fit.device);
  return out.dump() + "\n";
}

std::string to_text(const Outcome& outcome) {
  const std::vector<std::string> names = term_names(outcome.design.variables);
  std::string text;
  for (std::size_t t = 0; t < outcome.fit.intercepts.size(); ++t) {
    text +=
        fmt::format("{}\n{:>16.8g}  (intercept)\n", printable(outcome.design.targets[t]), outcome.fit.intercepts[t]);
    for (std::size_t j = 0; j < names.size(); ++j) {
      text += fmt::format("{:>16.8g}  {}\n", outcome.fit.coefficients[t * names.size() + j], printable(names[j]));
    }
  }
  return text + fmt::format("{} rows used, {} left out\n", outcome.design.x.rows, outcome.design.rows_left_out);
}

}  // namespace linreg::cli
