// The ridge search through the smaller Gram matrix, which takes inputs from 32 columns, rows or targets on.
#include <Eigen/Cholesky>
#include <numeric>

#include "support/place.hpp"
#include "support/precise.hpp"

namespace linreg::test::search_suite {
namespace {

LINREG_SUITE(Search, all_places());

RidgeResult search(const Call& call, const RidgeOptions& ridge) {
  return fit_ridge(call.x.view(), call.y.view(), call.options, ridge);
}

/// In descending order, which the search must sort.
std::vector<double> grid(double least, double most, Index count) {
  const Vector values = Eigen::ArrayXd::LinSpaced(count, std::log(most), std::log(least)).exp();
  return {values.begin(), values.end()};
}

std::vector<Index> each_row(const Problem& problem) {
  std::vector<Index> rows(problem.x.rows());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

void expect_scores(const std::vector<double>& got, const std::vector<double>& wanted, double tolerance) {
  ASSERT_EQ(got.size(), wanted.size());
  for (std::size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], wanted[i], tolerance * wanted[i]) << "score " << i;
}

/// Checks the first targets against `oracle` at their own penalties.
template <class Oracle>
void expect_chosen_fits(const Problem& problem, const RidgeResult& got, Oracle oracle) {
  const Index d = problem.x.cols();
  for (Index t = 0; t < std::min(Index{3}, problem.y.cols()); ++t) {
    const Problem one{problem.x, problem.y.col(t), problem.weights, got.chosen[t], problem.intercept};
    const auto w = got.coefficients.begin() + t * d;
    EXPECT_LT(contract_error(one, {{w, w + d}, {got.intercepts[t]}}, oracle(one)), kContract) << "target " << t;
  }
}

/// Leave-one-out by the hat matrix, in extended precision.
std::vector<double> scores_by_hat(const Problem& problem, const std::vector<double>& penalties) {
  using Long = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;
  const Index d = problem.x.cols();
  Long z = Long::Ones(problem.x.rows(), d + 1);
  z.leftCols(d) = problem.x.cast<long double>();
  const Long roots = problem.weights.cast<long double>().cwiseSqrt();
  z = roots.asDiagonal() * z;
  const Long y = roots.asDiagonal() * problem.y.cast<long double>();
  const Long gram = z.transpose() * z;
  std::vector<double> scores;
  for (const double penalty : penalties) {
    Long shifted = gram;
    shifted.diagonal().head(d).array() += penalty;
    const Long q = shifted.llt().matrixL().solve(z.transpose());
    const Long gaps = 1 - q.colwise().squaredNorm().transpose().array();
    const Long errors = gaps.cwiseInverse().asDiagonal() * (y - q.transpose() * (q * y));
    for (const auto& column : errors.colwise())
      scores.push_back(static_cast<double>(column.squaredNorm() / roots.squaredNorm()));
  }
  return scores;
}

TEST_P(Search, ManyTargetsAndPenaltiesTakeTwoPasses) {
  Problem problem = random_problem(300, 70, 53, true);
  problem.x.leftCols(60) = problem.x.leftCols(60).colwise().normalized() * 20;  // A wide band of eigenvalues.
  const std::vector<double> penalties = grid(1e-3, 1e5, 21);
  const RidgeResult got =
      search(prepare(problem), {.penalties = penalties, .validation = Validation::leave_one_out, .per_target = true});
  expect_scores(got.scores, scores_by_hat(problem, penalties), kContract);
  expect_chosen_fits(problem, got, oracle_fit);
  EXPECT_EQ(got.rank, 70);
  EXPECT_LE(got.passes, 3);  // One may refine the fits.
}

/// Wide, square, nearly square, wide with a repeated row, in units far apart, and through the origin.
std::vector<Problem> hard_shapes() {
  std::vector<Problem> all{random_problem(36, 90, 2, true), random_problem(34, 34), random_problem(36, 33),
                           random_problem(33, 120),         random_problem(48, 32), random_problem(32, 50)};
  all[3].x.row(20) = all[3].x.row(7);
  for (Index j = 0; j < 32; ++j) all[4].x.col(j) *= std::pow(10.0, j % 7 - 3);
  all[5].intercept = false;
  return all;
}

TEST_P(Search, EveryKindOfValidationEqualsRefitting) {
  for (const Problem& problem : hard_shapes()) {
    SCOPED_TRACE(testing::Message() << problem.x.rows() << " x " << problem.x.cols());
    const Call call = prepare(problem);
    const std::vector<double> penalties = grid(1e-4, 1e3, 4);
    const PreciseValidation wanted = precise_validation(problem, each_row(problem), penalties);
    const RidgeResult got = search(call, {penalties, Validation::leave_one_out, 0, {}, true});
    expect_scores(got.scores, wanted.scores, 1e-9);
    expect_scores(search(call, {penalties}).scores, wanted.generalized, 1e-9);
    const Result plain = solve(problem);
    EXPECT_EQ(got.rank, plain.rank);
    EXPECT_EQ(got.dependencies.size(), plain.dependencies.size());
  }
}

TEST_P(Search, FoldsEqualRefittingByFactorsAndByEigenvectors) {
  for (const Problem& problem : hard_shapes()) {
    SCOPED_TRACE(testing::Message() << problem.x.rows() << " x " << problem.x.cols());
    std::vector<Index> folds = each_row(problem);
    for (Index& fold : folds) fold = 9 - fold % 6;
    const StoredLabels held(folds, GetParam().memory);
    const std::vector<double> few = grid(1e-2, 1e3, 2);
    const std::vector<double> wanted = precise_validation(problem, folds, few).scores;
    expect_scores(search(prepare(problem), {few, Validation::k_fold, 0, held.labels}).scores, wanted, 1e-9);
    std::vector<double> many = grid(0.1, 10, 14);
    many.insert(many.begin(), few.begin(), few.end());
    std::vector<double> got = search(prepare(problem), {many, Validation::k_fold, 0, held.labels}).scores;
    got.resize(wanted.size());
    expect_scores(got, wanted, 1e-9);
  }
}

TEST_P(Search, FoldsOfANearlyExactFitKeepTheirDigits) {
  Problem problem = random_problem(60, 32);
  problem.y = problem.x.rowwise().sum() + 1e-5 * problem.y;
  std::vector<Index> folds = each_row(problem);
  for (Index& fold : folds) fold /= 10;
  const std::vector<double> penalties{1e-7, 1};
  expect_scores(search(prepare(problem), {penalties, Validation::k_fold, 6}).scores,
                precise_validation(problem, folds, penalties).scores, 1e-7);
}

TEST_P(Search, EachTargetMayBeGivenItsPenalty) {
  std::vector<Problem> all{random_problem(90, 33, 15, true), random_problem(33, 40, 15), random_problem(20, 3, 15),
                           random_problem(33, 40, 15), random_problem(90, 33, 15)};
  all[3].x.row(4) = all[3].x.row(30);
  all[4].x = on_grid(all[4].x, 20);
  all[4].x.col(2) = all[4].x.col(7) - 2 * all[4].x.col(20);
  std::vector<double> penalties = grid(1e-7, 1e2, 15);
  std::swap(penalties[1], penalties[14]);
  for (const Problem& problem : all) {
    SCOPED_TRACE(testing::Message() << "problem " << &problem - all.data());
    const RidgeResult got = search(prepare(problem), {penalties, Validation::none});
    EXPECT_EQ(got.chosen, penalties);
    EXPECT_TRUE(got.scores.empty());
    expect_chosen_fits(problem, got, precise_fit);
    EXPECT_EQ(got.rank, solve(problem).rank);
  }
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "15 targets and 2 penalties", [&] {
    (void)search(prepare(all[0]), {{1, 2}, Validation::none});
  }));
}

