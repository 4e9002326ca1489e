// Data with many dependent rows or columns, which is taken as whole matrices: wide fits, their summaries, streams and
// groups, and tall fits with many relations.
#include <numeric>

#include "support/place.hpp"
#include "support/precise.hpp"

namespace linreg::test::cliffs_suite {
namespace {

LINREG_SUITE(Cliffs, main_places());

/// With so many targets, these shapes do not count as small inputs, which take a path of their own.
constexpr Index kRows = 20;
constexpr Index kColumns = 48;
constexpr Index kTargets = 35;

/// In 50 digits, a ridge this faint leaves the fit of least norm.
Model precise_or_shortest(Problem problem) {
  problem.ridge = std::max(problem.ridge, 1e-28);
  return precise_fit(problem);
}

/// Exactly of this rank, with or without centring.
Matrix low_rank(Index n, Index d, Index rank) {
  std::mt19937_64 random(rank);
  const Matrix left = on_grid(random_matrix(n, rank, random), 10);
  return left.lazyProduct(on_grid(random_matrix(rank, d, random), 10));
}

/// Of this rank but for rounding, with columns of unlike sizes.
Matrix rounded_low_rank(Index n, Index d, Index rank) {
  std::mt19937_64 random(rank);
  const Matrix left = random_matrix(n, rank, random);
  const Vector scales = (2 * random_matrix(d, 1, random)).array().exp();
  return left.lazyProduct(random_matrix(rank, d, random)) * scales.asDiagonal();
}

Matrix bumps(Index n, Index d, double width) {
  const Vector centres = Vector::LinSpaced(n, 0, 1);
  const Vector places = Vector::LinSpaced(d, 0, 1);
  return Matrix::NullaryExpr(
      n, d, [&](Index i, Index j) { return std::exp(-std::pow((centres[i] - places[j]) / width, 2)); });
}

Problem with_x(const Matrix& x, Index k, int turn = 0) {
  Problem problem = random_problem(x.rows(), 1, k);
  problem.x = x;
  if (turn % 2 == 1) problem.weights = Vector::LinSpaced(x.rows(), 0.5, 3);
  problem.intercept = turn % 3 != 2;
  return problem;
}

TEST_P(Cliffs, DependentRowsGiveTheShortestOrTheRidgeFit) {
  Matrix repeated = random_problem(kRows, kColumns).x;
  repeated.row(7) = repeated.row(0);
  repeated.row(3) = repeated.row(11);
  int turn = 0;
  for (const auto& [x, rank] :
       {std::pair{repeated, kRows - 2}, {low_rank(kRows, kColumns, 1), 1}, {low_rank(kRows, kColumns, 7), 7}}) {
    for (const double ridge : {0.0, 1e-7}) {
      Problem problem = with_x(x, kTargets, turn++);
      problem.ridge = ridge;
      const Result got = solve(problem);
      EXPECT_LT(contract_error(problem, got, precise_or_shortest(problem)), kContract) << turn;
      EXPECT_EQ(got.rank, rank - (rank > 7 && problem.intercept ? 1 : 0)) << turn;
      EXPECT_EQ(got.passes, 1) << turn;
      ASSERT_EQ(got.dependencies.size(), 1);
    }
  }
}

TEST_P(Cliffs, NearlyDependentRowsAreRefinedFromTheGivenOnes) {
  int turn = 0;
  for (const double gap : {1e-5, 1e-7, 3e-8}) {
    Problem problem = with_x(random_problem(kRows, kColumns).x, kTargets, turn++);
    problem.x.row(5) = problem.x.row(6) + gap * problem.x.row(5).reverse().eval();
    if (turn == 2) problem.x.row(1) = problem.x.row(2);
    const Result got = solve(problem);
    EXPECT_LT(contract_error(problem, got, precise_or_shortest(problem)), kContract) << gap;
    EXPECT_EQ(got.rank, kRows - turn % 3) << gap;
  }
}

TEST_P(Cliffs, RidgeOnSmoothOrRoundedRowsIsThatOfTheGivenValues) {
  int turn = 0;
  for (const Matrix& x :
       {bumps(kRows, kColumns, 0.15), bumps(kRows, kColumns, 1), rounded_low_rank(kRows, kColumns, 5)}) {
    for (const ElementType type : {ElementType::f64, ElementType::f32}) {
      Problem problem = with_x(x, kTargets, turn++).stored_as(type);
      problem.ridge = 0.01;
      const Result got = solve(problem, {type});
      EXPECT_LT(contract_error(problem, got, precise_fit(problem)), kContract) << turn;
      EXPECT_TRUE(turn <= 4 || got.rank == 5) << turn;
    }
  }
}

TEST_P(Cliffs, DescentWithARidgeOnSmoothRowsEndsAtTheFit) {
  Problem problem = with_x(bumps(130, 260, 0.3), 1, 1).stored_as(ElementType::f32);
  problem.ridge = 0.01;
  const Result wanted = solve(problem, {ElementType::f32});
  const DescentResult got = walk(problem, {}, {ElementType::f32});
  EXPECT_LT(relative_error(got.coefficients, wanted.coefficients), 1e-9);
  EXPECT_EQ(got.rank, wanted.rank);
}

TEST_P(Cliffs, SmoothRowsHaveNoClearRankAndStillFit) {
  Problem problem = with_x(bumps(60, 700, 0.2), 1);
  problem.y = problem.x.rowwise().mean();
  const Result got = solve(problem);
  EXPECT_GT(got.rank, 15);
  EXPECT_LT(got.rank, 35);
  EXPECT_LT((oracle_predict(problem.x, got) - problem.y).cwiseAbs().maxCoeff(), 1e-12);
  // Equal coefficients fit too, so the shortest are no longer than those.
  EXPECT_LT(Vector::Map(got.coefficients.data(), 700).norm(), 1.01 / std::sqrt(700));
}

TEST_P(Cliffs, ARidgeOnManySmoothRowsFindsAboutTheRankOfLeastSquares) {
  // The first shape has its rows mixed, and the second its columns.
  for (const auto& [n, d] : {std::pair{130, 260}, {40, 900}}) {
    Problem problem = with_x(bumps(n, d, 0.3), 1, 1);
    problem.x.middleCols(7, 3) = random_problem(n, 3).x / 1000;
    problem.x.col(20).setConstant(2);
    const Index rank = solve(problem).rank;
    problem.ridge = 1;
    const Result got = solve(problem);
    EXPECT_NEAR(got.rank, rank, 2) << n;
    EXPECT_EQ(got.passes, 1);
    EXPECT_EQ(got.dependencies.at(0).columns, std::vector<Index>{20});
  }
}

TEST_P(Cliffs, ARepeatedColumnAmongTallSmoothOnesHasTheSameCoefficient) {
  Problem problem = with_x(bumps(900, 40, 0.2), 1);
  problem.x.col(39) = problem.x.col(0);
  problem.y = problem.x.rowwise().mean();
  const Result got = solve(problem);
  EXPECT_LT(got.rank, 35);
  EXPECT_NEAR(got.coefficients[39], got.coefficients[0], 1e-6);
  EXPECT_LT((oracle_predict(problem.x, got) - problem.y).cwiseAbs().maxCoeff(), 1e-12);
  EXPECT_LT(Vector::Map(got.coefficients.data(), 40).norm(), 1.01 / std::sqrt(40));
}

TEST_P(Cliffs, AnIndependentColumnIsInNoDependency) {
  for (int turn = 0; turn < 12; ++turn) {
    std::mt19937_64 random(turn);
    // Only the last column tells the last two rows apart, and two other rows are nearly the same.
    Matrix x = on_grid(random_matrix(kRows, kColumns, random), 10);
    x.row(kRows - 1) = x.row(kRows - 2);
    x(kRows - 1, kColumns - 1) += std::ldexp(1.0, -14 - 2 * turn);
    x.row(0) = x.row(1) + std::ldexp(1.0, -turn) * x.row(0);
    const Result got = solve(with_x(x, kTargets, turn));
    for (const Dependency& dependency : got.dependencies)
      EXPECT_FALSE(dependency.exact && dependency.columns.back() == kColumns - 1) << turn;
  }
}

TEST_P(Cliffs, AKeptFactorOfDependentRowsGivesTheSameFits) {
  Matrix repeated = random_problem(kRows, 1700).x;
  repeated.row(7) = repeated.row(0);
  for (int turn = 0; turn < 4; ++turn) {
    Problem problem = with_x(turn < 2 ? repeated : low_rank(kRows, 1700, 7), 2, turn);
    problem.ridge = turn % 2 * 0.3;
    const Call call = prepare(problem);
    const Result got = Factorization(call.x.view(), call.options).solve(call.y.view());
    const Result wanted = solve(problem);
    EXPECT_LT(contract_error(problem, got, wanted), kContract) << turn;
    EXPECT_EQ(got.rank, wanted.rank) << turn;
    EXPECT_EQ(got.passes, 1) << turn;
  }
}

TEST_P(Cliffs, AHugeRowOrUnlikeUnitsHideNoOtherRows) {
  Problem problem = with_x(on_grid(random_problem(kRows, kColumns).x, 8), kTargets);
  Problem graded = problem;
  problem.x.row(4) *= 0x1p46;
  problem.x.row(4).head(3).setZero();
  try {
    EXPECT_EQ(solve(problem).rank, kRows - 1);
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).starts_with("f64 cannot resolve")) << error.what();
  }
  for (Index j = 0; j < kColumns; ++j) graded.x.col(j) *= std::ldexp(1.0, -3 * static_cast<int>(j));
  EXPECT_EQ(solve(graded).rank, kRows - 1);
}

