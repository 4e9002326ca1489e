// The rung in low precision, and `tolerance`. Only the CPU is sure to take that rung, so only its passes are counted.
// emulated_rough_gram_test.cpp has the cards that take it.
#include "support/place.hpp"

namespace linreg::test::rough_gram_suite {
namespace {

/// The emulator would take minutes over these widths in f64.
std::vector<Place> without_emulated_kernels(std::vector<Place> places) {
  std::erase_if(places, [](const Place& place) { return kEmulated && place.kind == DeviceKind::cuda; });
  if (places.empty()) places.push_back({"cpu", DeviceKind::cpu, Memory::host});
  return places;
}

LINREG_SUITE(RoughGram, without_emulated_kernels(main_places()));
LINREG_SUITE(RoughKernels, without_emulated_kernels(all_places()));
LINREG_SUITE(Tolerance, main_places());

/// Rows that are wide enough to take the rung by default, and enough of them for a trial.
constexpr Index kWidth = 397;
constexpr Index kHalfHeight = 8 * kWidth + 5;

/// Correlated columns about a mean, with so few bits that their products with small integers are exact.
Matrix embeddings(Index n, Index d) {
  std::mt19937_64 random(n);
  Matrix x = random_matrix(n, d, random);
  x.colwise() += 0.7 * random_matrix(n, 1, random).col(0);
  return on_grid(x.array() + 2, 30);
}

void expect_within(double allowed, const Problem& problem, const Result& got, const Model& wanted) {
  EXPECT_LE(contract_error(problem, got, wanted), got.estimated_error + 1e-15);
  EXPECT_LE(got.estimated_error, allowed);
}

TEST_P(RoughGram, MeetsTheContractInExtremeUnitsAndFindsAConstant) {
  Matrix x = embeddings(kHalfHeight, kWidth);
  x.col(5).setConstant(3);
  auto [problem, wanted] = problem_with_known_solution(x);
  wanted.intercepts[0] += 3 * std::exchange(wanted.coefficients[5], 0);
  for (const auto& [j, power] : {std::pair(1, -110), std::pair(2, 100)}) {
    problem.x.col(j) *= std::ldexp(1.0, power);
    wanted.coefficients[j] *= std::ldexp(1.0, -power);
  }
  for (const Layout layout : {Layout::row_major, Layout::col_major}) {
    const Result got = solve(problem, {ElementType::f64, layout});
    expect_within(kContract, problem, got, wanted);
    EXPECT_EQ(got.rank, kWidth - 1);
    EXPECT_EQ(got.dependencies.at(0).columns, std::vector<Index>{5});
    EXPECT_TRUE(got.device != DeviceKind::cpu || got.passes == 2 || got.passes == 3) << got.passes;
  }
}

TEST_P(RoughGram, HardDataClimbsWithNoPassWasted) {
  for (const int bits : {10, 40}) {
    Matrix x = embeddings(kHalfHeight, kWidth);
    x.col(0) = on_grid(x.col(1) - x.col(2) + std::ldexp(0.1, -bits) * x.col(0), 30);
    const Call call = prepare(problem_with_known_solution(x).first);
    const Result got = fit(call.x.view(), call.y.view(), call.options);
    const Result wanted = summarize(call.x.view(), call.y.view(), call.options);  // Statistics start in f64.
    EXPECT_EQ(got.rank, bits == 10 ? kWidth : kWidth - 1);
    EXPECT_EQ(got.coefficients, wanted.coefficients);
    // With half the rows, there are too few for the rung to be tried.
    EXPECT_EQ(got.passes, solve(problem_with_known_solution(x.topRows(kHalfHeight / 2)).first).passes);
  }
}

TEST_P(RoughGram, AValueThatTheSampleMissesIsNotLost) {
  Matrix x = embeddings(kHalfHeight, kWidth);
  x.col(3) = Vector::Unit(kHalfHeight, 1);
  auto [problem, wanted] = problem_with_known_solution(x);
  problem.x.col(3) *= 0x1p-100;  // Its squares underflow in f32.
  wanted.coefficients[3] *= 0x1p100;
  const Result got = solve(problem);
  EXPECT_EQ(got.rank, kWidth);
  EXPECT_LT(contract_error(problem, got, wanted), kContract);
  problem.x(1, 7) = NAN;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "NaN at row 1, column 7", [&] { (void)solve(problem); }));
}

