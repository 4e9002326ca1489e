// Each window against `summarize` on its rows.
#include <map>

#include "base/views.hpp"
#include "support/place.hpp"

namespace linreg::test::rolling_suite {
namespace {

LINREG_SUITE(Rolling, all_places());

std::vector<double> row_of(const MatrixView& view, Index row) {
  std::vector<double> values(view.cols);
  for (Index j = 0; j < view.cols; ++j) values[j] = element(view, row, j);
  return values;
}

void expect_alike(const std::vector<double>& got, const std::vector<double>& wanted, double floor = 0) {
  ASSERT_EQ(got.size(), wanted.size());
  for (std::size_t j = 0; j < got.size(); ++j) {
    EXPECT_EQ(std::isnan(got[j]), std::isnan(wanted[j])) << j;
    EXPECT_FALSE(std::abs(got[j] - wanted[j]) > 1e-8 * std::abs(wanted[j]) + floor) << got[j] << " for " << wanted[j];
  }
}

void expect_fit(const RollingFits& fits, Index row, const Problem& window) {
  SCOPED_TRACE(testing::Message() << "row " << row);
  const Index n = window.x.rows();
  EXPECT_EQ(element(fits.rows, row, 0), static_cast<double>(n));
  Options options{.ridge = window.ridge, .intercept = window.intercept, .device = Device::cpu(1)};
  if (window.weights.size() > 0) options.weights = col_major(window.weights.data(), n, 1);
  if (window.weights.size() > 0 && window.weights.isZero(0)) {
    EXPECT_EQ(element(fits.statuses, row, 0), static_cast<double>(GroupStatus::empty));
    EXPECT_TRUE(std::isnan(element(fits.intercepts, row, 0)));
    return;
  }
  const Summary wanted = summarize(col_major(window.x.data(), n, window.x.cols()),
                                   col_major(window.y.data(), n, window.y.cols()), options);
  EXPECT_LE(contract_error(window, {row_of(fits.coefficients, row), row_of(fits.intercepts, row)}, wanted), kContract);
  EXPECT_EQ(element(fits.ranks, row, 0), static_cast<double>(wanted.rank));
  if (fits.r_squared.cols == 0) return;
  expect_alike(row_of(fits.std_errors, row), wanted.std_errors.coefficients);
  expect_alike(row_of(fits.intercept_std_errors, row), wanted.std_errors.intercepts);
  expect_alike(row_of(fits.r_squared, row), wanted.r_squared, 1e-10);
  EXPECT_EQ(static_cast<Index>(element(fits.reasons, row, 0)),
            wanted.reasons & ~static_cast<Index>(Reason::no_features));
}

/// It compares one window in `every`.
void expect_windows(const Call& call, const Problem& problem, Index window, const RollingOptions& rolling,
                    const std::vector<Index>& labels = {}, Index every = 7) {
  const RollingFits fits = fit_rolling(call.x.view(), call.y.view(), window, rolling, call.options);
  ASSERT_EQ(fits.intercepts.rows, problem.x.rows());
  std::map<Index, std::vector<Index>> series;
  for (Index row = 0, seen = 0; row < problem.x.rows(); ++row) {
    std::vector<Index>& rows = series[labels.empty() ? 0 : labels[row]];
    rows.push_back(row);
    const Index past = std::ssize(rows) - window;
    if (past < 0 || past % rolling.step != 0) {
      ASSERT_TRUE(std::isnan(element(fits.intercepts, row, 0)) && element(fits.rows, row, 0) == 0) << row;
    } else if (seen++ % every == 0 || row + 1 == problem.x.rows()) {
      expect_fit(fits, row, problem.rows({rows.begin() + (rolling.expanding ? 0 : past), rows.end()}));
    }
  }
}

TEST_P(Rolling, EachWindowIsTheFitOfItsRows) {
  int turn = 0;
  for (const Index window : {2, 4, 9, 70, 333, 600, 601}) {
    const Storage storage = kStorages[++turn % kStorages.size()];
    SCOPED_TRACE(testing::Message() << "window " << window << ", " << storage);
    Problem problem = random_problem(window < 10 ? 80 : 600, 3, 1 + turn % 2, turn % 3 == 0).stored_as(storage.type);
    problem.intercept = turn != 4;
    problem.ridge = turn == 5 ? 30 : 0;
    expect_windows(prepare(problem, storage), problem, window, {.statistics = true});
  }
  const Problem mean{Matrix(50, 0), random_problem(50, 1).y};
  const Stored y(mean.y, {}, GetParam().memory);
  const RollingFits fits = fit_rolling(col_major(mean.x.data(), 50, 0), y.view(), 5, {}, {.device = device_});
  EXPECT_NEAR(element(fits.intercepts, 49, 0), mean.y.bottomRows(5).mean(), 1e-13 * mean.y.cwiseAbs().maxCoeff());
}

TEST_P(Rolling, WindowsExpandStepAndKeepToTheirGroups) {
  const Problem problem = random_problem(700, 2);
  std::vector<Index> labels(700);
  for (Index i = 0; i < 700; ++i) labels[i] = i % 50 == 0 ? 9 : -(i * i % 7 % 2);
  const StoredLabels stored(labels, GetParam().memory);
  for (const bool expanding : {false, true}) {
    for (const Index step : {1, 5, 100}) {
      SCOPED_TRACE(testing::Message() << expanding << ", step " << step);
      expect_windows(prepare(problem), problem, 80, {expanding, step}, {}, step == 1 ? 23 : 3);
      expect_windows(prepare(problem), problem, 20, {expanding, step, stored.labels}, labels, step == 1 ? 23 : 3);
    }
  }
}

TEST_P(Rolling, AnOutlierLeavesNoTraceOnceItHasGone) {
  Problem problem = random_problem(400, 3);
  const auto fit_all = [&](const Call& call) {
    return fit_rolling(call.x.view(), call.y.view(), 70, {.statistics = true}, call.options);
  };
  const RollingFits clean = fit_all(prepare(problem));
  EXPECT_EQ(clean.device, GetParam().kind);
  problem.x.row(150) *= 1e9;
  problem.y(151, 0) = 1e9;
  const RollingFits spoilt = fit_all(prepare(problem));
  for (Index row = 69; row < 400; ++row) {
    if (row >= 150 && row < 151 + 70) continue;
    ASSERT_EQ(row_of(spoilt.coefficients, row), row_of(clean.coefficients, row)) << row;
    ASSERT_EQ(row_of(spoilt.std_errors, row), row_of(clean.std_errors, row)) << row;
  }
  expect_windows(prepare(problem), problem, 70, {});
}

TEST_P(Rolling, HardWindowsAreAsAccurateAsFit) {
  for (const Index window : {40, 300}) {
    for (int kind = 0; kind < 5; ++kind) {
      SCOPED_TRACE(testing::Message() << "window " << window << ", kind " << kind);
      Problem problem = random_problem(window + 70, 3);
      const Index n = problem.x.rows();
      if (kind == 0) problem.x.col(2) = problem.x.col(1) + 1e-6 * problem.x.col(2);
      if (kind == 1) problem.x.col(2) = 2 * problem.x.col(0);
      if (kind == 2) problem.x.col(1) = Vector::NullaryExpr(n, [](Index i) { return i < 30 ? 0 : 0.1; });
      if (kind == 3) problem.x.col(0) = Vector::LinSpaced(n, 1.7e9, 1.7e9 + static_cast<double>(n - 1));
      if (kind == 4) problem.x.col(0).setOnes();
      problem.intercept = kind != 4;
      expect_windows(prepare(problem), problem, window, {.expanding = kind == 1 && window == 300, .statistics = true},
                     {}, 11);
    }
  }
}

TEST_P(Rolling, DependentColumnsGetTheFitOfLeastNorm) {
  for (int kind = 0; kind < 6; ++kind) {
    SCOPED_TRACE(testing::Message() << "kind " << kind);
    Problem problem = random_problem(150, 6, 1 + kind % 2, kind == 1);
    // The dummies of a category, whose first level is absent from some windows.
    for (Index i = 0; i < 150; ++i) {
      const Index level = i % 3 == 0 && (i < 20 || i > 120) ? 0 : 1 + i * i % 7 % 2;
      problem.x.row(i).head(2) << (level == 1 ? 1 : 0), (level == 2 ? 1 : 0);
    }
    if (kind > 0) problem.x.col(4) = problem.x.col(2) - 0.3 * problem.x.col(3);
    if (kind == 2) problem.x.col(5) *= 1e-9;
    if (kind == 3) problem.x(70, 4) += 1e-3;
    problem.intercept = kind != 4;
    problem.ridge = kind == 5 ? 10 : 0;
    for (const Index window : {5, 40}) {
      if (window > 5 || kind == 0) expect_windows(prepare(problem), problem, window, {.statistics = true});
    }
  }
}

TEST_P(Rolling, RelationsInF32OrUnlikeUnitsAreThoseOfFit) {
  for (const ElementType type : {ElementType::f32, ElementType::f64}) {
    Problem problem = random_problem(330, 4, 1, type == ElementType::f64);
    problem.x.col(3) = 0.3 * problem.x.col(0) - 0.7 * problem.x.col(1);
    problem.x.col(3) *= type == ElementType::f32 ? 1 : 1e3;
    problem.x(300, 3) += 1;  // The relation ends here.
    problem = problem.stored_as(type);
    for (const Index window : {20, 252}) expect_windows(prepare(problem, {type}), problem, window, {});
  }
}

TEST_P(Rolling, RowsThatAreLeftOutKeepTheirPlaces) {
  Problem problem = random_problem(200, 2, 1, true);
  std::vector<std::uint8_t> keep(200, 1);
  Problem given = problem;
  for (Index i = 0; i < 200; ++i) {
    if (i % 9 != 0 && (i < 100 || i > 130)) continue;
    problem.weights[i] = keep[i] = 0;
    given.x(i, 0) = given.weights[i] = NAN;
  }
  Call call = prepare(given);
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 0",
                      [&] { (void)fit_rolling(call.x.view(), call.y.view(), 20, {}, call.options); }));
  call.options.mask = mask(keep);
  expect_windows(call, problem, 20, {.statistics = true}, {}, 1);
}