// A rank tolerance too small to matter makes the summary take the columns as they are.
TEST_P(Cliffs, AWideSummaryIsThatOfTheColumnsThemselves) {
  const Matrix some = low_rank(kRows / 2, kColumns, 6);
  Matrix centred(kRows, kColumns);
  centred << some, -some;
  int turn = 0;
  for (const Matrix& x : {centred, Matrix(centred.array() + 3), centred, random_problem(kRows, kColumns).x}) {
    Problem problem = with_x(x, kTargets, turn++);
    problem.ridge = turn == 4 ? 2 : 0;
    Call call = prepare(problem);
    const SummaryOptions wanted_kind{.covariance = turn == 1 ? Covariance::hc3 : Covariance::classical};
    const Summary got = summarize(call.x.view(), call.y.view(), call.options, wanted_kind);
    call.options.rank_tolerance = 1e-300;
    const Summary wanted = summarize(call.x.view(), call.y.view(), call.options, wanted_kind);
    SCOPED_TRACE(turn);
    EXPECT_LT(got.passes, wanted.passes);
    EXPECT_EQ(got.rank, wanted.rank);
    EXPECT_EQ(got.reasons, wanted.reasons);
    const auto expect_same = [](const Matrix& a, const Matrix& b) {
      EXPECT_TRUE(((a.array().isNaN() && b.array().isNaN()) || (a - b).array().abs() <= 1e-9 * b.array().abs()).all());
    };
    const auto values = [](const std::vector<double>& all) { return Vector::Map(all.data(), std::ssize(all)); };
    for (const auto member : {&Summary::r_squared, &Summary::f_statistic, &Summary::aic, &Summary::variance_inflation})
      expect_same(values(got.*member), values(wanted.*member));
    expect_same(values(got.std_errors.intercepts), values(wanted.std_errors.intercepts));
    EXPECT_EQ(std::isnan(got.std_errors.intercepts[0]), turn != 1);

    Matrix fresh = x;
    fresh(0, 5) += 1;  // This row breaks the relations.
    const auto per_row = [&](const Summary& summary) {
      Matrix out(kRows, 2 * kTargets + kTargets + 1);
      intervals(col_major(fresh.data(), kRows, kColumns), summary, Interval::confidence, 0.9,
                col_major(out.data(), kRows, 2 * kTargets), device_);
      diagnose(call.x.view(), call.y.view(), summary, col_major(&out(0, 2 * kTargets), kRows, kTargets + 1),
               call.options);
      return out;
    };
    expect_same(per_row(got).bottomRows(kRows - 1), per_row(wanted).bottomRows(kRows - 1));
    EXPECT_EQ(std::isfinite(per_row(got)(0, 0)), std::isfinite(per_row(wanted)(0, 0)));
  }
}

