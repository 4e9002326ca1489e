#include <nlohmann/json.hpp>
#include <numeric>

#include "support/place.hpp"

namespace linreg::test::descent_suite {
namespace {

LINREG_SUITE(WorkedExample, all_places());
LINREG_SUITE(Descent, main_places());

void expect_digits(const Model& got, const Model& wanted, double tolerance) {
  ASSERT_EQ(got.coefficients.size(), wanted.coefficients.size());
  for (std::size_t j = 0; j < got.coefficients.size(); ++j) {
    EXPECT_NEAR(got.coefficients[j], wanted.coefficients[j], tolerance * std::abs(wanted.coefficients[j])) << j;
  }
  EXPECT_LE(relative_error(got.intercepts, wanted.intercepts), tolerance);
}

void take_step(Model& model, const Gradient& slope, double rate) {
  for (std::size_t j = 0; j < model.coefficients.size(); ++j) model.coefficients[j] -= rate * slope.coefficients[j];
  for (std::size_t t = 0; t < model.intercepts.size(); ++t) model.intercepts[t] -= rate * slope.intercepts[t];
}

TEST_P(WorkedExample, MatchesTheExpectedValues) {
  const nlohmann::json expected = read_json(own_data("worked-example/expected.json"));
  Problem problem = read_problem(own_data("worked-example/data.csv"));
  expect_digits(solve(problem), to_model(expected.at("closed_form")), 1e-15);

  const Gradient at_zero = slope(problem, {{0, 0}, {0}});
  const nlohmann::json& wanted = expected.at("at_zero");
  expect_digits({at_zero.coefficients, at_zero.intercepts}, {wanted.at("gradient"), {wanted.at("intercept_gradient")}},
                1e-13);
  EXPECT_LT(relative_error(at_zero.mean_squared_errors, {wanted.at("mse")}), 1e-14);

  for (const Index epochs : {10, 1000}) {
    for (const bool forced : {false, true}) {
      const DescentResult got =
          walk(problem, {.learning_rate = 0.1, .epochs = epochs, .force_gradient_kernel = forced});
      expect_digits(got, to_model(expected.at("descent_rate_0.1_epochs_" + std::to_string(epochs))), 1e-12);
      EXPECT_EQ(got.losses.size(), epochs);
      EXPECT_EQ(got.passes > epochs, forced);
      EXPECT_EQ(got.stop_reason, epochs == 10 ? StopReason::epoch_limit : StopReason::converged);
    }
  }
  problem.ridge = 1;
  expect_digits(solve(problem), to_model(expected.at("ridge_1")), 1e-15);
}

TEST_P(Descent, AGivenRateGivesTheTextbookIteratesAndLosses) {
  for (const bool intercept : {true, false}) {
    Problem problem = random_problem(333, 4, 2, true);
    problem.ridge = 20;
    problem.intercept = intercept;
    Model wanted{std::vector<double>(8), {0, 0}};
    std::vector<double> losses;
    for (int epoch = 0; epoch < 25; ++epoch) {
      take_step(wanted, oracle_gradient(problem, wanted), 0.05);
      losses.push_back(oracle_gradient(problem, wanted).loss);
    }
    for (const bool forced : {false, true}) {
      const DescentResult got = walk(problem, {.learning_rate = 0.05, .epochs = 25, .force_gradient_kernel = forced});
      expect_digits(got, wanted, 1e-12);
      EXPECT_LT(relative_error(got.losses, losses), 1e-13);
    }
  }
}

TEST_P(Descent, AnEpochOfMiniBatchesIsOneStepOnEachInSomeOrder) {
  for (const auto& [d, k] : {std::pair<Index, Index>{3, 1}, {3, 9}, {19, 1}}) {
    Problem problem = random_problem(250, d, k);
    problem.ridge = 5;
    const double rate = d > 3 ? 1e-4 : 0.1;
    const DescentResult got = walk(problem, {.learning_rate = rate, .epochs = 1, .batch_size = 100});
    double closest = INFINITY;
    std::vector<Index> order{0, 100, 200};
    do {
      Model model{std::vector<double>(d * k), std::vector<double>(k)};
      for (const Index first : order) {
        std::vector<Index> rows(std::min<Index>(100, 250 - first));
        std::iota(rows.begin(), rows.end(), first);
        const auto count = static_cast<double>(rows.size());
        Problem batch = problem.rows(rows);
        batch.ridge *= count / 250;
        take_step(model, oracle_gradient(batch, model), rate * count / 100);  // A short batch takes a short step.
      }
      closest = std::min(closest, relative_error(got.coefficients, model.coefficients));
    } while (std::ranges::next_permutation(order).found);
    EXPECT_LT(closest, 1e-13);
  }
}

TEST_P(Descent, TheGradientTakesFewRowsAndManyTargets) {
  for (const auto& [n, d, k] : {std::array<Index, 3>{7, 9, 1}, {8, 9, 1}, {13, 300, 1}, {163, 11, 1}, {6, 2500, 70}}) {
    for (const Storage storage : kStorages) {
      Problem problem = random_problem(n, d, k, storage.type == ElementType::f32).stored_as(storage.type);
      problem.ridge = 2;
      const Model model = random_model(d, k);
      const Gradient got = slope(problem, model, storage);
      const Gradient wanted = oracle_gradient(problem, model);
      EXPECT_LT(relative_error(got.coefficients, wanted.coefficients), 1e-12) << n << " rows, " << storage;
      EXPECT_LT(relative_error(got.intercepts, wanted.intercepts), 1e-12);
      EXPECT_LT(relative_error(got.mean_squared_errors, wanted.mean_squared_errors), 1e-12);
      EXPECT_NEAR(got.loss, wanted.loss, 1e-12 * wanted.loss);
    }
  }
}

TEST_P(Descent, MiniBatchesFollowTheSeedAndApproachTheMinimum) {
  const Problem problem = read_problem(own_data("worked-example/data.csv"));
  DescentOptions descent{.learning_rate = 0.02, .epochs = 60, .batch_size = 16, .seed = 4};
  const DescentResult first = walk(problem, descent);
  EXPECT_LT(first.losses.back(), 1.01 * oracle_gradient(problem, oracle_fit(problem)).loss);
  EXPECT_EQ(walk(problem, descent).coefficients, first.coefficients);
  descent.seed = 5;
  EXPECT_NE(walk(problem, descent).coefficients, first.coefficients);
}

TEST_P(Descent, WithoutARateItFindsTheClosedFormOnUnscaledData) {
  for (const double ridge : {0.0, 30.0}) {
    for (const bool forced : {false, true}) {
      Problem problem = random_problem(800, 9, 2, true);
      problem.x.col(1) = problem.x.col(1).array() * 1e5 + 1.7e9;
      problem.x.col(2) *= 1e-4;
      problem.x.col(4) = problem.x.col(3) + 1e-3 * problem.x.col(4);
      problem.x.col(8) = problem.x.col(0) + problem.x.col(7);
      problem.ridge = ridge;
      const DescentResult got = walk(problem, {.force_gradient_kernel = forced});
      expect_digits(got, solve(problem), 1e-7);
      EXPECT_EQ(got.stop_reason, StopReason::converged);
      EXPECT_NEAR(got.losses.back(), oracle_gradient(problem, got).loss, 1e-9);
    }
  }
}

TEST_P(Descent, WithoutARateItFindsTheClosedFormOnARealTable) {
  LINREG_NEEDS_FILE(reference_data("real/diabetes.tsv"));
  const Model wanted = to_model(read_json(reference_data("real/expected.json")).at("diabetes.tsv"));
  expect_digits(walk(read_problem(reference_data("real/diabetes.tsv")), {}), wanted, 1e-9);
}

TEST_P(Descent, WithoutARateItTakesMoreColumnsThanAreAnalysed) {
  Problem problem = random_problem(12, 2100);
  problem.ridge = 2;
  EXPECT_LT(contract_error(problem, walk(problem, {}), solve(problem)), 1e-9);
}

TEST_P(Descent, ARateThatDivergesIsAnErrorThatNamesAStableOne) {
  const Problem problem = random_problem(300, 7);
  for (const Index batch_size : {0, 50}) {
    for (const double rate : {0.2, 1e200}) {
      DescentOptions descent{.learning_rate = rate, .epochs = 40, .batch_size = batch_size};
      try {
        (void)walk(problem, descent);
        FAIL() << "no error at " << rate;
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), ErrorCode::diverged);
        const std::string message = error.what();
        descent.learning_rate = std::stod(message.substr(message.find(", and ") + 6));
      }
      const DescentResult stable = walk(problem, descent);
      EXPECT_LT(stable.losses.back(), stable.losses.front());
    }
  }
}

TEST_P(Descent, FailingToConvergeIsNeverSilent) {
  const Problem problem = random_problem(100, 6);
  EXPECT_TRUE(
      refuses(ErrorCode::not_converged, "did not converge", [&] { (void)walk(problem, {.learning_rate = 1e-9}); }));
  EXPECT_EQ(walk(problem, {.epochs = 2}).stop_reason, StopReason::epoch_limit);
}

TEST_P(Descent, TheCallbackSeesEachEpochAndCanStop) {
  const Problem problem = random_problem(100, 6);
  for (const std::optional<double> rate : {std::optional<double>(), std::optional(0.01)}) {
    std::vector<double> seen;
    const auto watch = [&](const Epoch& epoch) {
      EXPECT_NEAR(epoch.loss, oracle_gradient(problem, epoch.model).loss, 1e-12);
      seen.push_back(epoch.loss);
      return epoch.number < 3;
    };
    const DescentResult got = walk(problem, {.learning_rate = rate, .on_epoch = watch});
    EXPECT_EQ(got.stop_reason, StopReason::callback);
    EXPECT_EQ(got.losses, seen);
    EXPECT_EQ(seen.size(), 3);
  }
}

}  // namespace
}  // namespace linreg::test::descent_suite
