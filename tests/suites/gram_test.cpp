// The Gram pass where it is cut into blocks of columns and chunks of rows, and where it sums only the columns.
#include "support/place.hpp"

namespace linreg::test::gram_suite {
namespace {

LINREG_SUITE(Gram, main_places());

/// The CPU's fit, which Agreement holds to the oracle. The oracle itself is too slow at these sizes.
Result fit_on_the_host(const Problem& problem) {
  const Stored x(problem.x, {}, Memory::host);
  const Stored y(problem.y, {}, Memory::host);
  Options options{.ridge = problem.ridge, .intercept = problem.intercept, .device = Device::cpu()};
  if (problem.weights.size() > 0) options.weights = column(problem.weights.data(), problem.weights.size());
  return fit(x.view(), y.view(), options);
}

/// Values that either type holds, so that one answer serves both.
Problem problem_for_both_types(Index n, Index d, Index k, bool weighted) {
  return random_problem(n, d, k, weighted).stored_as(ElementType::f32);
}

/// Refinement can repair a wrong Gram matrix, but only in more passes.
void expect_same_fit(const Problem& problem, const Result& got) {
  EXPECT_LT(contract_error(problem, got, fit_on_the_host(problem)), 1e-12);
  EXPECT_EQ(got.passes, 1);
}

/// On a GPU, a limit on memory shrinks the chunks.
Device with_limit(const Device& device, const Place& place, Index bytes) {
  return place.kind == DeviceKind::cuda ? Device::cuda(0, nullptr, bytes) : device;
}

TEST_P(Gram, BlocksOfEveryWidthInBothLayoutsAndTypes) {
  int turn = 0;
  for (const Index d : {135, 193, 256, 257, 391}) {
    for (const Index k : {1, 7}) {
      const Problem problem = problem_for_both_types(4 * d + 3, d, k, turn / 4 % 2 == 1);
      const Storage storage = kStorages[turn++ % 4];
      SCOPED_TRACE(testing::Message() << d << " columns, " << k << " targets, " << storage);
      expect_same_fit(problem, solve(problem, storage));
    }
  }
}

TEST_P(Gram, BlocksOfStridedViews) {
  const Problem problem = problem_for_both_types(601, 139, 2, true);
  for (const Layout layout : {Layout::padded_rows, Layout::padded_columns, Layout::scattered, Layout::reversed}) {
    expect_same_fit(problem, solve(problem, {ElementType::f64, layout}));
    expect_same_fit(problem, solve(problem, {ElementType::f32, layout}, Storage{ElementType::f64, layout}));
  }
}

TEST_P(Gram, ManyTargetsShareTheBlocksOfX) {
  int turn = 0;
  for (const auto& [d, k] : {std::pair{128, 8}, {3, 270}, {150, 141}, {96, 96}}) {
    const Problem problem = problem_for_both_types(703, d, k, turn % 2 == 0);
    SCOPED_TRACE(testing::Message() << d << " columns, " << k << " targets");
    expect_same_fit(problem, solve(problem, kStorages[turn++]));
  }
}

TEST_P(Gram, ChunksAddUpUnderALimitOnMemory) {
  device_ = with_limit(device_, GetParam(), 3'000'000);
  for (const Index d : {21, 141, 263}) {
    const Problem problem = problem_for_both_types(d < 100 ? 5003 : 1201, d, 2, d != 141);
    SCOPED_TRACE(testing::Message() << d << " columns");
    expect_same_fit(problem, solve(problem, kStorages[d % 4]));
    expect_same_fit(problem, solve(problem, {ElementType::f32, Layout::col_major}, Storage{}));
  }
}

// More products than cuBLAS may add to one result, so that the answer is assembled several times.
TEST_P(Gram, ManyChunksAddUp) {
  device_ = with_limit(device_, GetParam(), 800'000);
  const Problem problem = random_problem(9001, 135);
  expect_same_fit(problem, solve(problem));
}

TEST_P(Gram, SeveralProductsShareAChunk) {
  const Problem problem = random_problem(12'007, 137, 1, true);
  expect_same_fit(problem, solve(problem));
}

// A fit of more columns than rows is centred by a pass that sums only the columns and their squares.
TEST_P(Gram, ColumnSumsCentreAWideFit) {
  int turn = 0;
  for (const auto& [n, d] : {std::pair{3, 41}, {37, 203}, {301, 677}}) {
    for (const Storage storage : kStorages) {
      Problem problem = problem_for_both_types(n, d, 1 + turn % 4 * 3, turn % 3 != 0);
      problem.ridge = 0.5;
      SCOPED_TRACE(testing::Message() << n << " x " << d << ", " << storage);
      const Result wanted = fit_on_the_host(problem);
      const Result got = solve(problem, storage, kStorages[turn++ / 3]);
      EXPECT_LT(contract_error(problem, got, wanted), 1e-12);
      EXPECT_EQ(got.rank, wanted.rank);
      // Smaller inputs are refined until rounding stalls the steps, which differs by backend.
      if (n > 100) {
        EXPECT_EQ(got.passes, wanted.passes);
      }
    }
  }
}

TEST_P(Gram, ScaledColumnsAndWeights) {
  Problem problem = random_problem(613, 149, 1, true);
  problem.x.col(140) *= 0x1p600;
  problem.weights *= 0x1p-300;
  const Result wanted = fit_on_the_host(problem);
  const Result got = solve(problem);
  EXPECT_LT(contract_error(problem, got, wanted), 1e-12);
  EXPECT_EQ(got.passes, wanted.passes);
}

TEST_P(Gram, RowsOfWeightZeroMayOverflow) {
  Problem problem = random_problem(613, 149, 1, true);
  problem.weights[77] = 0;
  const Result wanted = fit_on_the_host(problem);
  problem.x.row(77).setConstant(-1.7e308);
  problem.x(77, 3) = 1.7e308;
  EXPECT_LT(relative_error(solve(problem).coefficients, wanted.coefficients), 1e-12);
}

TEST_P(Gram, BadValuesInAnyBlockAreNamed) {
  Problem problem = random_problem(613, 149, 1, true);
  problem.weights[600] = -1;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 600", [&] { (void)solve(problem); }));
  problem.weights[600] = 0;
  problem.x(600, 148) = NAN;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 600, column 148", [&] { (void)solve(problem); }));
}

}  // namespace
}  // namespace linreg::test::gram_suite
