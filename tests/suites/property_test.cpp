// What algebra promises, on seeded random problems.
#include <future>
#include <numeric>

#include "support/place.hpp"

namespace linreg::test::property_suite {
namespace {

LINREG_SUITE(Property, main_places());

/// Small and large, with and without weights, ridge and an intercept.
std::vector<Problem> problems() {
  std::vector<Problem> all;
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937_64 random(seed);
    const auto d = static_cast<Index>(1 + random() % 20);
    const auto n = static_cast<Index>(4 * d + random() % (seed % 2 == 0 ? 100 : 6000));
    all.push_back(random_problem(n, d, 1 + seed % 3, seed % 4 < 2, seed));
    all.back().ridge = seed % 3 == 1 ? 2.5 : 0;
    all.back().intercept = seed % 5 != 4;
  }
  return all;
}

TEST_P(Property, ReorderingRowsChangesNothingBeyondRounding) {
  for (const Problem& problem : problems()) {
    std::vector<Index> order(problem.x.rows());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937(1));
    EXPECT_LT(contract_error(problem, solve(problem.rows(order)), solve(problem)), 1e-12);
  }
}

TEST_P(Property, ScalingAndShiftingAColumnChangesTheFitAsAlgebraSays) {
  for (Problem problem : problems()) {
    problem.ridge = 0;
    problem.x.col(0) = on_grid(problem.x.col(0), 22);  // So that the scale and the shift round nothing.
    Model wanted = solve(problem);
    const double shift = problem.intercept ? 1e9 : 0;
    problem.x.col(0) = problem.x.col(0).array() * -3000 + shift;
    for (Index t = 0; t < problem.y.cols(); ++t) {
      double& w = wanted.coefficients[t * problem.x.cols()];
      w /= -3000;
      wanted.intercepts[t] -= w * shift;
    }
    EXPECT_LT(contract_error(problem, solve(problem), wanted), 1e-11);
  }
}

TEST_P(Property, AnIntegerWeightEqualsRepeatingTheRow) {
  for (Problem problem : problems()) {
    problem.weights = {};
    std::vector<Index> rows;
    for (Index i = 0; i < problem.x.rows(); ++i) rows.insert(rows.end(), i * 7 % 4, i);
    const Result repeated = solve(problem.rows(rows));
    problem.weights = Vector::NullaryExpr(problem.x.rows(), [](Index i) { return static_cast<double>(i * 7 % 4); });
    EXPECT_LT(contract_error(problem, solve(problem), repeated), 1e-12);
  }
}

TEST_P(Property, TheGradientVanishesAtTheSolution) {
  for (const Problem& problem : problems()) {
    const Gradient at = slope(problem, solve(problem));
    for (const double value : at.coefficients) EXPECT_LT(std::abs(value), 1e-11);
    for (const double value : at.intercepts) EXPECT_LT(std::abs(value), 1e-12);
  }
}

// The loss is quadratic, so central differences are exact for any step.
TEST_P(Property, TheGradientMatchesFiniteDifferences) {
  for (const Problem& problem : problems()) {
    Model model = random_model(problem.x.cols(), problem.y.cols());
    const Gradient at = slope(problem, model);
    const auto difference = [&](double& value) {
      value += 0.5;
      const double above = slope(problem, model).loss;
      value -= 1;
      const double below = slope(problem, model).loss;
      value += 0.5;
      return above - below;
    };
    EXPECT_NEAR(difference(model.coefficients.back()), at.coefficients.back(), 1e-12 * at.loss);
    if (!problem.intercept) continue;
    EXPECT_NEAR(difference(model.intercepts[0]), at.intercepts[0], 1e-12 * at.loss);
  }
}

TEST_P(Property, InputIsUnchangedAndARepeatedCallGivesTheSameBits) {
  for (Problem problem : problems()) {
    if (problem.x.cols() > 10) problem.x.col(1) = problem.x.col(0) + 1e-9 * problem.x.col(1);
    const Call call = prepare(problem, {.layout = Layout::padded_rows});
    const auto bytes = [&] {
      return std::tuple(call.x.bytes(), call.y.bytes(), call.weights.value_or(call.y).bytes());
    };
    const auto run = [&] {
      const Result result = fit(call.x.view(), call.y.view(), call.options);
      return std::tuple(result.coefficients, result.intercepts, result.condition,
                        gradient(call.x.view(), call.y.view(), result, call.options).coefficients,
                        descend(call.x.view(), call.y.view(), call.options, {.epochs = 3}).losses);
    };
    const auto before = bytes();
    EXPECT_EQ(run(), run());
    EXPECT_EQ(bytes(), before);
  }
}

TEST_P(Property, CallsFromSeveralThreadsAgree) {
  const Call call = prepare(random_problem(9001, 9, 2, true));
  const auto run = [&] { return fit(call.x.view(), call.y.view(), call.options).coefficients; };
  std::vector<std::future<std::vector<double>>> others(4);
  for (auto& other : others) other = std::async(std::launch::async, run);
  const std::vector<double> wanted = run();
  for (auto& other : others) EXPECT_EQ(other.get(), wanted);
}

TEST_P(Property, MoreThanTwoToThe31ElementsAreAllRead) {
  if (std::getenv("LINREG_TEST_HUGE") == nullptr || kEmulated) GTEST_SKIP() << "set LINREG_TEST_HUGE=1; it takes 9 GB";
  // Only the last rows, past 2^31 elements, tell the last coefficient.
  constexpr Index kWidth = 9;
  const Index n = (Index{1} << 31) / kWidth + 1000;
  std::vector<float> table(n * kWidth);
  std::minstd_rand random(1);
  for (Index i = 0; i < n; ++i) {
    float* const row = &table[i * kWidth];
    row[8] = 5;
    for (int j = 0; j < (i < n - 500 ? 7 : 8); ++j)
      row[8] += static_cast<float>(j + 1) * (row[j] = static_cast<float>(random() % 64));
  }
  const Memory memory = GetParam().memory;
  const auto on_device =
      memory == Memory::device ? copy_to_device(table.data(), table.size() * sizeof(float)) : nullptr;
  const MatrixView all = row_major(on_device ? static_cast<float*>(on_device.get()) : table.data(), n, kWidth, memory);
  const Result got = fit(all.slice_cols(0, 8), all.slice_cols(8, 1), {.device = device_});
  EXPECT_LT(relative_error(got.coefficients, {1, 2, 3, 4, 5, 6, 7, 8}), 1e-11);
  const Model blind{{1, 2, 3, 4, 5, 6, 7, 0}, {5}};
  EXPECT_LT(gradient(all.slice_cols(0, 8), all.slice_cols(8, 1), blind, {.device = device_}).coefficients[7], 0);
}

}  // namespace
}  // namespace linreg::test::property_suite
