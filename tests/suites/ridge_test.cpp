// Every score against fits that leave the rows out.
#include <Eigen/LU>
#include <numeric>
#include <set>

#include "support/place.hpp"
#include "support/precise.hpp"

namespace linreg::test::ridge_suite {
namespace {

LINREG_SUITE(Ridge, all_places());

const std::vector<double> kPenalties{3, 0.001, 700, 0.2, 40};

RidgeResult search(const Call& call, const RidgeOptions& ridge) {
  return fit_ridge(call.x.view(), call.y.view(), call.options, ridge);
}

Vector weights_of(const Problem& problem) {
  return problem.weights.size() > 0 ? problem.weights : Vector::Ones(problem.x.rows());
}

std::vector<double> refitted_scores(const Problem& problem, const std::vector<Index>& folds,
                                    const std::vector<double>& penalties) {
  const Vector weights = weights_of(problem);
  std::vector<double> scores;
  for (const double penalty : penalties) {
    Vector squares = Vector::Zero(problem.y.cols());
    for (const Index fold : std::set(folds.begin(), folds.end())) {
      const Vector test =
          Vector::NullaryExpr(weights.size(), [&](Index i) { return folds[i] == fold ? weights[i] : 0; });
      const Model model = oracle_fit({problem.x, problem.y, weights - test, penalty, problem.intercept});
      squares += (oracle_predict(problem.x, model) - problem.y).cwiseAbs2().transpose() * test;
    }
    for (const double sum : squares) scores.push_back(sum / weights.sum());
  }
  return scores;
}

void expect_scores(const std::vector<double>& got, const std::vector<double>& wanted, double tolerance) {
  ASSERT_EQ(got.size(), wanted.size());
  for (std::size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(got[i], wanted[i], tolerance * wanted[i]) << "score " << i;
}

/// Tall, wide, collinear, through the origin, and with units far apart.
std::vector<Problem> problems() {
  std::vector<Problem> all{random_problem(53, 5, 2, true), random_problem(14, 20, 1, true), random_problem(40, 6),
                           random_problem(37, 4, 2),       random_problem(45, 4),           random_problem(12, 15)};
  all[2].x.col(5) = all[2].x.col(0) - 4 * all[2].x.col(1);
  all[3].intercept = all[5].intercept = false;
  all[4].x.col(1) *= 1e9;
  all[4].x.col(2) *= 1e-4;
  return all;
}

TEST_P(Ridge, ThePathHoldsTheFitAtEachPenalty) {
  for (Problem problem : problems()) {
    const RidgeResult got = search(prepare(problem), {.penalties = kPenalties, .keep_path = true});
    const Index k = problem.y.cols();
    const Index size = problem.x.cols() * k;
    for (Index l = 0; l < std::ssize(kPenalties); ++l) {
      problem.ridge = kPenalties[l];
      const auto w = got.path.coefficients.begin() + l * size;
      const auto b = got.path.intercepts.begin() + l * k;
      EXPECT_LT(contract_error(problem, {{w, w + size}, {b, b + k}}, precise_fit(problem)), kContract)
          << problem.x.rows() << " rows";
    }
    problem.ridge = got.chosen[0];
    EXPECT_LT(contract_error(problem, got, solve(problem)), 1e-14);
  }
}

TEST_P(Ridge, LeaveOneOutEqualsRefitting) {
  std::vector<Problem> all = problems();
  all.push_back(random_problem(30, 3, 2, true));
  all.back().weights({4, 9}).setConstant(1e13);
  all.push_back(random_problem(30, 3, 1, true));
  all.back().weights *= 1e15;
  all.push_back(random_problem(9, 30));
  all.back().x *= 100;
  all.push_back(random_problem(30, 3));
  all.back().x.col(1) = 300 * Vector::Unit(30, 8);
  all.push_back(random_problem(70, 50));
  for (const Problem& problem : all) {
    SCOPED_TRACE(testing::Message() << "problem " << &problem - all.data());
    std::vector<Index> each(problem.x.rows());
    std::iota(each.begin(), each.end(), 0);
    const RidgeResult got = search(prepare(problem), {kPenalties, Validation::leave_one_out});
    expect_scores(got.scores, precise_validation(problem, each, kPenalties).scores, kContract);
  }
}

TEST_P(Ridge, KFoldEqualsRefitting) {
  std::vector<Problem> all = problems();
  all.push_back(random_problem(9001, 4, 1, true));
  all.push_back(random_problem(260, 50, 2));  // Its folds go side by side, with a fit for each penalty.
  for (const Problem& problem : all) {
    const Index n = problem.x.rows();
    SCOPED_TRACE(testing::Message() << n << " rows");
    std::vector<Index> consecutive;
    for (Index fold = 0; fold < 4; ++fold) consecutive.insert(consecutive.end(), n / 4 + (fold < n % 4 ? 1 : 0), fold);
    const RidgeResult got = search(prepare(problem), {kPenalties, Validation::k_fold, 4});
    expect_scores(got.scores, refitted_scores(problem, consecutive, kPenalties), 1e-10);
    if (n > 9000) {
      EXPECT_EQ(got.passes, 1);
    }
    std::vector<Index> mixed(n);
    for (Index i = 0; i < n; ++i) mixed[i] = 50 - i * i % 5;
    const StoredLabels held(mixed, GetParam().memory);
    expect_scores(search(prepare(problem), {kPenalties, Validation::k_fold, 0, held.labels}).scores,
                  refitted_scores(problem, mixed, kPenalties), 1e-10);
  }
}

TEST_P(Ridge, GeneralizedValidationMatchesItsFormulaFromRowsAndFromAnAccumulator) {
  Problem problem = random_problem(90, 6);
  const Matrix centred = problem.x.rowwise() - problem.x.colwise().mean();
  const Matrix gram = centred.transpose() * centred;
  std::vector<double> wanted;
  for (const double penalty : kPenalties) {
    problem.ridge = penalty;
    const double free = 1 - (1 + ((gram + penalty * Matrix::Identity(6, 6)).inverse() * gram).trace()) / 90;
    wanted.push_back(oracle_gradient(problem, oracle_fit(problem)).mean_squared_errors[0] / free / free);
  }
  problem.ridge = 0;
  const Call call = prepare(problem);
  expect_scores(search(call, {kPenalties}).scores, wanted, 1e-12);
  std::vector<Accumulator> folds(3, Accumulator(6));
  for (Index i = 0; i < 3; ++i)
    folds[i].add(call.x.view().slice_rows(30 * i, 30), call.y.view().slice_rows(30 * i, 30), {}, device_);
  expect_scores(Accumulator::fit_ridge(folds, {}, {kPenalties}).scores, wanted, 1e-12);
  const RidgeOptions by_folds{kPenalties, Validation::k_fold, 3};
  expect_scores(Accumulator::fit_ridge(folds, {}, by_folds).scores, search(call, by_folds).scores, 1e-12);
}

TEST_P(Ridge, EachTargetMayHaveItsOwnPenaltyAndTheEdgeIsFlagged) {
  Problem problem = random_problem(60, 8, 2);
  problem.y.col(0) = problem.x.rowwise().sum();
  problem.y.col(1) -= oracle_predict(problem.x, oracle_fit(problem)).col(1);  // X now says nothing of it.
  const RidgeResult got = search(prepare(problem), {.penalties = kPenalties, .per_target = true});
  EXPECT_EQ(got.chosen[0], 0.001);
  EXPECT_EQ(got.chosen[1], 700);
  EXPECT_TRUE(got.at_edge);
  const Model first = oracle_fit({problem.x, problem.y.leftCols(1), {}, 0.001});
  EXPECT_LT(relative_error({got.coefficients.begin(), got.coefficients.begin() + 8}, first.coefficients), 1e-14);
  EXPECT_LT(Vector::Map(&got.coefficients[8], 8).norm(), 1e-14);
  EXPECT_FALSE(search(prepare(random_problem(60, 8)), {}).at_edge);
}

TEST_P(Ridge, StandardizingEqualsFittingStandardColumns) {
  Problem problem = random_problem(50, 4, 1, true);
  problem.x.col(3) = 8 * problem.x.col(0) + problem.x.col(1);
  problem.x.col(2) *= 1e30;
  const Vector shares = problem.weights / problem.weights.sum();
  const Vector deviations =
      ((problem.x.rowwise() - shares.transpose() * problem.x).cwiseAbs2().transpose() * shares).cwiseSqrt();
  Model wanted = oracle_fit({problem.x * deviations.cwiseInverse().asDiagonal(), problem.y, problem.weights, 5});
  Vector::Map(wanted.coefficients.data(), 4).array() /= deviations.array();
  const RidgeResult got = search(prepare(problem), {.penalties = {5}, .standardize = true, .keep_path = true});
  EXPECT_LT(contract_error(problem, got, wanted), 1e-13);
  EXPECT_LT(contract_error(problem, got.path, wanted), 1e-13);
}

TEST_P(Ridge, BadChoicesAreRefused) {
  Problem problem = random_problem(200, 2);
  const auto searching = [&](const RidgeOptions& ridge) {
    return [&, ridge] { (void)search(prepare(problem), ridge); };
  };
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "not negative", searching({{1, -1}})));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "positive penalties", searching({{0}, Validation::leave_one_out})));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "from 2 to 200", searching({{}, Validation::k_fold, 201})));
  const std::vector<Index> same(200, 7);
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "two folds", searching({{}, Validation::k_fold, 0, labels(same)})));
  problem.x(150, 1) = NAN;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 150, column 1", searching({{}, Validation::k_fold})));
}

}  // namespace
}  // namespace linreg::test::ridge_suite
