// Newey-West errors, two-way clusters, Durbin-Watson and joint tests, against their formulas in extended precision.
#include <linreg/linreg.h>

#include <Eigen/LU>
#include <map>

#include "support/place.hpp"

namespace linreg::test::series_suite {
namespace {

LINREG_SUITE(Series, all_places());

using Exact = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;

/// The predictors are [X 1], and only the rows with weight are kept.
struct Textbook {
  explicit Textbook(const Problem& whole) {
    for (Index i = 0; i < whole.x.rows(); ++i) {
      if (whole.weights.size() == 0 || whole.weights[i] > 0) kept.push_back(i);
    }
    const Problem problem = whole.rows(kept);
    n = problem.x.rows();
    z.setOnes(n, problem.x.cols() + 1).leftCols(problem.x.cols()) = problem.x.cast<long double>();
    Exact y = problem.y.cast<long double>();
    for (Index i = 0; i < problem.weights.size(); ++i) {
      z.row(i) *= std::sqrt(static_cast<long double>(problem.weights[i]));
      y.row(i) *= std::sqrt(static_cast<long double>(problem.weights[i]));
    }
    bread = z.transpose().lazyProduct(z).eval().inverse();
    c = bread.lazyProduct(z.transpose().lazyProduct(y).eval());
    r = y - z.lazyProduct(c);
  }

  [[nodiscard]] Exact sandwich(const Exact& meat) const {
    return bread.lazyProduct(meat).eval().lazyProduct(bread) / static_cast<long double>(n - z.cols());
  }

  [[nodiscard]] Exact newey_west(Index t, Index lags) const {
    const Exact u = r.col(t).asDiagonal() * z;
    Exact meat = u.transpose().lazyProduct(u);
    for (Index l = 1; l <= lags; ++l) {
      const Exact lagged = u.topRows(n - l).transpose().lazyProduct(u.bottomRows(n - l));
      meat += (lagged + lagged.transpose()) * (1 - static_cast<long double>(l) / (lags + 1));
    }
    return sandwich(meat) * n;
  }

  [[nodiscard]] Exact two_way(Index t, const std::vector<Index>& first, const std::vector<Index>& second) const {
    Exact meat = Exact::Zero(z.cols(), z.cols());
    long double fewest = n;
    for (const int way : {0, 1, 2}) {
      std::map<std::pair<Index, Index>, Exact> sums;
      for (Index i = 0; i < n; ++i) {
        const std::pair label(way == 1 ? 0 : first[kept[i]], way == 0 ? 0 : second[kept[i]]);
        sums.try_emplace(label, Exact::Zero(1, z.cols())).first->second += z.row(i) * r(i, t);
      }
      for (const auto& [label, sum] : sums) meat += sum.transpose().lazyProduct(sum) * (way == 2 ? -1 : 1);
      fewest = std::min<long double>(fewest, sums.size());
    }
    return sandwich(meat) * (n - 1) * fewest / (fewest - 1);
  }

  [[nodiscard]] double durbin_watson(Index t) const {
    return static_cast<double>((r.col(t).head(n - 1) - r.col(t).tail(n - 1)).squaredNorm() / r.col(t).squaredNorm());
  }

