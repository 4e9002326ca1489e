// More columns than rows, at sizes that take the fast way through the rows, and data that must leave it.
#include <Eigen/Cholesky>
#include <numeric>

#include "support/place.hpp"

namespace linreg::test {
namespace {

LINREG_SUITE(Wide, main_places());

using Exact = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;

/// By the dual equations in extended precision. The rows must be independent, and their weights positive.
Model dual_fit(const Problem& problem) {
  const Index n = problem.x.rows();
  const Exact s = (problem.weights.size() > 0 ? problem.weights : Vector::Ones(n)).cast<long double>();
  const Exact shares = s.transpose() * (problem.intercept ? 1 / s.sum() : 0);
  const Exact x_mean = shares * problem.x.cast<long double>();
  const Exact y_mean = shares * problem.y.cast<long double>();
  const Exact x = problem.x.cast<long double>().rowwise() - x_mean.row(0);
  Exact gram = x * x.transpose();
  if (problem.intercept) gram.array() += gram.trace() / n / n;  // Centring has made it singular, along the weights.
  gram.diagonal() += problem.ridge * s.cwiseInverse();
  const Exact w = x.transpose() * gram.llt().solve(problem.y.cast<long double>().rowwise() - y_mean.row(0));
  const Matrix slopes = w.cast<double>();
  const Matrix intercepts = (y_mean - x_mean * w).cast<double>();
  return {{slopes.data(), slopes.data() + slopes.size()}, {intercepts.data(), intercepts.data() + intercepts.size()}};
}

Problem weighted(Problem problem) {
  std::mt19937_64 random(problem.x.size());
  problem.weights = random_matrix(problem.x.rows(), 1, random).array() + 1.25;
  return problem;
}

TEST_P(Wide, TheFitIsTheShortestOrTheRidgeFit) {
  int turn = 0;
  for (const auto& [n, d] : {std::pair{3, 12001}, {37, 1003}, {150, 260}, {190, 190}}) {
    for (const double ridge : {0.0, 0.3, 1e6}) {
      Problem problem = random_problem(n, d, 1 + turn % 5);
      if (turn % 2 == 1) problem = weighted(problem);
      problem.ridge = ridge;
      problem.intercept = turn % 5 != 3;
      if (n == d) problem.x.diagonal().array() += 256;  // Or else the oracle would lack the digits.
      SCOPED_TRACE(testing::Message() << n << " x " << d << ", ridge " << ridge);
      const Result got = solve(problem, kStorages[turn++ % 2]);
      EXPECT_LT(contract_error(problem, got, dual_fit(problem)), 1e-12);
      EXPECT_EQ(got.rank, n - (problem.intercept ? 1 : 0));
      EXPECT_EQ(got.dependencies.size(), got.rank < d ? 1 : 0);
      if (2 * n < d) {
        EXPECT_EQ(got.passes, 1);
      }
    }
  }
}

TEST_P(Wide, TheConditionIgnoresUnitsAndTargetsCostOnlyTheirOwnRoom) {
  Problem problem = random_problem(10, 20, 70'000);
  const double condition = solve(problem).condition;
  problem.x.col(3) *= 1024;
  EXPECT_NEAR(solve(problem).condition, condition, 1e-9);
}

TEST_P(Wide, ConstantColumnsAndSeparateBlocksAreNamed) {
  Problem problem = random_problem(40, 1000);
  problem.x.col(7).setConstant(1e9);
  Result got = solve(problem, kStorages[2]);
  EXPECT_EQ(got.coefficients[7], 0);
  ASSERT_EQ(got.dependencies.size(), 2);
  EXPECT_EQ(got.dependencies[0].columns, std::vector<Index>{7});
  EXPECT_EQ(got.dependencies[1].columns.size(), 999);

  problem = random_problem(40, 1000);
  problem.intercept = false;
  problem.x.topRightCorner(20, 700).setZero();
  problem.x.bottomLeftCorner(20, 300).setZero();
  got = solve(problem);
  EXPECT_LT(contract_error(problem, got, dual_fit(problem)), 1e-12);
  ASSERT_EQ(got.dependencies.size(), 2);
  EXPECT_EQ(got.dependencies[0].columns.size(), 300);
}

TEST_P(Wide, ARepeatedRowOrOneOfNoWeightLowersTheRank) {
  const Problem clean = random_problem(30, 1200);
  const Model wanted = dual_fit(clean);
  std::vector<Index> rows(31, 4);
  std::iota(rows.begin(), rows.end() - 1, 0);
  Problem problem = clean.rows(rows);
  for (const bool weightless : {false, true}) {
    if (weightless) {
      problem.x.row(30).reverseInPlace();
      problem.weights = Vector::Ones(31) - Vector::Unit(31, 30);
    }
    const Result got = solve(problem);
    EXPECT_EQ(got.rank, 29);
    EXPECT_LT(contract_error(problem, got, wanted), 1e-12);
    EXPECT_EQ(got.passes == 1, weightless);
  }
  problem.x(30, 5) = NAN;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 30, column 5", [&] { (void)solve(problem); }));
}

TEST_P(Wide, ExtremeUnitsAndBadValuesAreTakenAsElsewhere) {
  Problem problem = random_problem(30, 1200);
  Model wanted = dual_fit(problem);
  problem.x *= 0x1p-600;
  for (double& w : wanted.coefficients) w *= 0x1p600;
  EXPECT_LT(contract_error(problem, solve(problem), wanted), 1e-12);
  problem = weighted(random_problem(30, 1200));
  problem.y(3, 0) = INFINITY;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "y is infinite at row 3", [&] { (void)solve(problem); }));
  problem.x(2, 1100) = NAN;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 2, column 1100", [&] { (void)solve(problem); }));
  problem = weighted(random_problem(30, 1200));
  problem.weights[1] = -1;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 1 is negative", [&] { (void)solve(problem); }));
}

// With `keep_path` the search works on the columns as they are, and test Ridge holds that way to refitting.
TEST_P(Wide, RotatingTheColumnsChangesNoScore) {
  for (const Validation kind : {Validation::generalized, Validation::k_fold, Validation::leave_one_out}) {
    for (const bool intercept : {true, false}) {
      Problem problem = weighted(random_problem(21, 800, 2));
      problem.intercept = intercept;
      const Call call = prepare(problem);
      RidgeOptions ridge{{1e-4, 300, 1e5, 1e7}, kind, 4, {}, true};
      const RidgeResult got = fit_ridge(call.x.view(), call.y.view(), call.options, ridge);
      ridge.keep_path = true;
      const RidgeResult wanted = fit_ridge(call.x.view(), call.y.view(), call.options, ridge);
      EXPECT_LT(relative_error(got.scores, wanted.scores), 1e-9);
      EXPECT_LT(relative_error(got.fold_scores, wanted.fold_scores), 1e-9);
      EXPECT_EQ(got.chosen, wanted.chosen);
      EXPECT_LT(contract_error(problem, got, wanted), 1e-12);
      EXPECT_EQ(got.passes, 1);
    }
  }
}

}  // namespace
}  // namespace linreg::test