TEST_P(Cliffs, TargetsThatAreAllFittedExactlyGetTheSummariesOfTheirOwn) {
  const Problem problem = random_problem(30, 600, 3, true);
  const Call call = prepare(problem);
  const Summary got = summarize(call.x.view(), call.y.view(), call.options);
  const Summary last = summarize(call.x.view(), call.y.view().slice_cols(2, 1), call.options);
  EXPECT_EQ(got.reasons, last.reasons);
  EXPECT_EQ(got.df_residual, 0);
  EXPECT_NEAR(got.r_squared.at(2), last.r_squared[0], 1e-14);
  EXPECT_NEAR(got.residual_squares.at(2), last.residual_squares[0], 1e-14);
  EXPECT_TRUE(std::isnan(got.noise_variance.at(2)) && std::isnan(got.f_p_value.at(2)) && std::isnan(got.aic.at(2)));
  EXPECT_TRUE(std::isnan(got.std_errors.intercepts.at(2)) && std::isnan(got.upper.coefficients.at(3 * 600 - 1)));
}

TEST_P(Cliffs, AStreamOfFewRowsGivesTheShortestOrTheRidgeFit) {
  for (int turn = 0; turn < 4; ++turn) {
    Problem problem = with_x(random_problem(kRows, kColumns).x, 2, turn);
    if (turn > 0) problem.x.row(15) = problem.x.row(2);
    problem.ridge = turn == 3 ? 0.5 : 0;
    const Call call = prepare(problem);
    Accumulator stream(kColumns, 2);
    for (const auto& [first, count] : {std::pair{0, 9}, {9, 1}, {10, 10}}) {
      const auto weights =
          call.weights ? std::optional<MatrixView>(call.weights->view().slice_rows(first, count)) : std::nullopt;
      stream.add(call.x.view().slice_rows(first, count), call.y.view().slice_rows(first, count), weights, device_);
    }
    const Result got = stream.solve({problem.ridge, problem.intercept});
    EXPECT_LT(contract_error(problem, got, precise_or_shortest(problem)), kContract) << turn;
    EXPECT_EQ(got.rank, kRows - (turn > 0 ? 1 : 0) - (problem.intercept ? 1 : 0)) << turn;
  }
}