TEST_P(Rolling, RowsThatDoNotFitTheGpuComeInPieces) {
  if (GetParam().kind != DeviceKind::cuda || GetParam().memory != Memory::host) GTEST_SKIP();
  const Problem problem = random_problem(50'000, 2);
  Call call = prepare(problem);
  call.options.device = Device::cuda(0, nullptr, 1 << 20);
  expect_windows(call, problem, 100, {.step = 3}, {}, 499);
}

TEST(RollingOptions, BadOnesAreRefused) {
  const std::vector<double> values{1, 2, 4};
  const std::vector<Index> two{0, 1};
  const MatrixView x = column(values);
  constexpr auto kCode = ErrorCode::invalid_argument;
  EXPECT_TRUE(refuses(kCode, "at least one row", [&] { (void)fit_rolling(x, x, 0); }));
  EXPECT_TRUE(refuses(kCode, "step", [&] { (void)fit_rolling(x, x, 2, {.step = 0}); }));
  EXPECT_TRUE(refuses(kCode, "2 labels", [&] { (void)fit_rolling(x, x, 2, {.labels = labels(two)}); }));
  constexpr Index kHuge = std::numeric_limits<Index>::max();
  EXPECT_TRUE(std::isnan(element(fit_rolling(x, x, kHuge, {.step = kHuge}).intercepts, 2, 0)));
}

}  // namespace
}  // namespace linreg::test::rolling_suite
