// The calls that linreg_gpu_cost counts. A new GPU call gets a case here, and a budget in gpu_cost_test.py.
#pragma once

#include <cuda_runtime.h>

#include <linreg/linreg.hpp>

namespace linreg::cost {

struct Case {
  std::string name;
  Index rows, columns, targets;
  /// Makes the data and a Device, and returns the call. That throws if it did not take the path of easy data.
  std::function<void()> (*prepare)(const Case&);
};

std::vector<Case> all_cases();

/// Fills a download, since no kernel runs to compute it.
void answer_as_easy_data(void* to, std::size_t bytes, bool was_cleared);

}  // namespace linreg::cost
