// The queued solve of a kept factor: its model meets the contract, or else it is NaN and the status says why.
#include <linreg/linreg.h>

#include <nlohmann/json.hpp>

#include "support/precise.hpp"
#include "support/queued.hpp"

namespace linreg::test::queued_solve_suite {
namespace {

LINREG_SUITE(QueuedSolve, main_places());
LINREG_SUITE(QueuedSolveOnGpu, std::vector{main_places().front()});
LINREG_SUITE(CapturedSolve, std::vector{main_places().front()});

/// A factor, and the buffers for its solutions.
struct Solver {
  explicit Solver(Call given, Storage out = {})
      : call(std::move(given)),
        factor(call.x.view(), call.options),
        w(Matrix::Ones(call.x.view().cols, call.y.view().cols), out, call.x.view().memory),
        b(Matrix::Ones(call.y.view().cols, 1), out, call.x.view().memory),
        status(call.x.view().memory) {}

  void queue() { factor.queued_solve(call.y.view(), {w.view(), b.view()}, status.get()); }
  [[nodiscard]] Model model() const { return {values_of(w.read()), values_of(b.read())}; }

  Model solve() {
    queue();
    EXPECT_EQ(status.read(), QueuedStatus::ok);
    return model();
  }

  QueuedStatus failure() {
    queue();
    EXPECT_TRUE(w.read().array().isNaN().all() && b.read().array().isNaN().all());
    return status.read();
  }

  Call call;
  Factorization factor;
  Stored w, b;
  StoredStatus status;
};

TEST_P(QueuedSolve, EasyDataMatchesTheOracle) {
  int turn = 0;
  for (const auto& [d, k] : {std::pair<Index, Index>{1, 1}, {5, 3}, {70, 1}, {6, 9}}) {
    for (const Layout layout : {Layout::col_major, Layout::scattered, Layout::reversed}) {
      Problem problem = random_problem(333, d, k, turn % 2 == 1);
      problem.ridge = turn++ % 4 == 0 ? 40 : 0;
      problem.intercept = layout != Layout::scattered;
      const Storage storage{ElementType::f64, layout};
      const Model got = Solver(prepare(problem, storage), storage).solve();
      EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), 1e-13) << d << " " << storage;
    }
  }
}

TEST_P(QueuedSolve, HardCasesMeetTheContract) {
  for (const char* const file : {"cases.json", "rank-cases.json"}) {
    const nlohmann::json cases = read_json(own_data(file));
    for (const auto& [name, entry] : cases.items()) {
      SCOPED_TRACE(name);
      const Problem problem = to_problem(entry);
      std::optional<Solver> solver;
      try {
        solver.emplace(prepare(problem, {type_of(entry)}));
      } catch (const Error&) {
        EXPECT_TRUE(entry.value("may_refuse", false));
        continue;
      }
      solver->queue();
      if (entry.value("may_refuse", false) && solver->status.read() != QueuedStatus::ok) {
        EXPECT_EQ(solver->failure(), QueuedStatus::inaccurate);
      } else {
        EXPECT_LT(contract_error(problem, solver->solve(), to_model(entry.at("expected"))), kContract);
      }
    }
  }
}

TEST_P(QueuedSolve, IllConditionedColumnsAreRefinedForTheTargetsThatNeedIt) {
  std::mt19937_64 random(5);
  for (const int bits : {6, 12, 24, 32}) {
    Matrix x = on_grid(random_matrix(400, 5, random), 6);
    x.col(4) = x.col(0) - x.col(1) + std::ldexp(1.0, -bits) * x.col(4);
    auto [problem, wanted] = problem_with_known_solution(x, 3);
    problem.y.col(1).setZero();
    Vector::Map(&wanted.coefficients[5], 5).setZero();
    wanted.intercepts[1] = 0;
    EXPECT_LT(contract_error(problem, Solver(prepare(problem)).solve(), wanted), kContract) << bits;
  }
}

