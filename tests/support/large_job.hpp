#pragma once

#include "support/problem.hpp"

namespace linreg::test {

/// Host data that `Device::automatic` takes to a GPU if the CPU has one thread. Each row of X is the one before it,
/// moved along a random series, so it takes little memory. y is its first column.
struct LargeJob {
  static constexpr Index kRows = 110'000;
  static constexpr Index kColumns = 1024;
  /// So many calls of the runtime reach past opening the GPU, and into the first pass.
  static constexpr long kCallsIntoPass = 30;

  LargeJob() { coefficients[0] = 1; }

  std::mt19937_64 random{1};
  Matrix series = random_matrix(kRows + kColumns, 1, random);
  MatrixView x = strided(series.data(), kRows, kColumns, 1, 1);
  MatrixView y = column(series.data(), kRows);
  std::vector<double> coefficients = std::vector<double>(kColumns, 0.0);
};

}  // namespace linreg::test
