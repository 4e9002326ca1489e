// An intercept with no features is the weighted mean, and has the statistics of one.
#include "support/place.hpp"

namespace linreg::test::intercept_only_suite {
namespace {

LINREG_SUITE(InterceptOnly, all_places());

MatrixView no_columns(Index rows) { return row_major(static_cast<const double*>(nullptr), rows, 0); }

struct Mean {
  explicit Mean(const Problem& problem)
      : weight(problem.weights.sum()),
        value(problem.weights.dot(problem.y.col(0)) / weight),
        residuals(problem.y.col(0).array() - value),
        n(static_cast<double>((problem.weights.array() > 0).count())),
        variance(problem.weights.dot(residuals.cwiseAbs2()) / (n - 1)),
        error(std::sqrt(variance / weight)) {}

  double weight, value;
  Vector residuals;
  double n, variance, error;
};

TEST_P(InterceptOnly, FitsSummariesPredictionsAndStreamsAreThoseOfTheMean) {
  for (const Index n : {5, 3000}) {
    const Problem problem = random_problem(n, 1, 2, true);
    const Mean mean(problem);
    const Call call = prepare(problem);
    const MatrixView x = no_columns(n);
    EXPECT_NEAR(fit(x, call.y.view(), call.options).intercepts[0], mean.value, 1e-13);
    Accumulator stream(0, 2);
    stream.add(x, call.y.view(), call.options.weights, device_);
    for (const Summary& got :
         {summarize(x, call.y.view(), call.options), Accumulator::load(stream.save()).summarize()}) {
      EXPECT_TRUE(got.coefficients.empty());
      EXPECT_NEAR(got.std_errors.intercepts[0], mean.error, 1e-13);
      EXPECT_NEAR(covariance(got).at(0), mean.error * mean.error, 1e-13);
      EXPECT_EQ(got.r_squared[0], 0);
      EXPECT_EQ(got.reasons, static_cast<Index>(Reason::no_features));
      const Stored out(Matrix::Zero(3, 4), {}, GetParam().memory);
      predict(no_columns(3), got, out.view().slice_cols(0, 2), device_);
      EXPECT_NEAR(out.read()(2, 0), mean.value, 1e-13);
      intervals(no_columns(3), got, Interval::prediction, 0.95, out.view(), device_);
      EXPECT_NEAR(out.read()(2, 1) - mean.value, (got.upper.intercepts[0] - mean.value) * std::sqrt(1 + mean.n), 1e-10);
    }
    const Summary robust = summarize(x, call.y.view(), call.options, {Covariance::hc0});
    EXPECT_NEAR(robust.std_errors.intercepts[0], problem.weights.cwiseProduct(mean.residuals).norm() / mean.weight,
                1e-13);
    EXPECT_NEAR(gradient(x, call.y.view(), robust, call.options).intercepts[0], 0, 1e-12);
  }
}

TEST_P(InterceptOnly, GroupsGetTheirMeans) {
  const Problem problem = random_problem(60, 1, 1, true);
  const Call call = prepare(problem);
  std::vector<Index> groups(60);
  std::vector<Index> odd;
  for (Index i = 1; i < 60; i += 2) groups[odd.emplace_back(i)] = 1;
  const StoredLabels held(groups, GetParam().memory);
  const GroupFits fits =
      fit_groups(no_columns(60), call.y.view(), {.labels = held.labels, .statistics = true}, call.options);
  const auto second = [](const MatrixView& view) { return static_cast<const double*>(view.data)[view.row_stride]; };
  const Mean mean(problem.rows(odd));
  EXPECT_NEAR(second(fits.intercepts), mean.value, 1e-13);
  EXPECT_NEAR(second(fits.intercept_std_errors), mean.error, 1e-13);
  EXPECT_NEAR(second(fits.r_squared), 0, 1e-15);
  EXPECT_GT(summarize(no_columns(60), call.y.view(), call.options, {Covariance::cluster, held.labels})
                .std_errors.intercepts[0],
            0);
}

TEST_P(InterceptOnly, CallsThatNeedAFeatureSaySo) {
  const Call call = prepare(random_problem(9, 1));
  const auto refused = [](const std::function<void()>& attempt) {
    return refuses(ErrorCode::invalid_argument, "X has no columns", attempt);
  };
  EXPECT_TRUE(refused([&] { (void)fit(no_columns(9), call.y.view(), {.intercept = false}); }));
  EXPECT_TRUE(refused([&] { (void)Accumulator(0).solve({.intercept = false}); }));
  EXPECT_TRUE(refused([&] { (void)fit_ridge(no_columns(9), call.y.view()); }));
  EXPECT_TRUE(refused([&] { (void)descend(no_columns(9), call.y.view()); }));
}

}  // namespace
}  // namespace linreg::test::intercept_only_suite
