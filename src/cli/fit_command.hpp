#pragma once

#include <linreg/linreg.hpp>

#include "cli/design.hpp"

namespace linreg::cli {

struct FitArguments {
  std::string path;
  Form form;
  Roles roles;
  bool json = false;
  double ridge = 0;
  bool intercept = true;
  double rank_tolerance = 0;
  bool descend = false;
  DescentOptions descent;
  Device device;
};

/// All that a run of `linreg fit` found.
struct Outcome {
  Design design;
  Result fit;
  std::optional<DescentResult> descent{};
};

void run_fit(const FitArguments& arguments);

}  // namespace linreg::cli
