// The lasso and constraints against their optimality conditions, from a gradient in extended precision.
#include <linreg/linreg.h>

#include "support/place.hpp"
#include "support/sparse.hpp"

namespace linreg::test::lasso_suite {
namespace {

LINREG_SUITE(Lasso, main_places());
LINREG_SUITE(WideLasso, all_places());

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr auto kRefusal = ErrorCode::invalid_argument;

using Long = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;

double at(const std::vector<double>& list, Index j, double absent) {
  return list.empty() ? absent : list[j % list.size()];
}

Vector shares_of(const Problem& problem) {
  const Vector weights = problem.weights.size() > 0 ? problem.weights : Vector::Ones(problem.x.rows());
  return weights / weights.sum();
}

Model model_at(const LassoResult& result, Index point) {
  const auto part = [&](const std::vector<double>& all, Index size) {
    return std::vector(all.begin() + point * size, all.begin() + (point + 1) * size);
  };
  return {part(result.path.coefficients, std::ssize(result.coefficients)),
          part(result.path.intercepts, std::ssize(result.intercepts))};
}

/// The most that the objective falls along any coefficient, as a share of its column's spread times the target's.
double violation(const Problem& problem, const Model& model, double alpha, const LassoOptions& lasso) {
  const Index d = problem.x.cols();
  const Long s = shares_of(problem).cast<long double>();
  const auto centred = [&](const Matrix& values) {
    Long out = values.cast<long double>();
    for (int again = 0; again < 2 && problem.intercept; ++again) out.rowwise() -= (s.transpose() * out).row(0).eval();
    return out;
  };
  const Long x = centred(problem.x);
  const Long y = centred(problem.y);
  const Matrix w = Matrix::Map(model.coefficients.data(), d, y.cols());
  const Matrix g = (x.transpose() * s.col(0).asDiagonal() * (x * w.cast<long double>() - y)).cast<double>();
  const Matrix spreads = (s.transpose() * x.cwiseAbs2()).cwiseSqrt().cast<double>();
  const Matrix target_spreads = (s.transpose() * y.cwiseAbs2()).cwiseSqrt().cast<double>();
  const double ratio = at(lasso.l1_ratios, 0, 1);
  double worst = 0;
  for (Index t = 0; t < w.cols(); ++t) {
    for (Index j = 0; j < d; ++j) {
      const double unit = lasso.standardize ? spreads(j) : 1;
      const double l1 = alpha * ratio * at(lasso.penalty_factors, j, 1) * unit;
      const double slope = g(j, t) + alpha * (1 - ratio) * at(lasso.penalty_factors, j, 1) * unit * unit * w(j, t);
      const double lower = lasso.positive ? 0 : at(lasso.lower, j, -kInfinity);
      const double upper = at(lasso.upper, j, kInfinity);
      if (!(w(j, t) >= lower && w(j, t) <= upper)) return kInfinity;
      const double up = w(j, t) < upper ? -slope - (w(j, t) < 0 ? -l1 : l1) : 0;
      const double down = w(j, t) > lower ? slope + (w(j, t) > 0 ? l1 : -l1) : 0;
      if (std::max(up, down) > 0) worst = std::max(worst, std::max(up, down) / (spreads(j) * target_spreads(t)));
    }
  }
  return worst;
}

LassoResult run(const Call& call, const LassoOptions& lasso) {
  return fit_lasso(call.x.view(), call.y.view(), call.options, lasso);
}
ConstrainedResult run(const Call& call, const Constraints& constraints) {
  return fit_constrained(call.x.view(), call.y.view(), call.options, constraints);
}

void expect_optimal_path(const Problem& problem, const LassoResult& result, const LassoOptions& lasso) {
  for (Index l = 0; l < std::ssize(result.penalties); ++l)
    EXPECT_LT(violation(problem, model_at(result, l), result.penalties[l], lasso), 1e-10) << "point " << l;
}

/// Plain; through the origin; with repeated, dependent and constant columns; with units and offsets far apart; with as
/// many rows as columns; and with fewer.
std::vector<Problem> problems() {
  std::vector<Problem> all{random_problem(90, 7, 2, true), random_problem(60, 5),  random_problem(80, 8),
                           random_problem(70, 6, 1, true), random_problem(13, 12), random_problem(10, 25, 2, true)};
  all[1].intercept = false;
  all[2].x = on_grid(all[2].x, 20);
  all[2].x.col(7) = all[2].x.col(0);
  all[2].x.col(6) = all[2].x.col(1) + all[2].x.col(2);
  all[2].x.col(5).setConstant(3);
  all[3].x.col(0).array() += 1e9;
  all[3].x.col(1) *= 1e-70;
  all[3].x.col(2) *= 1e6;
  return all;
}

TEST_P(Lasso, EveryPointOfAPathIsOptimal) {
  for (const Problem& problem : problems()) {
    SCOPED_TRACE(problem.x.rows());
    std::vector<double> factors(problem.x.cols(), 2);
    factors[1] = 0;
    const Call call = prepare(problem);
    for (LassoOptions lasso : {LassoOptions{}, LassoOptions{.l1_ratios = {0.3}, .positive = true, .standardize = true},
                               LassoOptions{.penalty_factors = factors, .lower = {-0.5}, .upper = {0.25}}}) {
      lasso.path_length = 8;
      lasso.path_ratio = 1e-7;
      const LassoResult result = run(call, lasso);
      EXPECT_EQ(result.device, GetParam().kind);
      expect_optimal_path(problem, result, lasso);
      EXPECT_LT(std::ranges::max(result.path_gaps), 1e-10 * problem.y.squaredNorm());
      EXPECT_LE(std::ranges::count_if(model_at(result, 0).coefficients, std::identity()), problem.y.cols());
    }
  }
}

TEST_P(Lasso, NoPenaltyIsLeastSquaresEvenWhereTheGramMatrixFails) {
  Problem problem = random_problem(300, 4, 2, true);
  const LassoResult easy = run(prepare(problem), LassoOptions{{1, 0}});
  EXPECT_LT(contract_error(problem, easy, oracle_fit(problem)), kContract);
  EXPECT_EQ(easy.passes, 1);

  std::mt19937_64 random(1);
  Matrix x = on_grid(random_matrix(100, 3, random), 8);
  x.col(2) = x.col(0) + 0x1p-26 * x.col(2);
  const auto [hard, wanted] = problem_with_known_solution(x);
  problem = {hard.x, oracle_predict(hard.x, wanted)};
  EXPECT_LT(contract_error(problem, run(prepare(problem), LassoOptions{{1, 0}}), wanted), 1e-6);  // QR's, at 1e8.
}

TEST_P(Lasso, ScoresAreThoseOfFitsThatLeaveEachFoldOut) {
  for (const Problem& problem : problems()) {
    SCOPED_TRACE(problem.x.rows());
    const Index n = problem.x.rows();
    std::vector<Index> folds(n);
    for (Index i = 0; i < n; ++i) folds[i] = i % 3;
    const LassoOptions one_ratio{{0.02, 0.3}, {0.5}};
    LassoOptions lasso{one_ratio.penalties, {0.9, 0.5}};
    lasso.fold_labels = labels(folds);
    const LassoResult found = run(prepare(problem), lasso);
    const Index k = problem.y.cols();
    for (Index fold = 0; fold < 3; ++fold) {
      const Vector test = Vector::NullaryExpr(n, [&](Index i) { return folds[i] == fold ? shares_of(problem)[i] : 0; });
      const Problem training{problem.x, problem.y, shares_of(problem) - test, 0, problem.intercept};
      const LassoResult fits = run(prepare(training), one_ratio);
      for (Index i = 0; i < 2 * k; ++i) {
        const Matrix errors = oracle_predict(problem.x, model_at(fits, i / k)) - problem.y;
        const double wanted = errors.col(i % k).cwiseAbs2().dot(test) / test.sum();
        EXPECT_NEAR(found.fold_scores[(4 * fold + 2) * k + i], wanted, 1e-6 * wanted);  // An intercept of 1e9 rounds.
      }
    }
    EXPECT_LT(violation(problem, found, found.penalty, {.l1_ratios = {found.l1_ratio}}), 1e-10);
    EXPECT_LT(violation(problem, found.model_1se, found.penalty_1se, {.l1_ratios = {found.l1_ratio}}), 1e-10);
  }
}

TEST_P(Lasso, FoldsTakeOnePassAndMayBeAccumulators) {
  const Problem problem = random_problem(300, 5, 2, true);
  const Call call = prepare(problem);
  std::vector<Accumulator> folds(3, Accumulator(5, 2));
  for (Index i = 0; i < 3; ++i) {
    folds[i].add(call.x.view().slice_rows(100 * i, 100), call.y.view().slice_rows(100 * i, 100),
                 call.weights->view().slice_rows(100 * i, 100), device_);
  }
  const LassoResult direct = run(call, LassoOptions{.folds = 3});
  EXPECT_EQ(direct.passes, 1);
  EXPECT_LT(relative_error(Accumulator::fit_lasso(folds, {}, {}).scores, direct.scores), 1e-11);
  folds[0].merge(folds[1]);
  folds[0].merge(folds[2]);
  EXPECT_LT(contract_error(problem, folds[0].fit_lasso({}, {{direct.penalty}}), direct), kContract);
  const Constraints positive{.positive = true};
  EXPECT_LT(contract_error(problem, folds[0].fit_constrained({}, positive), run(call, positive)), kContract);
}

TEST_P(Lasso, DependentColumnsAndLevelsThatAFoldLacksStillTakeOnePass) {
  Problem problem = random_problem(120, 7);
  problem.x = on_grid(problem.x, 20);
  for (Index j = 0; j < 3; ++j)
    problem.x.col(j) = (problem.x.col(j).array() - problem.x(0, j)) / problem.x.col(j).norm();
  problem.x.col(5) = problem.x.col(0) + problem.x.col(1);
  problem.x.col(6).setZero();
  problem.x.col(6).head(40).setOnes();
  problem.y += 1e3 * (problem.x.col(0) + 0.1 * problem.x.col(1));
  const LassoOptions lasso{.path_length = 10, .path_ratio = 1e-2, .folds = 3, .keep_path = true};
  const LassoResult result = run(prepare(problem), lasso);
  expect_optimal_path(problem, result, lasso);
  EXPECT_EQ(result.passes, 1);
}

TEST_P(Lasso, ScoresFarBelowTheGramMatrixsRoundingComeFromFactors) {
  std::mt19937_64 random(2);
  const Matrix x = random_matrix(90, 3, random);
  const Matrix y = x.rowwise().sum() + 1e-7 * random_matrix(90, 1, random);
  const LassoResult found = run(prepare({x, y}), LassoOptions{.penalties = {0}, .folds = 3});
  const Matrix errors = oracle_predict(x.topRows(30), oracle_fit({x.bottomRows(60), y.bottomRows(60)})) - y.topRows(30);
  EXPECT_NEAR(found.fold_scores[0] / (errors.squaredNorm() / 30), 1, 1e-6);
}

TEST_P(Lasso, WithNoPenaltyAndNoActiveBoundItIsTheFitOfLeastNorm) {
  for (const Problem& problem : {problems()[2], problems()[5]}) {
    const Call call = prepare(problem);
    const Result plain = fit(call.x.view(), call.y.view(), call.options);
    EXPECT_EQ(run(call, Constraints{{-1e6}, {1e6}}).coefficients, plain.coefficients);
    EXPECT_EQ(run(call, LassoOptions{{0}}).coefficients, plain.coefficients);
  }
}

TEST_P(Lasso, AWideSparseXGivesTheFitsAndScoresOfItsDenseCopy) {
  const Problem problem = sparse_problem(16, 520, 80, 1, true);
  const Call call = prepare(problem);
  for (const auto& [format, ratio] : {std::pair(Format::csr, 1.0), {Format::csc, 0.01}}) {
    const StoredSparse x(problem.x, {.format = format}, call.x.view().memory);
    const LassoOptions lasso{.l1_ratios = {ratio}, .path_length = 2, .path_ratio = 0.05, .folds = 2, .keep_path = true};
    const LassoResult found = fit_lasso(x.view, call.y.view(), call.options, lasso);
    EXPECT_EQ(found.device, GetParam().kind);
    expect_optimal_path(problem, found, lasso);
    if (ratio < 1) {
      EXPECT_LT(relative_error(found.scores, run(call, lasso).scores), 1e-9);
    }
  }
}

TEST_P(Lasso, HundredsOfFreeSparseColumnsGiveTheFitOfTheirDenseCopy) {
  if (GetParam().kind != DeviceKind::cpu) GTEST_SKIP() << "Only the CPU takes coordinate descent.";
  Problem problem = sparse_problem(900, 950, 5, 1, true);
  problem.x.col(0) = problem.y.array().sin() + 100;  // It is filled in.
  problem.x.col(1).setZero();
  problem.weights[3] = 0;
  problem.y += problem.x.col(2) * 10;
  // Then with a column that repeats another, and with one that is too near to another for sweeps.
  for (const double gap : {1.0, 0.0, 1e-5}) {
    if (gap < 1) problem.x.col(4) = problem.x.col(2).cwiseProduct((1 + gap * problem.y.array().cos()).matrix());
    const Call call = prepare(problem);
    const StoredSparse x(problem.x, {.format = gap > 0 ? Format::csr : Format::csc, .shuffled = true, .repeated = true},
                         call.x.view().memory);
    LassoOptions lasso{{0.02, 0.002}, {gap == 1 ? 0.7 : 1}};
    lasso.standardize = lasso.keep_path = true;
    lasso.lower = {gap == 1 ? -1 : -kInfinity};
    const LassoResult found = fit_lasso(x.view, call.y.view(), call.options, lasso);
    expect_optimal_path(problem, found, lasso);
    EXPECT_GT(std::ranges::count_if(found.coefficients, std::identity()), 400);
    if (gap == 0) {
      EXPECT_EQ(found.coefficients[2] * found.coefficients[4], 0);
    } else {
      EXPECT_LT(relative_error(found.coefficients, run(call, lasso).coefficients), 1e-10);
    }
  }
}

TEST_P(WideLasso, ScreeningMissesNoColumn) {
  // On the CPU, enough rows for the kernel that reads columns in place.
  Problem problem = random_problem(GetParam().kind == DeviceKind::cpu ? 259 : 20, 603, 1, true);
  problem.x.col(600) = problem.x.col(0);
  problem.weights[3] = 0;
  const LassoOptions lasso{.path_length = 14, .path_ratio = 0.03, .standardize = true};
  expect_optimal_path(problem, run(prepare(problem, {ElementType::f64, Layout::col_major}), lasso), lasso);
  // And enough columns for the one that reads rows in place.
  problem = random_problem(problem.x.rows(), GetParam().kind == DeviceKind::cpu ? 4099 : 520);
  const LassoOptions brief{.path_length = 2, .path_ratio = 0.5};
  expect_optimal_path(problem, run(prepare(problem), brief), brief);
}

TEST_P(Lasso, ARidgeMayFreeManyMoreColumnsThanThereAreRows) {
  Problem problem = random_problem(12, 700);
  problem.x.col(4).array() += 1e5;
  problem = problem.stored_as(ElementType::f32);
  LassoOptions lasso{{1, 0.1}, {0.001}};
  lasso.penalty_factors.assign(700, 1);
  lasso.penalty_factors[9] = 0;
  const LassoResult result = run(prepare(problem, {ElementType::f32}), lasso);
  expect_optimal_path(problem, result, lasso);
  EXPECT_GT(std::ranges::count_if(result.coefficients, std::identity()), 200);
}

TEST_P(Lasso, BoundsAreMetExactlyWithOrWithoutARidge) {
  for (Problem problem : problems()) {
    for (const double ridge : {0.0, 2.0}) {
      SCOPED_TRACE(testing::Message() << problem.x.rows() << " rows, ridge " << ridge);
      problem.ridge = ridge;
      const double weight = problem.weights.size() > 0 ? problem.weights.sum() : static_cast<double>(problem.x.rows());
      const ConstrainedResult result = run(prepare(problem), Constraints{{0.1}, {0.7}});
      EXPECT_LT(violation(problem, result, ridge / weight, {.l1_ratios = {0}, .lower = {0.1}, .upper = {0.7}}), 1e-10);
    }
  }
}

TEST_P(Lasso, EqualitiesMayRepeatAndMayLeaveOnePoint) {
  const Problem problem = random_problem(50, 3);
  const Call call = prepare(problem);
  // With w2 = 1 - w0 - w1, it is an ordinary fit.
  const Model free = oracle_fit({problem.x.leftCols(2).colwise() - problem.x.col(2), problem.y - problem.x.col(2)});
  const Model wanted{{free.coefficients[0], free.coefficients[1], 1 - free.coefficients[0] - free.coefficients[1]},
                     free.intercepts};
  Constraints sum{.equalities = {1, 1, 1, 0, 0, 0, -2, -2, -2}, .equality_values = {1, 0, -2}};
  EXPECT_LT(contract_error(problem, run(call, sum), wanted), kContract);
  sum.upper = {0.25, 0.25, 0.5};
  EXPECT_EQ(run(call, sum).coefficients, sum.upper);
  sum.upper[2] = 0.4999999;
  EXPECT_TRUE(refuses(kRefusal,
                      "rows 0, 2 of the equalities cannot be met together within the upper bounds of columns 0, 1, 2",
                      [&] { run(call, sum); }));
  sum = {.equalities = {1, 1, 0, 0, 0, 1, 2, 2, 0}, .equality_values = {1, 5, 3}};
  EXPECT_TRUE(refuses(kRefusal, "rows 0, 2 of the equalities cannot be met together (", [&] { run(call, sum); }));
}

TEST_P(Lasso, APriorAndAMatrixLeaveTheInterceptFree) {
  Problem problem = random_problem(40, 3, 1, true);
  problem.ridge = 5;
  const Vector prior = Vector::LinSpaced(3, 1, 3);
  Model wanted = oracle_fit({problem.x, problem.y - problem.x * prior, problem.weights, 4 * problem.ridge});
  Vector::Map(wanted.coefficients.data(), 3) += prior;
  // A permutation penalises as the identity does.
  const Constraints shaped{.penalty_factors = {3}, .penalty_matrix = {0, 1, 0, 0, 0, -1, 1, 0, 0}, .prior = {1, 2, 3}};
  EXPECT_LT(contract_error(problem, run(prepare(problem), shaped), wanted), kContract);
}

TEST_P(Lasso, BadInputIsNamed) {
  Problem problem = random_problem(30, 3);
  const auto with = [&](const auto& options) { return [&, options] { run(prepare(problem), options); }; };
  EXPECT_TRUE(refuses(kRefusal, "column 1 (counting from 0) cross", with(Constraints{{0, 2, 0}, {1}})));
  EXPECT_TRUE(refuses(kRefusal, "given 2 times", with(Constraints{{0, 2}})));
  EXPECT_TRUE(refuses(kRefusal, "positive ridge", with(Constraints{.prior = {1}})));
  EXPECT_TRUE(refuses(kRefusal, "cannot have 4 values", with(Constraints{.equalities = {1, 1, 1, 1}})));
  EXPECT_TRUE(refuses(kRefusal, "need folds", with(LassoOptions{{1}, {0.5, 1}})));
  EXPECT_TRUE(refuses(kRefusal, "number of folds", with(LassoOptions{.folds = 1})));
  EXPECT_TRUE(refuses(kRefusal, "a penalty cannot be nan", with(LassoOptions{{NAN}})));
  problem.x(20, 1) = NAN;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 20, column 1", with(LassoOptions{.folds = 3})));
}

TEST(LassoFromC, ListsNeedTheirCounts) {
  const double x[] = {-1, 1};
  const double y[] = {0, 6};
  const double penalty = 1;
  linreg_lasso_options lasso{};
  lasso.size = sizeof lasso;
  lasso.penalties = &penalty;
  linreg_result* result = nullptr;
  const auto call = [&] {
    return linreg_fit_lasso(linreg_col_major(x, 2, 1), linreg_col_major(y, 2, 1), nullptr, &lasso, &result);
  };
  EXPECT_EQ(call(), LINREG_INVALID_ARGUMENT);
  lasso.penalty_count = 1;
  ASSERT_EQ(call(), LINREG_OK);
  linreg_model model{};
  EXPECT_EQ(linreg_get_model(result, &model), LINREG_OK);
  EXPECT_DOUBLE_EQ(model.coefficients[0], 2);
  EXPECT_DOUBLE_EQ(model.intercepts[0], 3);
  linreg_result_free(result);
}

}  // namespace
}  // namespace linreg::test::lasso_suite
