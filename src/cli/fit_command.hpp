#pragma once

#include <linreg/linreg.hpp>

#include "cli/design.hpp"
#include "cli/joint_tests.hpp"
#include "cli/penalties.hpp"

namespace linreg::cli {

struct FitArguments {
  std::string path;
  Form form;
  Roles roles;
  Options options;
  SummaryOptions summary;
  bool descend = false;
  DescentOptions descent;
  bool choose_ridge = false;
  RidgeOptions ridge;
  PenaltyArguments penalties;
  bool by_groups = false;  ///< What `roles.labels` is for, if it is not for the clusters or the folds.
  bool json = false;
  std::string save, plot;
  std::vector<std::string> tests;  ///< Each is the text of one joint test.
  std::optional<Index> window;     ///< For rolling fits.
  RollingOptions rolling;
};

/// All that a fit of one model found.
struct Outcome {
  Design design;
  Summary summary;  ///< Has no statistics if `has_statistics` is false, and no rank if that is negative.
  bool has_statistics = true;
  double ridge = 0;
  double confidence = 0;
  bool intercept = true;
  std::optional<DescentResult> descent{};
  std::optional<RidgeResult> search{};
  std::vector<NamedTest> tests{}, category_tests{};
  bool is_constrained = false;  ///< Whether any of PenaltyArguments applied.
  std::optional<Selection> lasso{};
};

void run_fit(const FitArguments& arguments);

}  // namespace linreg::cli