  std::vector<Index> kept;
  Index n;
  Exact z, bread, c, r;
};

void expect_covariance(const Summary& summary, Index t, const Exact& wanted) {
  const std::vector<double> got = covariance(summary, t);
  for (Index i = 0; i < wanted.rows(); ++i) {
    for (Index j = 0; j < wanted.rows(); ++j) {
      const auto size = static_cast<double>(std::sqrt(wanted(i, i) * wanted(j, j)));
      if (std::isnan(size) || wanted(i, i) < 0) {
        EXPECT_TRUE(std::isnan(got[i * wanted.rows() + j]));
      } else {
        EXPECT_NEAR(got[i * wanted.rows() + j], static_cast<double>(wanted(i, j)), 1e-10 * size) << i << ", " << j;
      }
    }
  }
}

Summary summary_of(const Call& call, const SummaryOptions& wanted = {}) {
  return summarize(call.x.view(), call.y.view(), call.options, wanted);
}

TEST_P(Series, NeweyWestMatchesItsFormulaForAnyLags) {
  // The longest takes several chunks on the host.
  for (const auto& [n, lags] : {std::pair<Index, Index>{60, 0}, {60, 1}, {60, 59}, {1300, 70}, {9001, 3}}) {
    SCOPED_TRACE(testing::Message() << n << " rows, " << lags << " lags");
    Problem problem = random_problem(n, 3, 2, n == 1300);
    for (Index i = 1; i < n; ++i) problem.y(i, 0) += problem.y(i - 1, 0) / 2;
    if (n == 1300) problem.weights.segment(400, 90).setZero();
    const Textbook textbook(problem);
    const Summary summary = summary_of(prepare(problem), {.covariance = Covariance::hac, .lags = lags});
    EXPECT_EQ(summary.lags, lags);
    EXPECT_EQ(summary.passes, summary_of(prepare(problem)).passes + 1);
    for (const Index t : {0, 1}) {
      expect_covariance(summary, t, textbook.newey_west(t, lags));
      EXPECT_NEAR(summary.durbin_watson[t], textbook.durbin_watson(t), 1e-10);
    }
  }
}

TEST_P(Series, RowsThatAMaskLeavesOutAreAbsentFromTheLags) {
  Problem problem = random_problem(200, 2);
  problem.weights.setOnes(200);
  std::vector<std::uint8_t> keep(200, 1);
  for (const Index i : {0, 7, 8, 199}) problem.weights[i] = keep[i] = 0;
  const Textbook textbook(problem);
  problem.weights.resize(0);
  problem.x(7, 1) = problem.y(0, 0) = NAN;
  Call call = prepare(problem);
  call.options.mask = mask(keep);
  const Summary summary = summary_of(call, {.covariance = Covariance::hac});
  EXPECT_EQ(summary.lags, 4);
  expect_covariance(summary, 0, textbook.newey_west(0, 4));
  EXPECT_NEAR(summary_of(call, {.durbin_watson = true}).durbin_watson.at(0), textbook.durbin_watson(0), 1e-10);
  EXPECT_TRUE(summary_of(call).durbin_watson.empty());
}

TEST_P(Series, RowsThatComeInBlocksAreOneSeries) {
  if (GetParam().kind != DeviceKind::cuda || GetParam().memory != Memory::host) GTEST_SKIP();
  const Problem problem = random_problem(40'000, 2);
  Call call = prepare(problem);
  call.options.device = Device::cuda(0, nullptr, 1 << 20);
  expect_covariance(summary_of(call, {.covariance = Covariance::hac, .lags = 5}), 0,
                    Textbook(problem).newey_west(0, 5));
}

TEST_P(Series, TwoWayClustersMatchTheirFormulaEvenIfItIsIndefinite) {
  for (const Index levels : {3, 23}) {
    const Problem problem = random_problem(500, 6, 2, true);
    std::vector<Index> first(500), second(500);
    for (Index i = 0; i < 500; ++i) {
      first[i] = i * i % 499 % levels * (Index{1} << 58) - 5;
      second[i] = -(i % (levels + 1));
    }
    const StoredLabels one(first, GetParam().memory), other(second, GetParam().memory);
    const Summary summary = summary_of(
        prepare(problem), {.covariance = Covariance::cluster, .clusters = one.labels, .second_clusters = other.labels});
    EXPECT_EQ(summary.df_test, static_cast<double>(levels - 1));
    EXPECT_EQ(summary.cluster_counts, (std::vector{summary.df_test + 1, summary.df_test + 2}));
    bool has_negative = false;
    for (const Index t : {0, 1}) {
      const Exact wanted = Textbook(problem).two_way(t, first, second);
      has_negative = has_negative || wanted.diagonal().minCoeff() < 0;
      expect_covariance(summary, t, wanted);
    }
    EXPECT_EQ(has_reason(summary.reasons, Reason::negative_variance), has_negative);
  }
}

TEST_P(Series, AJointTestIsWaldsUnderTheChosenCovariance) {
  const Problem problem = random_problem(300, 3, 2);
  const Textbook textbook(problem);
  const Matrix restrictions{{1, -2, 0, 0}, {0, 0, 3, 1}};
  const std::vector<double> values{0.5, -1};
  const Exact rows = restrictions.cast<long double>();
  const Exact misses = rows.lazyProduct(textbook.c.col(1)) - Vector::Map(values.data(), 2).cast<long double>();
  for (const bool is_robust : {false, true}) {
    const Summary summary = summary_of(prepare(problem), {is_robust ? Covariance::hac : Covariance::classical});
    const Exact all =
        is_robust ? textbook.newey_west(1, summary.lags) : textbook.bread * textbook.r.col(1).squaredNorm() / 296;
    const Exact inverse = rows.lazyProduct(all).eval().lazyProduct(rows.transpose()).eval().inverse();
    const auto wanted = static_cast<double>(misses.cwiseProduct(inverse.lazyProduct(misses)).sum() / 2);
    const JointTest test = joint_test(summary, col_major(restrictions.data(), 2, 4), values, 1);
    EXPECT_NEAR(test.f_statistic, wanted, 1e-10 * wanted);
    EXPECT_EQ(test.df_numerator, 2);
    EXPECT_EQ(test.df_denominator, 296);
    const char* const text = "a - 2 * I(a**2) = 1 / 2, 3*`b c` + (intercept) = -1, 2 * (a - 0.5) == 4 * I(a ** 2)";
    const JointTest read = joint_test(summary, text, {"a", "I(a ** 2)", "b c"}, 1);
    EXPECT_EQ(read.f_statistic, test.f_statistic);
    EXPECT_EQ(read.df_numerator, 2);
    const JointTest every = joint_test(summary, "a = b = c = 0", {"a", "b", "c"});
    EXPECT_NEAR(every.f_statistic, summary.f_statistic[0], 1e-10 * summary.f_statistic[0]);
    EXPECT_NEAR(joint_test(summary, "b", {"a", "b", "c"}).p_value, summary.p_values.coefficients[1], 1e-12);
  }
}

TEST(JointTests, OnlyEstimableSumsOfDependentColumnsHaveATest) {
  Problem problem = random_problem(90, 4);
  for (Index i = 0; i < 90; ++i) problem.x.row(i).head(3) << (i % 3 == 0), (i % 3 == 1), (i % 3 == 2);
  const MatrixView x = col_major(problem.x.data(), 90, 4);
  const MatrixView y = col_major(problem.y.data(), 90, 1);
  const Summary full = summarize(x, y);
  const double wanted = joint_test(summarize(x.slice_cols(1, 3), y), "b, c", {"b", "c", "d"}).f_statistic;
  EXPECT_NEAR(joint_test(full, "a = b = c", {"a", "b", "c", "d"}).f_statistic, wanted, 1e-10 * wanted);
  const JointTest unknown = joint_test(full, "a = 0", {"a", "b", "c", "d"});
  EXPECT_TRUE(std::isnan(unknown.f_statistic) && has_reason(unknown.reasons, Reason::dependent_columns));
  EXPECT_TRUE(
      has_reason(joint_test(summarize(x, y, {.ridge = 1}), "d", {"a", "b", "c", "d"}).reasons, Reason::penalised));
}

TEST(JointTests, BadRestrictionsAndOptionsAreRefused) {
  const Problem problem = random_problem(30, 2);
  const MatrixView x = col_major(problem.x.data(), 30, 2);
  const MatrixView y = col_major(problem.y.data(), 30, 1);
  const Summary summary = summarize(x, y, {.intercept = false});
  constexpr auto kCode = ErrorCode::invalid_argument;
  const std::pair<std::string, std::string> cases[] = {
      {"sise = 1", R"(no term "sise" (the nearest is "size"), at character 1)"},
      {"size = zone", R"(the nearest is "zone[T.b]"), at character 8)"},
      {"size = 1, size = 2", "contradict"},
      {"size * size = 1", "linear"},
      {"size 2", "at character 6"},
      {"size =", "missing"},
      {"", "missing"},
      {"1 = 1", "no term"},
      {"size / 0", "divided by zero"},
      {"size = 1e999", "out of range"},
      {"`size = 1", "backtick"},
      {"(size = 1", "parenthesis"},
      {std::string(5000, '('), "nested"},
      {"intercept = 1", "none was fitted"}};
  for (const auto& [text, words] : cases)
    EXPECT_TRUE(refuses(kCode, words, [&, &text = text] { (void)joint_test(summary, text, {"size", "zone[T.b]"}); }));
  EXPECT_TRUE(refuses(kCode, "2 columns", [&] { (void)joint_test(summary, y); }));
  EXPECT_TRUE(refuses(kCode, "no target 1", [&] { (void)joint_test(summary, x, {}, 1); }));
  EXPECT_TRUE(
      refuses(kCode, "0 to 29", [&] { (void)summarize(x, y, {}, {.covariance = Covariance::hac, .lags = 30}); }));
  EXPECT_TRUE(refuses(kCode, "lags are given", [&] { (void)summarize(x, y, {}, {.lags = 1}); }));
  Accumulator stream(2);
  stream.add(x, y);
  EXPECT_TRUE(refuses(kCode, "needs the rows", [&] { (void)stream.summarize({}, {.durbin_watson = true}); }));
}

TEST(JointTests, CGivesWhatCppDoes) {
  const Problem problem = random_problem(50, 2);
  linreg_summary_options wanted{};
  wanted.size = sizeof wanted;
  wanted.covariance = LINREG_HAC;
  wanted.lags = 2;
  linreg_result* summary = nullptr;
  ASSERT_EQ(linreg_summarize(linreg_col_major(problem.x.data(), 50, 2), linreg_col_major(problem.y.data(), 50, 1),
                             nullptr, &wanted, &summary),
            LINREG_OK);
  const double row[] = {1, -1};
  linreg_test_result test{};
  EXPECT_EQ(linreg_joint_test(summary, linreg_row_major(row, 1, 2), row, 0, &test), LINREG_OK);
  linreg_result_free(summary);
  const Summary same = summarize(col_major(problem.x.data(), 50, 2), col_major(problem.y.data(), 50, 1), {},
                                 {.covariance = Covariance::hac, .lags = 2});
  EXPECT_EQ(test.f_statistic, joint_test(same, row_major(row, 1, 2), {1}).f_statistic);
}

}  // namespace
}  // namespace linreg::test::series_suite
