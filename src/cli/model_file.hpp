// The file that `linreg fit --save` writes and `linreg predict` reads. docs/formats.md has the format.
#pragma once

#include "cli/fit_command.hpp"

namespace linreg::cli {

struct SavedModel {
  std::vector<Variable> variables;
  std::vector<std::string> targets;
  Summary summary;                   ///< The model, and what intervals need if the fit had standard errors.
  TrainingFile file;                 ///< Empty in the files of release 0.1.
  std::vector<Absorbed> absorbed{};  ///< With no labels. Their effects are in `summary`.
  /// With a formula, `variables` are what its right side reads.
  std::optional<Formula> formula;
};

std::string to_model_file(const Outcome& outcome);
SavedModel from_model_file(std::string_view text);

}  // namespace linreg::cli