// Here the rounding of the compensated gradient is over the contract, while the steps seem to converge.
TEST_P(QueuedSolveOnGpu, ConditionsBeyondRefinementAreCalledInaccurate) {
  std::mt19937_64 random(5);
  for (const int bits : {38, 39}) {
    Matrix x = on_grid(random_matrix(200, 5, random), 4);
    x.col(4) = x.col(0) - x.col(1) + std::ldexp(1.0, -bits) * x.col(4);
    EXPECT_EQ(Solver(prepare(problem_with_known_solution(x).first)).failure(), QueuedStatus::inaccurate) << bits;
  }
}

TEST_P(QueuedSolve, AColumnWithAHugeOffsetMayHaveNoPartInTheTarget) {
  Problem problem = random_problem(600, 4, 2, true);
  problem.y.col(0) = problem.x.col(0) - problem.x.col(1);
  problem.x.col(2).array() += 1e10;
  EXPECT_LT(contract_error(problem, Solver(prepare(problem)).solve(), precise_fit(problem)), 1e-12);
}

TEST_P(QueuedSolve, DependentAndWideDataGetTheModelOfAFit) {
  for (const auto& [n, d] : {std::pair{300, 9}, {12, 30}, {37, 1003}, {38, 1003}}) {
    for (const double ridge : {0.0, 0.3}) {
      Problem problem = random_problem(n, d, 2, true);
      problem.ridge = ridge;
      problem.intercept = n != 37 || ridge == 0;
      problem.x.col(2).setConstant(7.25);
      problem.x.col(5) = 1000 * problem.x.col(0) + 2 * problem.x.col(3);
      if (n == 38) problem.x.row(9) = problem.x.row(1);
      if (n == 300) problem.x.col(8) = 1 - problem.x.col(6).array();
      problem.y.col(1) *= 1e-200;
      EXPECT_LT(contract_error(problem, Solver(prepare(problem)).solve(), solve(problem)), 1e-12) << n << ", " << ridge;
    }
  }
}

TEST_P(QueuedSolve, ExtremeUnitsChangeNothing) {
  const Problem plain = random_problem(501, 3, 1, true);
  for (const int exponent : {-900, 900}) {
    Problem problem = plain;
    Model wanted = oracle_fit(plain);
    for (Matrix* values : {&problem.x, &problem.y}) *values *= std::ldexp(1.0, exponent);
    problem.weights *= std::ldexp(1.0, -exponent);
    wanted.intercepts[0] *= std::ldexp(1.0, exponent);
    EXPECT_LT(contract_error(problem, Solver(prepare(problem)).solve(), wanted), 1e-13) << exponent;
  }
}

TEST_P(QueuedSolve, AFailureSpoilsTheWholeModelAndNamesItsCause) {
  for (const auto& [n, d, k] : {std::tuple{200, 3, 2}, {200, 3, 9}, {30, 1200, 2}}) {
    const Problem problem = random_problem(n, d, k, true);
    for (const Index row : {3, 29}) {  // The first has no weight.
      Problem spoiled = problem;
      spoiled.y(row, 1) = row == 3 ? NAN : INFINITY;
      EXPECT_EQ(Solver(prepare(spoiled)).failure(), QueuedStatus::bad_y) << d << ", row " << row;
    }
    Problem huge = problem;
    huge.y.col(0) *= 1e100;
    EXPECT_EQ(Solver(prepare(huge), {ElementType::f32}).failure(), QueuedStatus::overflow) << d;
  }
}

