#pragma once

#include <linreg/linreg.hpp>

#include "cli/table.hpp"

namespace linreg::cli {

struct PredictArguments {
  std::string model, path;
  Form form;
  std::optional<Interval> interval;
  std::optional<std::string> weights;  ///< The column with the weights of the new rows.
  double confidence = 0.95;
  Device device;
};

/// Prints CSV, with one row for each of the input's.
void run_predict(const PredictArguments& arguments);

}  // namespace linreg::cli
