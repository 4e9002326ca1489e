// A kept factor gives new targets what a fit would, from one read of X where the data is easy.
#include <linreg/linreg.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "support/place.hpp"
#include "support/precise.hpp"

namespace linreg::test::factorization_suite {
namespace {

LINREG_SUITE(KeptPass, all_places());
LINREG_SUITE(KeptFactor, main_places());
LINREG_SUITE(KeptOnGpu, std::vector{main_places().front()});

Result solve_kept(const Call& call) { return Factorization(call.x.view(), call.options).solve(call.y.view()); }

TEST_P(KeptPass, EveryShapeAndLayoutTakesOneRead) {
  int turn = 0;
  for (const auto& [n, d] : {std::pair{7, 1}, {4300, 3}, {150, 6}, {1111, 8}, {517, 13}, {403, 37}, {301, 135}}) {
    for (const Layout layout : {Layout::row_major, Layout::col_major, Layout::padded_rows, Layout::scattered,
                                Layout::padded_columns, Layout::reversed}) {
      const Storage x{turn % 5 < 3 ? ElementType::f64 : ElementType::f32, layout};
      const Storage rest = kStorages[turn / 2 % 4];
      Problem problem = random_problem(n, d, std::array{1, 2, 1, 5, 3, 1, 11}[turn % 7], turn % 4 > 1);
      problem = problem.stored_as(x.type, rest.type);
      problem.ridge = turn++ % 5 == 1 ? 0.7 : 0;
      const Result got = solve_kept(prepare(problem, x, rest));
      SCOPED_TRACE(testing::Message() << n << " x " << d << ", " << problem.y.cols() << " targets, " << x);
      EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), 1e-13);
      EXPECT_EQ(got.passes, 1);
      EXPECT_EQ(got.device, GetParam().kind);
    }
  }
}

// Where columns take few values, rounding errors add up rather than cancel.
TEST_P(KeptFactor, LongRunsOfRepeatedValuesMeetTheContract) {
  std::mt19937_64 random(3);
  for (const Index d : {3, 12}) {
    for (const double gap : {0.3, 0.03}) {
      Matrix x = (random_matrix(2 * d, d, random).array() > 0).cast<double>() * 0.7;
      x.topRows(d).diagonal().array() += 2.1;
      x.col(1) = x.col(0) + gap * x.col(1);
      const Problem problem{x, x * random_matrix(d, 1, random) + random_matrix(x.rows(), 1, random) / 10};
      const Problem whole = problem.repeated((kEmulated ? 20'000 : 600'000) / x.rows());
      for (const Storage storage : {kStorages[0], kStorages[1]})
        EXPECT_LT(contract_error(problem, solve_kept(prepare(whole, storage)), oracle_fit(problem)), kContract) << d;
    }
  }
}

TEST_P(KeptPass, RowsOfWeightZeroMayHoldAnyFiniteValue) {
  for (const double unit : {1.0, 0x1p-500}) {
    for (const Index k : {1, 9}) {
      Problem clean = random_problem(301, 12, k, true);
      clean.x *= unit;
      clean.y *= unit;
      Problem marked = clean;
      marked.x.row(3).setConstant(1.7e308);
      marked.y.row(20).setConstant(-1.7e308);
      const Result got = solve_kept(prepare(marked));
      EXPECT_LT(contract_error(clean, got, oracle_fit(clean)), 1e-13) << unit << ", " << k << " targets";
      EXPECT_EQ(got.passes, 1);
    }
  }
}

TEST_P(KeptPass, ABadTargetIsNamedAndTheFactorStaysUsable) {
  for (const auto& [n, d, k] : {std::tuple{200, 9, 2}, {200, 9, 10}, {30, 1200, 2}}) {
    const Problem problem = random_problem(n, d, k, true);
    const Call call = prepare(problem);
    const Factorization factor(call.x.view(), call.options);
    const Result before = factor.solve(call.y.view());
    for (const Index row : {3, 29}) {  // The first has no weight.
      Matrix y = problem.y;
      y(row, 1) = row == 3 ? NAN : INFINITY;
      EXPECT_TRUE(refuses(ErrorCode::invalid_data, "at row " + std::to_string(row) + ", column 1",
                          [&] { (void)factor.solve(Stored(y, {}, GetParam().memory).view()); }));
    }
    EXPECT_EQ(factor.solve(call.y.view()).coefficients, before.coefficients);
  }
}