TEST_P(QueuedSolve, WhatOnlyTheHostCanSolveIsCalledInaccurate) {
  // The rows that set the scale of y do not show this spike, and its square underflows.
  Problem spike = random_problem(5000, 3);
  spike.y.setZero();
  spike.y(17) = 1e-250;
  // The least norm gives the huge columns the coefficient 0, as the difference of two that would be huge terms.
  std::mt19937_64 random(2);
  Problem lopsided{on_grid(random_matrix(200, 4, random), 8), {}};
  lopsided.x.col(0) *= 0x1p30;
  lopsided.x.col(3) = lopsided.x.col(0) + lopsided.x.col(1) - lopsided.x.col(2);
  lopsided.y = lopsided.x.col(1) + lopsided.x.col(2);
  for (const auto& [problem, wanted] : {std::pair{spike, oracle_fit(spike)}, {lopsided, Model{{0, 1, 1, 0}, {0}}}}) {
    Solver solver(prepare(problem));
    EXPECT_LT(contract_error(problem, solver.factor.solve(solver.call.y.view()), wanted), kContract);
    if (GetParam().kind == DeviceKind::cuda) {
      EXPECT_EQ(solver.failure(), QueuedStatus::inaccurate);
    } else {
      EXPECT_LT(contract_error(problem, solver.solve(), wanted), kContract);
    }
  }
}

TEST_P(QueuedSolve, WhatTheHostCanSeeIsThrown) {
  Solver solver(prepare(random_problem(50, 3, 2)));
  const auto with = [&](const MatrixView& y, const OutputView& w) {
    return [&, y, w] { solver.factor.queued_solve(y, {w}, solver.status.get()); };
  };
  const MatrixView y = solver.call.y.view();
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "must be 3 x 1", with(y.slice_cols(0, 1), solver.w.view())));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "y has 49", with(y.slice_rows(0, 49), solver.w.view())));
  if (GetParam().kind == DeviceKind::cuda) {
    const Stored on_host(Matrix::Ones(50, 2), {}, Memory::host);
    EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "y in host memory", with(on_host.view(), solver.w.view())));
  }
}

TEST_P(CapturedSolve, AGraphSolvesWhateverItsBufferHolds) {
  const std::shared_ptr<void> stream = make_stream();
  device_ = Device::cuda(0, stream.get());
  for (const auto& [n, d, k] : {std::tuple{300, 6, 1}, {300, 6, 9}, {301, 6, 2}, {37, 1003, 1}}) {
    Problem problem = random_problem(n, d, k, true);
    if (n == 301) problem.x.col(5) = problem.x.col(0) + problem.x.col(1);
    Solver solver(prepare(problem));
    EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "before the capture",
                        [&] { capture(stream.get(), [&] { solver.queue(); }); }));
    solver.queue();
    const auto launch = capture(stream.get(), [&] { solver.queue(); });
    for (const unsigned step : {2, 3}) {
      problem.y = std::pow(1e9, step) * random_problem(n, d, k, false, step).y;
      solver.call.y.write(problem.y);
      launch(stream.get());
      wait_for(stream.get());
      EXPECT_EQ(solver.status.read(), QueuedStatus::ok);
      EXPECT_LT(contract_error(problem, solver.model(), solve(problem)), 1e-12) << n << " x " << d << ", " << k;
    }
  }
}

TEST(QueuedSolveInC, WritesTheCallersBuffers) {
  const Problem problem = random_problem(80, 3, 2);
  linreg_factorization* factor = nullptr;
  ASSERT_EQ(linreg_factorization_create(linreg_col_major(problem.x.data(), 80, 3), nullptr, &factor), LINREG_OK);
  Model got{std::vector<double>(6), std::vector<double>(2)};
  const linreg_model_view out{linreg_col_major(got.coefficients.data(), 3, 2),
                              linreg_col_major(got.intercepts.data(), 2, 1)};
  std::int32_t status = LINREG_QUEUED_OK;
  EXPECT_EQ(linreg_factorization_queued_solve(factor, linreg_col_major(problem.y.data(), 80, 2), out, &status),
            LINREG_OK);
  linreg_factorization_free(factor);
  EXPECT_EQ(status, LINREG_QUEUED_OK);
  EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), 1e-13);
}

}  // namespace
}  // namespace linreg::test::queued_solve_suite
