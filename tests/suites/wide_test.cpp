// More columns than rows, at sizes that take the fast way through the rows, and data that must leave it.
#include <Eigen/Cholesky>
#include <numeric>

#include "support/place.hpp"
#include "support/precise.hpp"

namespace linreg::test::wide_suite {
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

/// The columns' spreads fall as their number to this power, about large means, and each row mixes them. The first
/// targets are unlike the rest: a column, one row, a step, a huge one and a constant.
Problem embeddings(Index n, Index d, Index k, double power) {
  std::mt19937_64 random(n);
  const Index rank = std::min(n, d);
  const Vector spreads = Eigen::ArrayXd::LinSpaced(rank, 1, static_cast<double>(rank)).pow(-power);
  const Matrix scores = random_matrix(n, rank, random) * spreads.asDiagonal();
  Problem problem{scores * random_matrix(rank, d, random), random_matrix(n, k, random)};
  problem.x.rowwise() += random_matrix(1, d, random).row(0);
  problem.y += problem.x.leftCols(rank) * random_matrix(rank, k, random) / std::sqrt(rank);
  problem.y.col(0) = problem.x.col(1);
  problem.y.col(1) = Vector::Unit(n, 0);
  problem.y.col(2) = Vector::NullaryExpr(n, [&](Index i) { return 2 * i < n ? 0.1 : 0; });
  problem.y.col(3) *= 1e12;
  problem.y.col(4).setConstant(3);
  return problem;
}

// The powers go from fits that need no step, through some that do, to all.
TEST_P(Wide, ManyTargetsAreRefinedOnlyAsFarAsEachNeeds) {
  for (const double power : {0.5, 1.0, 1.3}) {
    Problem problem = embeddings(60, 200, 40, power);
    if (power == 1) problem = weighted(problem);
    problem.ridge = 1e-3;
    const Result got = solve(problem);
    EXPECT_LT(contract_error(problem, got, dual_fit(problem)), std::max(got.estimated_error, 1e-13)) << power;
    EXPECT_LE(got.estimated_error, kContract);
    EXPECT_EQ(got.rank, 59);
    EXPECT_EQ(got.passes, 1);
  }
}

/// Noise on rows that are nearly repeated makes the dual solution far longer than the fit.
Problem with_a_long_dual_solution(Index n, Index d, Index k) {
  Problem problem = weighted(embeddings(n, d, k, 0.5));
  problem.x.row(7) = problem.x.row(2) + 1e-5 * problem.x.row(7).reverse();
  problem.x.array() += 30;
  problem.ridge = 1e-4 * static_cast<double>(d) / 700;
  return problem;
}

// The widest rows are sliced in two blocks.
TEST_P(Wide, ALongDualSolutionIsCombinedInSlicesInOnePass) {
  for (const auto& [d, k] : {std::pair{700, 5}, {700, 20}, {70'000, 5}}) {
    if (d > 700 && GetParam().kind != DeviceKind::cpu) continue;
    const Problem problem = with_a_long_dual_solution(16, d, k);
    const Result got = solve(problem);
    EXPECT_LT(contract_error(problem, got, dual_fit(problem)), kContract) << d << ", " << k;
    EXPECT_EQ(got.passes, 2) << d << ", " << k;
  }
}

TEST_P(Wide, ASearchCombinesALongDualSolutionInSlicesToo) {
  Problem problem = with_a_long_dual_solution(40, 1200, 20);
  problem.x.row(7) = problem.x.row(2);
  problem.ridge = 0.1;
  Call call = prepare(problem);
  call.options.ridge = 0;
  const RidgeResult got = fit_ridge(call.x.view(), call.y.view(), call.options, {{problem.ridge}});
  EXPECT_LT(contract_error(problem, got, dual_fit(problem)), kContract);
  EXPECT_EQ(got.passes, 2);
}

// Centring leaves one relation, in which every column has a part, and some of those parts are small.
TEST_P(Wide, SquareRowsMakeOneDependencyUnlessTheyFallIntoBlocks) {
  Problem problem = random_problem(300, 300);
  problem.ridge = 1;
  Result got = solve(problem);
  EXPECT_LT(contract_error(problem, got, dual_fit(problem)), kContract);
  EXPECT_EQ(got.passes, 1);
  ASSERT_EQ(got.dependencies.size(), 1);
  EXPECT_EQ(got.dependencies[0].columns.size(), 300);

  problem = random_problem(298, 300);
  problem.ridge = 1;
  problem.intercept = false;
  problem.x.topRightCorner(99, 200).setZero();
  problem.x.bottomLeftCorner(199, 100).setZero();
  got = solve(problem);
  ASSERT_GE(got.dependencies.size(), 2);
  EXPECT_EQ(got.dependencies[0].columns.size(), 100);
  EXPECT_EQ(got.dependencies[1].columns.size(), 200);
}

TEST_P(Wide, ANearDependencyAmongTheLastColumnsNamesOnlyItsOwn) {
  std::mt19937_64 random(1);
  Problem problem{random_matrix(400, 200, random), random_matrix(400, 1, random)};
  problem.x.col(190) = problem.x.middleCols(10, 150).rowwise().sum() + 1e-6 * problem.x.col(190);
  const Result got = solve(problem);
  EXPECT_EQ(got.rank, 200);
  std::vector<Index> wanted(151, 190);
  std::iota(wanted.begin(), wanted.end() - 1, 10);
  ASSERT_EQ(got.dependencies.size(), 1);
  EXPECT_FALSE(got.dependencies[0].exact);
  EXPECT_EQ(got.dependencies[0].columns, wanted);
}

TEST_P(Wide, TinyColumnsAmongCorrelatedOnesNeedNoPassToJoinTheDependency) {
  Problem problem = embeddings(80, 420, 5, 1.5);
  problem.x.middleCols(2, 20) *= 1e-20;
  problem.x.row(7) = problem.x.row(2) + 1e-3 * problem.x.row(7);
  problem.ridge = 1;
  const Result got = solve(problem);
  EXPECT_EQ(got.rank, 79);
  EXPECT_EQ(got.passes, 1);
  EXPECT_EQ(got.dependencies.at(0).columns.size(), 420);
}

TEST_P(Wide, ManyTargetsOfTallDataHaveTheirErrorsMeasuredAndNeedNoStep) {
  Problem problem = weighted(embeddings(300, 160, 320, 0.5));
  problem.ridge = 0.3;
  const Result got = solve(problem);
  EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), got.estimated_error);
  EXPECT_LE(got.estimated_error, kContract);
  EXPECT_EQ(got.passes, 3);
}

TEST_P(Wide, AToleranceIsMetWhetherOrNotLowPrecisionServes) {
  for (const int turn : {0, 1, 2}) {
    Problem problem = weighted(random_problem(260, 300, turn == 0 ? 12 : 1));
    problem.x *= 1e20;
    problem.x.row(9) = problem.x.row(3);
    problem.x.col(5).setConstant(2);
    problem.ridge = turn == 2 ? 1e38 : 1e44;
    Call call = prepare(problem);
    call.options.tolerance = 1e-3;
    const Result got = fit(call.x.view(), call.y.view(), call.options);
    EXPECT_LE(contract_error(problem, got, dual_fit(problem)), std::max(got.estimated_error, 1e-9)) << turn;
    EXPECT_LE(got.estimated_error, 1e-3);
    EXPECT_EQ(got.dependencies.at(0).columns, std::vector<Index>{5});
  }
}

TEST_P(Wide, DescentWithARidgeEndsAtTheFitAndKnowsTheRank) {
  Problem problem = weighted(random_problem(30, 1200));
  problem.x.row(9) = problem.x.row(3);
  problem.ridge = 1e4;
  const Call call = prepare(problem);
  const DescentResult got = descend(call.x.view(), call.y.view(), call.options);
  EXPECT_LT(contract_error(problem, got, dual_fit(problem)), kContract);
  EXPECT_EQ(got.rank, 28);
}

TEST_P(Wide, AKeptFactorGivesTheSameFits) {
  for (const int turn : {0, 1, 2, 3}) {
    Problem problem = weighted(random_problem(37, 1003, 1 + turn));
    problem.ridge = turn % 2 * 0.3;
    problem.intercept = turn != 2;
    if (turn == 3) problem.y *= 1e-200;
    const Call call = prepare(problem, kStorages[turn % 2]);
    const Result got = Factorization(call.x.view(), call.options).solve(call.y.view());
    EXPECT_LT(contract_error(problem, got, dual_fit(problem)), 1e-12) << turn;
    EXPECT_EQ(got.rank, problem.intercept ? 36 : 37);
    EXPECT_EQ(got.passes, 1);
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
    EXPECT_EQ(got.passes, 1);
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

/// Each target must have the penalty with the least of these scores, and the fit for that penalty.
void expect_best_fits(const Problem& problem, const RidgeResult& got, const std::vector<double>& scores) {
  const Index d = problem.x.cols();
  const Index k = problem.y.cols();
  for (Index t = 0; t < k; ++t) {
    Index best = 0;
    Matrix::Map(scores.data(), k, std::ssize(got.penalties)).row(t).minCoeff(&best);
    EXPECT_EQ(got.chosen[t], got.penalties[best]);
    const Problem one{problem.x, problem.y.col(t), problem.weights, got.penalties[best], problem.intercept};
    const auto w = got.coefficients.begin() + t * d;
    EXPECT_LT(contract_error(one, {{w, w + d}, {got.intercepts[t]}}, dual_fit(one)), 1e-12);
  }
}

// The search rotates the columns into the space of the rows, unless `keep_path` makes it take them as they are.
TEST_P(Wide, RotatingTheColumnsChangesNoScore) {
  const std::vector<double> penalties{1e-4, 300, 1e5, 1e7};
  std::vector<Index> each_row(21);
  std::iota(each_row.begin(), each_row.end(), 0);
  const std::vector<Index> four_folds{0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3};
  for (const bool intercept : {true, false}) {
    Problem problem = weighted(random_problem(21, 800, 2));
    problem.intercept = intercept;
    const Call call = prepare(problem);
    for (const Validation kind : {Validation::generalized, Validation::k_fold, Validation::leave_one_out}) {
      const PreciseValidation wanted =
          precise_validation(problem, kind == Validation::k_fold ? four_folds : each_row, penalties);
      const std::vector<double>& scores = kind == Validation::generalized ? wanted.generalized : wanted.scores;
      for (const bool keep_path : {false, true}) {
        SCOPED_TRACE(testing::Message() << "validation " << static_cast<int>(kind) << ", intercept " << intercept
                                        << ", path " << keep_path);
        const RidgeResult got =
            fit_ridge(call.x.view(), call.y.view(), call.options, {penalties, kind, 4, {}, true, false, keep_path});
        EXPECT_LT(relative_error(got.scores, scores), kContract);
        if (kind == Validation::k_fold) {
          EXPECT_LT(relative_error(got.fold_scores, wanted.fold_scores), kContract);
        }
        expect_best_fits(problem, got, scores);
        EXPECT_TRUE(keep_path || got.passes == 1);
      }
    }
  }
}

}  // namespace
}  // namespace linreg::test::wide_suite