TEST_P(KeptFactor, ServesTargetsOfAnyNumberTypeAndMemory) {
  for (const bool intercept : {true, false}) {
    Problem problem = random_problem(500, 6, 1, true);
    problem.intercept = intercept;
    const Call call = prepare(problem);
    const Factorization factor(call.x.view(), call.options);
    EXPECT_EQ(factor.rows(), 500);
    EXPECT_EQ(factor.features(), 6);
    EXPECT_EQ(factor.rank(), 6);
    EXPECT_NEAR(factor.condition(), solve(problem).condition, 1e-9);
    for (const Index k : {3, 1, 40, 2}) {
      problem.y = random_problem(500, 6, k, false, k).stored_as(ElementType::f32).y;
      const Stored y(problem.y, kStorages[k % 4], k % 2 == 0 ? Memory::host : GetParam().memory);
      EXPECT_LT(contract_error(problem, factor.solve(y.view()), oracle_fit(problem)), 1e-13) << k;
    }
  }
}

TEST_P(KeptFactor, HardCasesMeetTheContractAndTheRankRule) {
  for (const char* const file : {"cases.json", "rank-cases.json"}) {
    const nlohmann::json cases = read_json(own_data(file));
    for (const auto& [name, entry] : cases.items()) {
      SCOPED_TRACE(name);
      const Problem problem = to_problem(entry);
      const Call call = prepare(problem, {type_of(entry)});
      std::optional<Result> whole;
      try {
        whole = fit(call.x.view(), call.y.view(), call.options);
      } catch (const Error&) {
        EXPECT_TRUE(entry.value("may_refuse", false));
        EXPECT_TRUE(refuses(ErrorCode::invalid_data, "f64 cannot resolve", [&] { solve_kept(call); }));
        continue;
      }
      const Result got = solve_kept(call);
      EXPECT_LT(contract_error(problem, got, to_model(entry.at("expected"))), kContract);
      EXPECT_EQ(got.rank, entry.at("expected").at("rank").get<Index>());
      EXPECT_EQ(got.dependencies.size(), whole->dependencies.size());
    }
  }
}

TEST_P(KeptFactor, LargeOffsetsCostNoDigitsAndNoRead) {
  for (const Storage storage : {kStorages[0], kStorages[1]}) {
    Problem problem = random_problem(900, 9, 2, true);
    problem.x.col(2).array() += 1e11;
    problem.y.col(1).array() -= 1e13;
    const Result got = solve_kept(prepare(problem, storage));
    EXPECT_LT(relative_error(got.coefficients, precise_fit(problem).coefficients), 1e-13);
    EXPECT_EQ(got.passes, 1);
  }
}

TEST_P(KeptFactor, IllConditionedColumnsAreRefined) {
  std::mt19937_64 random(5);
  for (const int bits : {12, 24, 36}) {
    Matrix x = on_grid(random_matrix(400, 5, random), 6);
    x.col(4) = x.col(0) - x.col(1) + std::ldexp(1.0, -bits) * x.col(4);
    const auto [problem, wanted] = problem_with_known_solution(x, 3);
    const Result got = solve_kept(prepare(problem));
    EXPECT_LT(contract_error(problem, got, wanted), kContract) << bits;
    EXPECT_GT(got.passes, 1);
  }
}

TEST_P(KeptFactor, EachTargetMayHaveItsOwnExtremeUnits) {
  const Problem plain = random_problem(501, 9, 3, true);
  const Model model = oracle_fit(plain);
  for (const int exponent : {-900, 0, 900}) {
    Problem problem = plain;
    Model wanted = model;
    problem.x *= std::ldexp(1.0, exponent / 2);
    problem.weights *= std::ldexp(1.0, exponent);
    for (Index t = 0; t < 3; ++t) {
      const int power = 540 * (static_cast<int>(t) - 1);
      problem.y.col(t) *= std::ldexp(1.0, power);
      wanted.intercepts[t] *= std::ldexp(1.0, power);
      Vector::Map(&wanted.coefficients[9 * t], 9) *= std::ldexp(1.0, power - exponent / 2);
    }
    const Result got = solve_kept(prepare(problem));
    EXPECT_LT(contract_error(problem, got, wanted), 1e-13) << exponent;
    EXPECT_EQ(got.passes, 1);
  }
}

TEST_P(KeptFactor, AFieldAtRestTakesOneReadAndALoneSpikeIsFound) {
  Problem problem = random_problem(5000, 3, 2);
  problem.y.col(0).setZero();
  problem.y.col(1).setConstant(7.5);
  const Result rest = solve_kept(prepare(problem));
  EXPECT_EQ(rest.coefficients, std::vector<double>(6, 0.0));
  EXPECT_EQ(rest.intercepts, (std::vector{0.0, 7.5}));
  EXPECT_EQ(rest.passes, 1);
  for (const double spike : {1e-250, 1.0, 1e250}) {
    problem.y(17, 0) = spike;
    EXPECT_LT(contract_error(problem, solve_kept(prepare(problem)), oracle_fit(problem)), 1e-13) << spike;
  }
}