TEST_P(Search, RSquaredCountsEachFoldAndTargetAlike) {
  for (Problem problem : {random_problem(90, 4, 2), random_problem(90, 32, 2), random_problem(33, 50, 2)}) {
    const Index third = problem.x.rows() / 3;
    problem.y.col(1).head(third).setConstant(0.7);
    const RidgeResult plain = search(prepare(problem), {{5, 0.1}, Validation::k_fold, 3});
    const RidgeResult got = search(prepare(problem), {{5, 0.1}, Validation::k_fold_r_squared, 3});
    std::vector<double> wanted(4);
    for (Index i = 0; i < 12; ++i) {
      const Eigen::ArrayXd y = problem.y.col(i % 2).segment(i / 4 * third, third);
      wanted[i % 4] += (i < 4 && i % 2 == 1 ? 1 : plain.fold_scores[i] / (y - y.mean()).square().mean()) / 3;
    }
    expect_scores(got.scores, wanted, 1e-12);
  }
}

TEST_P(Search, ExtremeUnitsChangeNoChoice) {
  const std::vector<double> penalties = grid(1e-2, 1e3, 7);
  for (const Validation kind : {Validation::generalized, Validation::k_fold, Validation::leave_one_out}) {
    Problem ordinary = random_problem(40, 4);
    Problem extreme = ordinary;
    ordinary.x.col(1) *= 0x1p60;
    ordinary.x.col(2) *= 0x1p-60;
    extreme.x.col(1) *= 0x1p700;
    extreme.x.col(2) *= 0x1p-700;
    const RidgeResult wanted = search(prepare(ordinary), {penalties, kind});
    expect_scores(search(prepare(extreme), {penalties, kind}).scores, wanted.scores, kContract);
    EXPECT_TRUE(std::isfinite(search(prepare(extreme), {.validation = kind}).chosen[0]));
    for (const double unit : {0x1p600, 0x1p-600}) {
      const RidgeResult got = search(prepare({ordinary.x, unit * ordinary.y}), {penalties, kind});
      EXPECT_EQ(got.chosen, wanted.chosen);
      EXPECT_NEAR(got.coefficients[0] / unit, wanted.coefficients[0], kContract * std::abs(wanted.coefficients[0]));
    }
    // Among columns that depend on each other, the ratios of their units still matter.
    const Problem wide = random_problem(8, 14);
    if (kind == Validation::generalized) continue;
    expect_scores(search(prepare({0x1p700 * wide.x, wide.y}), {penalties, kind}).scores,
                  search(prepare({0x1p60 * wide.x, wide.y}), {penalties, kind}).scores, kContract);
  }
}

}  // namespace
}  // namespace linreg::test::search_suite