TEST_P(Cliffs, ALongChunkKeepsTheDigitsOfATinyResidual) {
  std::mt19937_64 random(3);
  auto [problem, wanted] = problem_with_known_solution(on_grid(random_matrix(150, 100, random), 20));
  const Matrix fitted = oracle_predict(problem.x, wanted);
  const Matrix residuals = on_grid(problem.y - fitted, 4) * 0x1p-18;
  problem.y = fitted + residuals;
  const Call call = prepare(problem);
  Accumulator stream(100);
  stream.add(call.x.view(), call.y.view(), {}, device_);
  const Summary got = stream.summarize();
  EXPECT_LT(contract_error(problem, got, wanted), 1e-13);
  EXPECT_NEAR(got.residual_squares[0] / residuals.squaredNorm(), 1, 1e-8);
}

TEST_P(Cliffs, GroupsWithFewerRowsThanColumnsGetWhatFitGives) {
  constexpr Index kWidth = 19;
  const std::vector<Index> offsets{0, 5, 6, 8, 27, 33, 40};
  for (int turn = 0; turn < 6; ++turn) {
    Problem problem = with_x(random_problem(40, kWidth).x, 2, turn);
    problem.x.row(30) = problem.x.row(28);
    if (problem.weights.size() > 0) problem.weights[35] = 0;
    problem.ridge = turn >= 3 ? 0.7 : 0;
    const Call call = prepare(problem);
    const bool statistics = turn != 2;
    const GroupFits fits =
        fit_groups(call.x.view(), call.y.view(), {.offsets = labels(offsets), .statistics = statistics}, call.options);
    const auto of = [](const MatrixView& view, Index group) {
      return static_cast<const double*>(view.data) + group * view.row_stride;
    };
    for (Index g = 0; g + 1 < std::ssize(offsets); ++g) {
      SCOPED_TRACE(testing::Message() << "turn " << turn << ", group " << g);
      std::vector<Index> rows(offsets[g + 1] - offsets[g]);
      std::iota(rows.begin(), rows.end(), offsets[g]);
      const Problem own = problem.rows(rows);
      const Model got{{of(fits.coefficients, g), of(fits.coefficients, g) + 2 * kWidth},
                      {of(fits.intercepts, g), of(fits.intercepts, g) + 2}};
      EXPECT_LT(contract_error(own, got, precise_or_shortest(own)), kContract);
      const Call alone = prepare(own);
      const Summary wanted = summarize(alone.x.view(), alone.y.view(), alone.options);
      EXPECT_EQ(*of(fits.ranks, g), wanted.rank);
      if (!statistics || rows.size() == 1) continue;
      EXPECT_NEAR(*of(fits.r_squared, g), wanted.r_squared[0], 1e-11);
      EXPECT_EQ(*of(fits.reasons, g), wanted.reasons);
      EXPECT_TRUE(std::isnan(*of(fits.std_errors, g)));
    }
  }
}

