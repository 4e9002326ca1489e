// linreg as a guest in someone else's program: its C API, threads and floating-point settings.
#include <linreg/linreg.h>
#include <omp.h>

#include <cfenv>
#include <cstring>
#include <thread>

#include "support/fork.hpp"
#include "support/place.hpp"

namespace linreg::test {
namespace {

TEST(Guest, TrapsAndRoundingModesNeitherFireNorChange) {
  Problem problem = random_problem(60'000, 3);
  problem.x.col(1) *= 1e200;
  const Stored x(problem.x, {}, Memory::host);
  const Stored y(problem.y, {}, Memory::host);
  const Options options{.device = Device::cpu(7)};
  const std::vector<double> wanted = fit(x.view(), y.view(), {.device = Device::cpu(7)}).coefficients;

  // A thread of its own has an OpenMP pool of its own, which starts during the call.
  std::thread([&] {
    constexpr int kTraps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
    if (feenableexcept(kTraps) < 0) return;  // This processor has none.
    std::fesetround(FE_UPWARD);
    EXPECT_EQ(fit(x.view(), y.view(), options).coefficients, wanted);
    (void)descend(x.view(), y.view(), options, {.epochs = 1, .on_epoch = [&](const Epoch& /*epoch*/) {
                                                  EXPECT_EQ(fegetexcept(), kTraps);
                                                  return true;
                                                }});
    EXPECT_EQ(std::fetestexcept(kTraps), 0);
#pragma omp parallel num_threads(7)
    EXPECT_TRUE(fegetexcept() == kTraps && std::fegetround() == FE_UPWARD);
  }).join();
}

// The number of threads fixes the order of the sums, so the last bits of a fit tell how many it took.
TEST(Guest, InsideAParallelRegionItTakesOneThread) {
  const Problem problem = random_problem(60'000, 7);
  const auto fit_on = [&](const Device& device) {
    return fit(col_major(problem.x.data(), 60'000, 7), column(problem.y.data(), 60'000), {.device = device});
  };
  const Result on_one = fit_on(Device::cpu(1));
  ASSERT_NE(fit_on(Device::cpu(4)).coefficients, on_one.coefficients);
  const Model wanted = oracle_fit(problem);

  const int levels = omp_get_max_active_levels();
  omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
  {
    omp_set_num_threads(4);  // What a nested region would get.
    EXPECT_EQ(Device::cpu().description().find("1 thread,"), 0);
    for (const Device& device : {Device::cpu(), Device()}) {
      const Result got = fit_on(device);
      EXPECT_EQ(got.coefficients, on_one.coefficients);
      EXPECT_LT(contract_error(problem, got, wanted), 1e-13);
    }
  }
  omp_set_max_active_levels(levels);
}

TEST(Guest, AForkedChildKeepsItsThreadsAndItsBits) {
  const Problem problem = random_problem(60'000, 7);
  const auto fitted = [&] {
    return fit(col_major(problem.x.data(), 60'000, 7), column(problem.y), {.device = Device::cpu(3)}).coefficients;
  };
  const Model wanted = oracle_fit(problem);
  EXPECT_TRUE(holds_in_forked_child([&] { return relative_error(fitted(), wanted.coefficients) < 1e-13; }));
  const std::vector<double> in_parent = fitted();
  EXPECT_TRUE(holds_in_forked_child([&] { return fitted() == in_parent; }));
}

class CApi : public testing::Test {
 protected:
  void TearDown() override { linreg_result_free(result_); }

  [[nodiscard]] std::vector<double> get(const char* name) const {
    linreg_view view{};
    EXPECT_EQ(linreg_get(result_, name, &view), LINREG_OK) << linreg_last_error();
    return {static_cast<const double*>(view.data), static_cast<const double*>(view.data) + view.rows};
  }

  Problem problem_ = random_problem(50, 3, 1, true);
  linreg_view x_ = linreg_col_major(problem_.x.data(), 50, 3);
  linreg_view y_ = linreg_col_major(problem_.y.data(), 50, 1);
  linreg_result* result_ = nullptr;
};

TEST_F(CApi, ResultsAreThoseOfCpp) {
  problem_.x.col(2) = problem_.x.col(0);
  linreg_options options{};
  options.size = sizeof options;
  options.no_intercept = 1;
  options.weights = linreg_col_major(problem_.weights.data(), 50, 1);
  linreg_summary_options summary{};
  summary.size = sizeof summary;
  summary.covariance = LINREG_HC2;
  summary.confidence = 0.5;
  ASSERT_EQ(linreg_summarize(x_, y_, &options, &summary, &result_), LINREG_OK);
  const Summary wanted =
      summarize(col_major(problem_.x.data(), 50, 3), column(problem_.y),
                {.intercept = false, .weights = column(problem_.weights)}, {Covariance::hc2, {}, 0.5});
  EXPECT_EQ(get("coefficients"), wanted.coefficients);
  EXPECT_EQ(get("upper.coefficients")[1], wanted.upper.coefficients[1]);
  EXPECT_EQ(get("rank"), std::vector{2.0});
  EXPECT_EQ(get("dependencies.columns"), (std::vector{0.0, 2.0}));
}

TEST_F(CApi, ACallbackCanStopADescent) {
  int calls = 0;
  const auto on_epoch = [](int64_t epoch, double /*loss*/, const linreg_model* model, void* context) {
    *static_cast<int*>(context) += static_cast<int>(model->features);
    return epoch == 2 ? 1 : 0;
  };
  const linreg_descent_options descent{sizeof descent, 0.01, 50, 0, 0, 0, on_epoch, &calls};
  ASSERT_EQ(linreg_descend(x_, y_, nullptr, &descent, &result_), LINREG_OK);
  EXPECT_EQ(calls, 6);
  EXPECT_EQ(get("losses").size(), 2);
}

TEST_F(CApi, OptionsMayBeShorterOrLongerThanOurs) {
  struct {
    linreg_options known;
    double later;
  } options{};
  options.known.ridge = 9;
  options.known.rank_tolerance = -1;
  EXPECT_EQ(linreg_fit(x_, y_, &options.known, &result_), LINREG_INVALID_ARGUMENT);
  EXPECT_NE(std::strstr(linreg_last_error(), "`size`"), nullptr);
  options.known.size = offsetof(linreg_options, rank_tolerance);
  ASSERT_EQ(linreg_fit(x_, y_, &options.known, &result_), LINREG_OK);
  const std::vector<double> wanted = get("coefficients");
  EXPECT_LT(relative_error(wanted, oracle_fit({problem_.x, problem_.y, {}, 9}).coefficients), 1e-15);

  options.known.rank_tolerance = 0;
  options.known.size = sizeof options;
  linreg_result_free(std::exchange(result_, nullptr));
  ASSERT_EQ(linreg_fit(x_, y_, &options.known, &result_), LINREG_OK);
  options.later = 1;
  EXPECT_EQ(linreg_fit(x_, y_, &options.known, &result_), LINREG_INVALID_ARGUMENT);
  EXPECT_EQ(get("coefficients"), wanted);
}

TEST_F(CApi, MistakesAreStatusesWithMessages) {
  const auto expect_refused = [](linreg_status status, const char* text) {
    EXPECT_EQ(status, LINREG_INVALID_ARGUMENT);
    EXPECT_NE(std::strstr(linreg_last_error(), text), nullptr) << linreg_last_error();
  };
  expect_refused(linreg_fit(x_, y_, nullptr, nullptr), "null");
  expect_refused(linreg_predict(x_, {nullptr, nullptr, 3, 1}, y_, nullptr), "null");
  expect_refused(linreg_accumulator_reset(nullptr), "null");
  ASSERT_EQ(linreg_fit(x_, y_, nullptr, &result_), LINREG_OK);
  expect_refused(linreg_get(result_, "slopes", &y_), "it has coefficients");
  expect_refused(linreg_intervals(x_, result_, LINREG_CONFIDENCE, 0.9, y_, nullptr), "must come from a summary");
  x_.type = 7;
  expect_refused(linreg_fit(x_, y_, nullptr, &result_), "unknown type");
}

}  // namespace
}  // namespace linreg::test
