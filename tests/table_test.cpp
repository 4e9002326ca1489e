// The regression table, in C++ and C. The command's tests cover its remarks.
#include <linreg/linreg.h>

#include "support/place.hpp"

namespace linreg::test {
namespace {

// By hand: the slope is 6 / 10, and the residual squares are 2.4 of 6.
const std::vector<double> kX{1, 2, 3, 4, 5};
const std::vector<double> kY{2, 4, 5, 4, 5};
constexpr const char* kTable =
    "Regression of speed\n"
    "\n"
    "                 Estimate   Std. error         t    P(>|t|)           5 %          95 %\n"
    "(intercept)           2.2      0.93808     2.345      0.101   -0.00765059       4.40765\n"
    "時間                  0.6      0.28284     2.121      0.124    -0.0656317       1.26563\n"
    "\n"
    "R² 0.6, adjusted 0.466667. Residual standard deviation 0.894427 on 3 degrees of freedom.\n"
    "F 4.5, p 0.124. Log-likelihood -5.25977, AIC 14.5195, BIC 13.7384.\n"
    "5 rows used.\n";

TEST(Table, HasTheStatisticsUnderTheirNames) {
  EXPECT_EQ(table(summarize(column(kX), column(kY), {}, {.confidence = 0.9}), {{"時間"}, {"speed"}}), kTable);
}

TEST(Table, UnderARidgeHasEstimatesAloneAndNamesOfItsOwn) {
  const std::vector<std::uint8_t> keep{1, 1, 1, 0, 0};
  // The slope is 25 / (14 + 11), and the residual squares are 9 of 45.
  EXPECT_EQ(table(summarize(column(kX), column(kY), {.ridge = 11, .intercept = false, .mask = mask(keep)})),
            "Regression of y\n\n"
            "                 Estimate\n"
            "x0                      1\n\n"
            "R² 0.8.\n"
            "3 rows used; 2 left out by the mask or for a weight of zero.\n"
            "There is no constant, so R² and F measure the target about zero.\n"
            "A penalised fit has no standard errors or tests.\n");
}

TEST(Table, RefusesWhatDoesNotFitAndSpellsOutControlCharacters) {
  Summary summary = summarize(column(kX), column(kY));
  EXPECT_NE(table(summary, {{"a\x1b"}}).find("\na\\x1b "), std::string::npos);
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "1 column, but the table was given 2 names", [&] {
    (void)table(summary, {{"a", "b"}});
  }));
  summary.p_values.coefficients.clear();
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "incomplete", [&] { (void)table(summary); }));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "incomplete", [] { (void)table({}); }));
}

TEST(Table, InCIsSizedFirstAndHonoursMasksAndNarrowLabels) {
  const std::vector<double> x{1, 2, NAN, 3, 4, 5};
  const std::vector<double> y{2, 4, NAN, 5, 4, 5};
  const std::vector<std::int32_t> keep{-1, 1, 0, 1, 1, 1};
  const std::vector<std::int32_t> clusters{-4, -4, 0, 9, 9, 1};
  linreg_options options{};
  options.size = sizeof options;
  options.mask = {keep.data(), 6, sizeof(std::int32_t), LINREG_HOST, 0};
  linreg_summary_options wanted{};
  wanted.size = sizeof wanted;
  wanted.covariance = LINREG_CLUSTER;
  wanted.clusters = linreg_labels32(clusters.data(), 6, LINREG_HOST);
  linreg_result* made = nullptr;
  ASSERT_EQ(
      linreg_summarize(linreg_col_major(x.data(), 6, 1), linreg_col_major(y.data(), 6, 1), &options, &wanted, &made),
      LINREG_OK);
  const std::shared_ptr<linreg_result> summary(made, linreg_result_free);

  const char* const name = "time";
  linreg_table_options names{sizeof names, &name, 1, nullptr, 0};
  std::size_t size = 0;
  ASSERT_EQ(linreg_table(made, &names, nullptr, &size), LINREG_OK);
  std::string text(size--, '?');
  EXPECT_EQ(linreg_table(made, &names, text.data(), &size), LINREG_INVALID_ARGUMENT);
  ASSERT_EQ(linreg_table(made, &names, text.data(), &++size), LINREG_OK);
  const std::vector<Index> wide(clusters.begin(), clusters.end());
  const Summary in_cpp = summarize(column(x), column(y), {.mask = mask(keep)}, {Covariance::cluster, labels(wide)});
  EXPECT_EQ(text, table(in_cpp, {{"time"}}) + '\0');
  names.feature_count = 0;
  EXPECT_EQ(linreg_table(made, &names, nullptr, &size), LINREG_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace linreg::test