TEST_P(RoughKernels, ATolerantRidgeTakesWeightsAMaskAndManyTargets) {
  constexpr Index kRows = 1101;
  constexpr Index kColumns = 261;
  Problem problem = random_problem(kRows, kColumns, 17, true).stored_as(ElementType::f32);
  problem.ridge = 1;
  std::vector<std::uint8_t> keep(kRows, 1);
  keep[4] = 0;
  problem.weights[4] = 0;
  static const Model wanted = oracle_fit(problem);
  Problem spoiled = problem;
  spoiled.x.row(4).setConstant(NAN);
  spoiled.weights[4] = NAN;
  for (const Storage storage : {kStorages[1], kStorages[2]}) {
    Call call = prepare(spoiled, storage);
    call.options.mask = mask(keep);
    call.options.tolerance = 1e-3;
    const Result got = fit(call.x.view(), call.y.view(), call.options);
    expect_within(1e-3, problem, got, wanted);
    EXPECT_EQ(got.rank, kColumns);
    EXPECT_TRUE(got.device != DeviceKind::cpu || (got.passes == 2 && got.estimated_error > kContract));
  }
}

/// Rows that sum to zero but for their rounding to f32, as layer normalisation leaves them.
Problem normalised_problem(Index n, Index d) {
  Problem problem = random_problem(n, d, 3);
  problem.x = embeddings(n, d);
  problem.x.colwise() -= Vector(problem.x.rowwise().mean());
  problem.ridge = 1;
  return problem.stored_as(ElementType::f32);
}

TEST_P(RoughGram, OnlyAToleranceLetsARidgeLeaveTheRankUndecided) {
  const Problem problem = normalised_problem(1050, 256);
  const Model wanted = oracle_fit(problem);
  Call call = prepare(problem, kStorages[2]);
  const Summary summary = summarize(call.x.view(), call.y.view(), call.options);
  expect_within(kContract, problem, summary, wanted);
  EXPECT_EQ(summary.rank, 255);
  EXPECT_NEAR(summary.residual_squares[0] / (oracle_predict(problem.x, wanted) - problem.y).col(0).squaredNorm(), 1,
              1e-7);

  call.options.tolerance = 1e-3;
  const Result got = fit(call.x.view(), call.y.view(), call.options);
  expect_within(1e-3, problem, got, wanted);
  EXPECT_TRUE(got.rank == -1 || (got.rank == 255 && got.device != DeviceKind::cpu));
  EXPECT_EQ(std::isnan(got.condition), got.rank == -1);
}

TEST_P(RoughGram, ARidgeThatOutweighsARelationTakesOnePassForTheRank) {
  Problem problem = normalised_problem(1500, 70);
  std::mt19937_64 random(2);
  Vector gains = random_matrix(70, 1, random).array().abs() + 0.1;
  gains.head(3) << 1e-9, 1e-20, 1e-30;
  problem.x = problem.x * gains.asDiagonal();
  problem.ridge = 30;
  problem = problem.stored_as(ElementType::f32);
  const Result got = solve(problem, kStorages[2]);
  expect_within(kContract, problem, got, oracle_fit(problem));
  EXPECT_EQ(got.rank, 69);
  EXPECT_EQ(got.passes, 2);
}

TEST_P(RoughGram, ATolerantRidgeOnFewRowsWastesNoPass) {
  Problem problem = random_problem(1100, 260);
  problem.x.rightCols(160) = problem.x.leftCols(100) * problem.x.block(0, 0, 100, 160);
  problem.x.col(1) = problem.x.col(0) + 1e-4 * problem.x.col(259).reverse();
  problem.ridge = 1e-7;
  Call call = prepare(problem);
  call.options.tolerance = 1e-3;
  const Result got = fit(call.x.view(), call.y.view(), call.options);
  call.options.tolerance = 1e-11;  // So many digits make the rung too dear to be tried.
  EXPECT_LE(got.passes, fit(call.x.view(), call.y.view(), call.options).passes);
  EXPECT_GT(got.rank, 0);
}

