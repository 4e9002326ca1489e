#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "support/problem.hpp"

namespace linreg::test {

/// A fixture that runs a test of the host's algebra on each instruction set that this processor has.
class OnEachInstructionSet : public testing::TestWithParam<std::int64_t> {
 public:
  static auto all() { return testing::ValuesIn(hwy::SupportedAndGeneratedTargets()); }
  static std::string name_of(const testing::TestParamInfo<std::int64_t>& test) { return hwy::TargetName(test.param); }

 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  Matrix make(Index rows, Index cols) { return random_matrix(rows, cols, random_) / 3; }

  std::mt19937_64 random_{1};
};

}  // namespace linreg::test