TEST_P(Cliffs, TwoFullSetsOfDummiesAreTwoDependencies) {
  constexpr Index kLevels = 25;
  for (const int turn : {0, 1, 2}) {
    Matrix x = Matrix::Zero(700, 2 * kLevels);
    for (Index i = 0; i < x.rows(); ++i) x(i, i % kLevels) = x(i, kLevels + i / 28) = 1;
    const Problem problem = with_x(x, 1, turn);
    const Result got = solve(problem);
    EXPECT_LT(contract_error(problem, got, precise_or_shortest(problem)), kContract) << turn;
    EXPECT_EQ(got.rank, 2 * kLevels - (problem.intercept ? 2 : 1));
    EXPECT_EQ(got.dependencies.size(), problem.intercept ? 2 : 1);
  }
}

TEST_P(Cliffs, ManyTargetsOnDependentColumnsKeepTheContract) {
  constexpr Index kTall = 300;
  int turn = 0;
  for (const double unit : {1.0, 0x1p-20, 0x1p20}) {
    Matrix x = on_grid(random_problem(kTall, 14).x, 20);
    x.col(1) = unit * x.col(0);
    x.col(2) = x.col(3) - x.col(4) / 1024;
    for (Index i = 0; i < kTall; ++i) x.row(i).tail(5) = Vector::Unit(5, i % 17 % 5);
    Problem problem = with_x(x, kTargets, turn++);
    problem.y += 100 * x.col(3).replicate(1, kTargets);
    const Result got = solve(problem);
    EXPECT_LT(contract_error(problem, got, precise_or_shortest(problem)), got.estimated_error) << unit;
    EXPECT_LE(got.estimated_error, kContract) << unit;
  }
}

TEST_P(Cliffs, ManyRoundedRelationsAreConfirmedTogetherAndARealTermIsKept) {
  constexpr Index kRank = 20;
  for (const int turn : {1, 2}) {
    Problem problem = with_x(rounded_low_rank(600, 60, kRank), 1, turn);
    problem.x.col(59) = random_problem(600, 1).x;
    if (turn == 1) problem.weights[3] = 0;
    const Result got = solve(problem);
    // The fitted values have no residual for the rounding to act on, so a faint ridge finds their shortest fit.
    Problem faint = problem;
    faint.ridge = 1e-12;
    faint.y = oracle_predict(problem.x, got);
    EXPECT_LT(contract_error(problem, got, precise_fit(faint)), kContract) << turn;
    const Vector slope = Vector::Map(oracle_gradient(problem, got).coefficients.data(), 60);
    EXPECT_LT(slope.norm(), 1e-13 * problem.x.norm() * problem.y.norm()) << turn;
    EXPECT_EQ(got.rank, kRank + 1);
    EXPECT_LE(got.passes, 4);
    ASSERT_EQ(got.dependencies.size(), 1);
    EXPECT_EQ(got.dependencies[0].columns.size(), 59);
    EXPECT_EQ(solve(problem, {ElementType::f32}).rank, kRank + 1);
    problem.x(17, 30) *= 1 + 1e-7;
    EXPECT_EQ(solve(problem).rank, kRank + 2);
  }
}

// So many columns are pivoted by blocks.
TEST_P(Cliffs, AStreamOfManyColumnsNamesItsExactAndNearDependencies) {
  Problem problem = random_problem(260, 130);
  problem.x = on_grid(problem.x, 16);
  problem.x.col(100) = problem.x.col(3) - problem.x.col(70);
  problem.x.col(8) = problem.x.col(9) + 0x1p-24 * problem.x.col(8);
  const Call call = prepare(problem);
  Accumulator stream(130);
  stream.add(call.x.view(), call.y.view(), {}, device_);
  const Result got = stream.solve();
  EXPECT_EQ(got.rank, 129);
  ASSERT_EQ(got.dependencies.size(), 2);
  EXPECT_EQ(got.dependencies[0].columns, (std::vector<Index>{3, 70, 100}));
  EXPECT_EQ(got.dependencies[1].columns, (std::vector<Index>{8, 9}));
  EXPECT_FALSE(got.dependencies[1].exact);
}

}  // namespace
}  // namespace linreg::test::cliffs_suite
