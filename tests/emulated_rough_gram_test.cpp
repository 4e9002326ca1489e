// The rung in low precision, on the kinds of card that take it.
#include "emulator.hpp"
#include "support/place.hpp"

namespace linreg::test {
namespace {

class RoughCard : public testing::Test {
 protected:
  void TearDown() override { emulator::settings() = {}; }

  static Result fit_on_card(const Problem& problem, Layout layout, Options options, Index memory = Index{1} << 30) {
    const Stored x(problem.x, {ElementType::f64, layout}, Memory::device);
    const Stored y(problem.y, {}, Memory::device);
    options.ridge = problem.ridge;
    if (problem.weights.size() > 0) options.weights = column(problem.weights.data(), problem.weights.size());
    options.device = Device::cuda(0, nullptr, memory);
    return fit(x.view(), y.view(), options);
  }
};

TEST_F(RoughCard, WithSlowF64EvenNarrowRowsTakeTheRung) {
  emulator::settings().single_to_double_ratio = 64;
  Problem problem = random_problem(4501, 77, 1, true);
  problem.x.col(3) *= 1e-33;
  const Model wanted = oracle_fit(problem);
  // The smaller limit leaves room for only short chunks.
  for (const auto& [layout, memory] : {std::pair(Layout::row_major, 1 << 30), std::pair(Layout::col_major, 1 << 20)}) {
    const Result got = fit_on_card(problem, layout, {}, memory);
    EXPECT_LT(contract_error(problem, got, wanted), kContract);
    EXPECT_EQ(got.rank, 77);
    EXPECT_TRUE(got.passes == 2 || got.passes == 3) << got.passes;
  }
}

TEST_F(RoughCard, Tf32IsRefinedToTheTolerance) {
  emulator::settings().generation = 9;
  Problem problem = random_problem(2100, 521);
  problem.ridge = 1;
  const Model wanted = fit(col_major(problem.x.data(), 2100, 521), column(problem.y.data(), 2100),
                           {.ridge = 1, .device = Device::cpu()});
  const Result got = fit_on_card(problem, Layout::row_major, {.tolerance = 1e-3});
  EXPECT_LT(contract_error(problem, got, wanted), got.estimated_error);
  EXPECT_LE(got.estimated_error, 1e-3);
  EXPECT_GT(got.passes, 1);
  EXPECT_EQ(got.rank, 521);
}

}  // namespace
}  // namespace linreg::test