TEST_P(RoughGram, ManyTargetsAreRefinedInPlainArithmetic) {
  constexpr Index kTargets = 6;
  std::mt19937_64 random(3);
  Problem problem = random_problem(900, 65, kTargets);
  problem.x = random_matrix(900, 65, random);
  problem.x.col(1) = problem.x.col(0) + 0.025 * problem.x.col(1);
  problem.y = problem.x * random_matrix(65, kTargets, random) + 1e-5 * random_matrix(900, kTargets, random);
  const Model wanted = oracle_fit(problem);
  const Call call = prepare(problem);
  const Result got = solve(problem);
  expect_within(kContract, problem, got, wanted);
  EXPECT_EQ(got.passes, 2);
  EXPECT_GT(got.estimated_error, 1e-14);  // A compensated pass would leave less.
  expect_within(kContract, problem, Factorization(call.x.view(), call.options).solve(call.y.view()), wanted);
}

TEST_P(Tolerance, SparesRefinement) {
  std::mt19937_64 random(1);
  Matrix x = random_matrix(4000, 5, random);
  x.col(1) = x.col(0) + 1e-3 * x.col(1);
  const auto [problem, wanted] = problem_with_known_solution(on_grid(x, 36));
  Call call = prepare(problem);
  for (const double tolerance : {0.0, 1e-4}) {
    call.options.tolerance = tolerance;
    const Factorization factor(call.x.view(), call.options);
    for (const Result& got : {fit(call.x.view(), call.y.view(), call.options), factor.solve(call.y.view())}) {
      expect_within(std::max(tolerance, kContract), problem, got, wanted);
      EXPECT_EQ(got.passes == 1, tolerance > 0);
    }
  }
}

TEST_P(Tolerance, MustBeWithinItsRange) {
  Call call = prepare(random_problem(20, 2));
  for (const double bad : {-1e-3, 1e-12, 1.0, static_cast<double>(NAN)}) {
    call.options.tolerance = bad;
    EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "tolerance must be 0, or at least 1e-11",
                        [&] { (void)fit(call.x.view(), call.y.view(), call.options); }));
  }
}

// With large residuals and small coefficients, the compensated gradient's own rounding is what limits refinement.
TEST_P(Tolerance, RefinementMeetsTheContractOrRefuses) {
  int answered = 0;
  for (int bits = 28; bits < 40; ++bits) {
    std::mt19937_64 random(bits);
    Matrix x = on_grid(random_matrix(40, 3, random), 8);
    x.col(1) = x.col(0) + std::ldexp(1.0, -bits) * x.col(1);
    const auto [problem, wanted] = problem_with_known_solution(x);
    try {
      const Result got = solve(problem);
      EXPECT_LE(contract_error(problem, got, wanted), kContract) << bits;
      ++answered;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::invalid_data);
    }
  }
  EXPECT_GE(answered, 5);
}

// The bound on that rounding is far too high here, since these sums have none.
TEST_P(Tolerance, RefinementThatSettlesIsNotRefused) {
  std::mt19937_64 random(1);
  Matrix x = on_grid(random_matrix(40, 3, random), 8);
  x.col(1) = x.col(0) + 0x1p-38 * x.col(1);
  const Vector fitted = x * Eigen::Vector3d(1, 2, 3);
  const Vector noise = on_grid(random_matrix(40, 1, random), 0);
  Problem problem = random_problem(80, 3);
  problem.x << x, x;
  problem.y << fitted + noise, fitted - noise;
  EXPECT_LE(contract_error(problem, solve(problem), Model{{1, 2, 3}, {0}}), kContract);
}

}  // namespace
}  // namespace linreg::test::rough_gram_suite
