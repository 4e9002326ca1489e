#include <Eigen/QR>
#include <nlohmann/json.hpp>

#include "support/place.hpp"

namespace linreg::test::accumulator_suite {
namespace {

class Stream : public PlaceTest {
 protected:
  /// Adds the rows in chunks whose sizes go round `sizes`.
  void feed(Accumulator& to, const Problem& problem, const std::vector<Index>& sizes, Storage storage = {}) const {
    const Call call = prepare(problem, storage);
    for (Index first = 0, turn = 0, count = 0; first < problem.x.rows(); first += count) {
      count = std::min(sizes[turn++ % sizes.size()], problem.x.rows() - first);
      const auto weights =
          call.weights ? std::optional<MatrixView>(call.weights->view().slice_rows(first, count)) : std::nullopt;
      to.add(call.x.view().slice_rows(first, count), call.y.view().slice_rows(first, count), weights, device_);
    }
  }

  [[nodiscard]] Accumulator fed(const Problem& problem, const std::vector<Index>& sizes, Storage storage = {}) const {
    Accumulator fresh(problem.x.cols(), problem.y.cols());
    feed(fresh, problem, sizes, storage);
    return fresh;
  }
};
INSTANTIATE_TEST_SUITE_P(, Stream, testing::ValuesIn(main_places()), testing::PrintToStringParamName());

TEST_P(Stream, ChunksOfAnySizeGiveTheFitForAnyRidge) {
  Problem problem = random_problem(kEmulated ? 300 : 1500, 9, 2, true);
  for (const auto& sizes : std::vector<std::vector<Index>>{{kEmulated ? 9 : 1}, {1500}, {3, 0, 200, 1, 47, 48}}) {
    const Accumulator rows = fed(problem, sizes);
    EXPECT_EQ(rows.rows(), (problem.weights.array() > 0).count());
    EXPECT_DOUBLE_EQ(rows.weight(), static_cast<double>(problem.weights.cast<long double>().sum()));
    for (const double ridge : {0.0, 40.0}) {
      for (const bool intercept : {true, false}) {
        problem.ridge = ridge;
        problem.intercept = intercept;
        EXPECT_LT(contract_error(problem, rows.solve({ridge, intercept}), oracle_fit(problem)), 1e-13);
      }
    }
  }
}

TEST_P(Stream, ManyTargetsEachGetTheSummaryOfAStreamOfTheirOwn) {
  constexpr Index kTargets = 34;
  for (const bool is_hard : {false, true}) {
    Problem problem = random_problem(120, 5, kTargets, true);
    problem.x.col(1).setConstant(3);
    problem.y.col(0).setConstant(2);
    if (is_hard) problem.y.col(kTargets - 1) = problem.x.col(0) + 1e-5 * problem.y.col(kTargets - 1);
    const auto summary_of = [&](const Problem& some, bool intercept) {
      Accumulator rows = fed(some, {1, 3, 20, 96});
      rows.decay(0.5);
      rows = Accumulator::load(rows.save());
      feed(rows, some, {70});
      rows.merge(fed(some, {120}));
      return rows.summarize({.intercept = intercept});
    };
    const Summary all = summary_of(problem, is_hard);
    for (const Index t : {Index{1}, kTargets - 1}) {
      Problem one = problem;
      one.y = problem.y.col(t);
      const Summary own = summary_of(one, is_hard);
      const std::vector<double> slopes(all.coefficients.begin() + 5 * t, all.coefficients.begin() + 5 * (t + 1));
      EXPECT_LT(contract_error(one, {slopes, {all.intercepts[t]}}, own), kContract);
      EXPECT_NEAR(all.noise_variance[t] / own.noise_variance[0], 1, 1e-9);
    }
  }
}

TEST_P(Stream, ManyTargetsTakeLittleMemoryAndServeAsFolds) {
  EXPECT_LT(Accumulator(5, 3000).save().size(), 1'000'000);
  const Problem problem = random_problem(60, 3, 40);
  const Call call = prepare(problem);
  std::vector<Accumulator> folds(2, Accumulator(3, 40));
  for (const Index i : {0, 1})
    folds[i].add(call.x.view().slice_rows(30 * i, 30), call.y.view().slice_rows(30 * i, 30), {}, device_);
  const RidgeOptions ridge{{0.1, 10}, Validation::k_fold, 2};
  EXPECT_LT(relative_error(Accumulator::fit_ridge(folds, {}, ridge).scores,
                           fit_ridge(call.x.view(), call.y.view(), call.options, ridge).scores),
            1e-10);
}

/// By Householder QR in extended precision, which uneven weights harm far less than they do the normal equations of
/// `oracle_fit`. The column `constant` gets the coefficient 0, as in the solution of least norm.
Model fit_by_qr(const Problem& problem, Index constant) {
  using Exact = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;
  const Exact origin = problem.x.row(0).cast<long double>();
  Exact z = problem.x.cast<long double>().rowwise() - origin.row(0);
  z.col(constant).setOnes();  // It stands in for the intercept.
  const Exact roots = problem.weights.cast<long double>().cwiseSqrt();
  Exact w = Exact(roots.asDiagonal() * z).householderQr().solve(roots.cwiseProduct(problem.y.cast<long double>()));
  const long double at_origin = std::exchange(w(constant), 0);
  const Vector slopes = w.cast<double>();
  return {{slopes.begin(), slopes.end()}, {static_cast<double>(at_origin - origin.row(0).dot(w.col(0)))}};
}

TEST_P(Stream, ShortChunksOfManyColumnsJoinByBlocks) {
  for (const Index d : {40, kEmulated ? 70 : 210}) {
    Problem problem = random_problem(5 * d, d);
    problem.x.col(2).setConstant(1.0 / 3);
    problem.x.col(3).array() += 1e9;
    problem.weights = problem.x.col(0).cwiseAbs().array() + 0.01;
    const Vector light = problem.weights.segment(10, 9);
    // An accumulator has the accuracy of QR, which is the contract's up to a condition of about 1e4. The weights of
    // 1e12 make the condition 1e6.
    for (const auto& [heavy, tolerance] : {std::pair{1.0, 1e-12}, {1e8, kContract}, {1e12, 1e-9}}) {
      problem.weights.segment(10, 9) = heavy * light;
      Accumulator rows = fed(problem, {10, 9, d, 2 * d});
      rows.merge(fed(problem, {d / 2}));
      const Result got = rows.solve();
      EXPECT_EQ(got.rank, d - 1);
      const Model wanted = fit_by_qr(problem, 2);
      SCOPED_TRACE(testing::Message() << d << " columns, weights up to " << heavy);
      EXPECT_LT(contract_error(problem, got, wanted), tolerance);
      // The term of the column near 1e9 is so large that the contract alone would ask little of the others.
      EXPECT_LT(relative_error(got.coefficients, wanted.coefficients), tolerance);
    }
  }
}

// QR's own error here is the roundoff times the condition, 1e-8; the normal equations would keep no digit.
TEST_P(Stream, IllConditionedRowsKeepTheAccuracyOfQr) {
  std::mt19937_64 random(1);
  Matrix x = on_grid(random_matrix(900, 5, random), 20);
  x.col(4) = x.col(0) + 0x1p-26 * x.col(4);
  auto [problem, wanted] = problem_with_known_solution(x);
  problem.y = oracle_predict(problem.x, wanted);
  for (const Index size : {kEmulated ? 23 : 1, 500})
    EXPECT_LT(contract_error(problem, fed(problem, {size}).solve(), wanted), 1e-7) << size;
}

TEST_P(Stream, HardCasesKeepTheirRankAndNineDigits) {
  const nlohmann::json cases = read_json(own_data("cases.json"));
  for (const auto& [name, entry] : cases.items()) {
    const Problem problem = to_problem(entry);
    const Index size = problem.x.rows() > 1000 ? 70'001 : 7;
    const Result got = fed(problem, {size, 1, 300}, {type_of(entry)}).solve({problem.ridge, problem.intercept});
    EXPECT_LT(contract_error(problem, got, to_model(entry.at("expected"))), 1e-9) << name;
    EXPECT_EQ(got.rank, entry.at("expected").at("rank").get<Index>()) << name;
  }
}

TEST_P(Stream, ALongStreamOfSingleRowsKeepsItsRank) {
  Problem problem = random_problem(kEmulated ? 50 : 300'000, 3);
  problem.x.col(2) = problem.x.col(0) / 3 + problem.x.col(1) / 7;
  const Result got = fed(problem, {1}).solve();
  EXPECT_EQ(got.rank, 2);
  EXPECT_LT(contract_error(problem, got, solve(problem)), 1e-12);
}

TEST_P(Stream, MergingAndDecayAreWhatTheyClaim) {
  Problem old = random_problem(300, 4, 1, true, 1);
  const Problem recent = random_problem(200, 4, 1, true, 2);
  Accumulator rows = fed(old, {100});
  rows.decay(0.25);
  rows.merge(fed(recent, {3}));
  Problem both{Matrix(500, 4), Matrix(500, 1), Vector(500)};
  both.x << old.x, recent.x;
  both.y << old.y, recent.y;
  both.weights << old.weights / 4, recent.weights;
  EXPECT_LT(contract_error(both, rows.solve(), oracle_fit(both)), 1e-13);
  rows.reset();
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "no rows", [&] { (void)rows.solve(); }));
}

TEST_P(Stream, ARefusedChunkLeavesItAsItWas) {
  Accumulator rows = fed(random_problem(100, 3), {30});
  const std::vector<std::byte> before = rows.save();
  for (const Index n : {5, 500}) {
    Problem bad = random_problem(n, 3, 1, true);
    bad.weights[4] = -1;
    EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 4 is negative", [&] { feed(rows, bad, {n}); }));
    bad.weights.setZero();
    Accumulator copy = rows;
    feed(copy, bad, {n});
    EXPECT_EQ(copy.solve().coefficients, rows.solve().coefficients);
    bad.x(2, 1) = NAN;
    EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 2, column 1", [&] { feed(rows, bad, {n}); }));
    bad = random_problem(n, 3);
    bad.x(3, 0) = 1e308;
    EXPECT_TRUE(refuses(ErrorCode::overflow, "1e300", [&] { feed(rows, bad, {n}); }));
  }
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "has 3 columns", [&] { feed(rows, random_problem(9, 4), {9}); }));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "decay", [&] { rows.decay(1.5); }));
  EXPECT_EQ(rows.save(), before);
}

TEST_P(Stream, ACheckpointGoesOnToTheSameBits) {
  Accumulator rows = fed(random_problem(1300, 3, 2, true), {kEmulated ? 23 : 1});
  Accumulator resumed = Accumulator::load(rows.save());
  for (Accumulator* each : {&rows, &resumed}) feed(*each, random_problem(900, 3, 2), {7, 100});
  EXPECT_EQ(resumed.save(), rows.save());
}

}  // namespace
}  // namespace linreg::test::accumulator_suite