TEST_P(KeptFactor, WithoutVaryingColumnsItFindsTheMean) {
  Problem problem = random_problem(90, 2, 2, true);
  problem.x.setConstant(4);
  const Call call = prepare(problem);
  const Vector means = problem.y.transpose() * problem.weights / problem.weights.sum();
  for (const MatrixView& x : {MatrixView(call.x.view()), MatrixView(call.x.view().slice_cols(0, 0))}) {
    const Result got = Factorization(x, call.options).solve(call.y.view());
    EXPECT_LT(relative_error(got.intercepts, {means.begin(), means.end()}), 1e-15);
    EXPECT_EQ(got.coefficients, std::vector<double>(2 * x.cols, 0.0));
  }
}

TEST_P(KeptOnGpu, HostRowsStreamThroughInBlocks) {
  const Problem problem = random_problem(9000, 7, 2);
  const Factorization factor(col_major(problem.x.data(), 9000, 7), {.device = Device::cuda(0, nullptr, 300'000)});
  EXPECT_LT(contract_error(problem, factor.solve(col_major(problem.y.data(), 9000, 2)), oracle_fit(problem)), 1e-13);
}

TEST_P(KeptFactor, BadInputIsRefusedByTheCallThatTakesIt) {
  Problem problem = random_problem(50, 3, 1, true);
  Call call = prepare(problem);
  const Factorization factor(call.x.view(), call.options);
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "X has 50 rows, but y has 49",
                      [&] { (void)factor.solve(call.y.view().slice_rows(0, 49)); }));
  call.options.ridge = -1;
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "ridge", [&] { Factorization(call.x.view(), call.options); }));
  problem.weights[4] = -1;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "weight of row 4", [&] { solve_kept(prepare(problem)); }));
  problem.x(2, 0) = NAN;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "X is NaN at row 2, column 0", [&] { solve_kept(prepare(problem)); }));
}

TEST_P(KeptFactor, ThreadsShareOneAndACopyOutlivesIt) {
  Problem problem = random_problem(600, 5, 4);
  problem.x.col(4) = problem.x.col(0) + problem.x.col(1);
  const Call call = prepare(problem);
  auto original = std::make_unique<Factorization>(call.x.view(), call.options);
  const Factorization factor = *original;
  original.reset();
  std::vector<Result> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (Index t = 0; t < 4; ++t) {
      threads.emplace_back([&, t] {
        for (int round = 0; round < 5; ++round) results[t] = factor.solve(call.y.view().slice_cols(t, 1));
      });
    }
  }
  for (Index t = 0; t < 4; ++t) {
    const Result whole = fit(call.x.view(), call.y.view().slice_cols(t, 1), call.options);
    EXPECT_LT(relative_error(results[t].coefficients, whole.coefficients), 1e-13);
  }
}

TEST(KeptFactorInC, SolvesAndOutlivesTheHandleOfItsDevice) {
  Problem problem = random_problem(80, 3, 2);
  problem.ridge = 2;
  linreg_device* device = nullptr;
  ASSERT_EQ(linreg_device_cpu(1, &device), LINREG_OK);
  linreg_options options{};
  options.size = sizeof options;
  options.ridge = problem.ridge;
  options.device = device;
  linreg_factorization* factor = nullptr;
  ASSERT_EQ(linreg_factorization_create(linreg_col_major(problem.x.data(), 80, 3), &options, &factor), LINREG_OK);
  linreg_device_free(device);
  std::int64_t rows = 0;
  std::int64_t rank = 0;
  EXPECT_EQ(linreg_factorization_size(factor, &rows, nullptr, &rank, nullptr), LINREG_OK);
  EXPECT_EQ(rows, 80);
  EXPECT_EQ(rank, 3);

  linreg_result* result = nullptr;
  const linreg_view y = linreg_col_major(problem.y.data(), 80, 2);
  EXPECT_EQ(linreg_factorization_solve(nullptr, y, &result), LINREG_INVALID_ARGUMENT);
  ASSERT_EQ(linreg_factorization_solve(factor, y, &result), LINREG_OK);
  linreg_factorization_free(factor);
  linreg_model model{};
  ASSERT_EQ(linreg_get_model(result, &model), LINREG_OK);
  const Model got{{model.coefficients, model.coefficients + 6}, {model.intercepts, model.intercepts + 2}};
  EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), 1e-13);
  linreg_result_free(result);
}

}  // namespace
}  // namespace linreg::test::factorization_suite
