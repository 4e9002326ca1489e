// Run under mpirun. Every rank makes the same problem, keeps its own share, and compares with the fit of the whole.
#include <linreg/mpi.h>
#include <omp.h>

#include <linreg/mpi.hpp>

#include <deque>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/archive.hpp"
#include "emulator.hpp"
#include "support/large_job.hpp"
#include "support/place.hpp"
#include "support/sparse.hpp"

namespace linreg::test {
namespace {

/// Counts the bytes that this rank sends.
class CountingTeam final : public Team {
 public:
  [[nodiscard]] int rank() const override { return inner_.rank(); }
  [[nodiscard]] int size() const override { return inner_.size(); }
  void send(int to, std::span<const std::byte> message) override {
    sent += message.size();
    inner_.send(to, message);
  }
  std::vector<std::byte> receive(int from) override { return inner_.receive(from); }

  std::size_t sent = 0;

 private:
  mpi::Team inner_{MPI_COMM_WORLD};
};

class Ranks : public testing::Test {
 protected:
  struct Held {
    MatrixView x, y;
    Options options;
    Labels labels;
  };

  /// Shares are uneven, and with five ranks, ranks 0 and 3 have none. Odd ranks use the emulated device.
  Held hold(const Problem& problem, ElementType type = ElementType::f64, bool whole = false) {
    const std::vector<double> cuts =
        team_.size() == 5 ? std::vector{0.0, 0.0, 0.1, 0.6, 0.6, 1.0} : std::vector{0.0, 0.3, 1.0};
    const auto cut = [&](int rank) { return static_cast<Index>(cuts[rank] * static_cast<double>(problem.x.rows())); };
    whole = whole || team_.size() == 1;
    const Index first = whole ? 0 : cut(team_.rank());
    const Index count = whole ? problem.x.rows() : cut(team_.rank() + 1) - first;
    const bool on_device = !whole && team_.rank() % 2 == 1;
    const auto share = [&](const Matrix& values, ElementType of) -> MatrixView {
      const Storage storage{of, team_.rank() % 2 == 0 ? Layout::row_major : Layout::col_major};
      return stored_.emplace_back(values, storage, on_device ? Memory::device : Memory::host)
          .view()
          .slice_rows(first, count);
    };
    labels_.resize(problem.x.rows());
    for (Index i = 0; i < problem.x.rows(); ++i) labels_[i] = i % 7 + i / 100 % 2 * 7;
    Held held{share(problem.x, type),
              share(problem.y, type),
              {problem.ridge, problem.intercept},
              {labels_.data() + first, count}};
    if (problem.weights.size() > 0) held.options.weights = share(problem.weights, type);
    held.options.team = whole && team_.size() > 1 ? nullptr : &team_;
    return held;
  }

  template <class T>
  void expect_same_bits(T result) {
    result.device = DeviceKind::cpu;
    Bytes first = to_bytes(result);
    int size = static_cast<int>(first.size());
    MPI_Bcast(&size, 1, MPI_INT, 0, MPI_COMM_WORLD);
    first.resize(size);
    MPI_Bcast(first.data(), size, MPI_BYTE, 0, MPI_COMM_WORLD);
    EXPECT_TRUE(first == to_bytes(result));
  }

  /// Compares one member of what `call` gives on the shares and on the whole.
  template <class F, class Member>
  void compare(const Problem& problem, F call, Member member) {
    const auto shared = call(hold(problem));
    expect_same_bits(shared);
    EXPECT_LT(
        relative_error(std::invoke(member, shared), std::invoke(member, call(hold(problem, ElementType::f64, true)))),
        1e-10);
  }

  CountingTeam team_;
  std::deque<Stored> stored_;
  std::vector<Index> labels_;
};

TEST_F(Ranks, HardCasesMeetTheContract) {
  nlohmann::json cases = read_json(own_data("cases.json"));
  cases.update(read_json(own_data("rank-cases.json")));
  cases.erase("full_rank_with_one_huge_row");  // It is refused.
  for (const auto& [name, entry] : cases.items()) {
    const Problem problem = to_problem(entry);
    const Held held = hold(problem, type_of(entry));
    const Result got = fit(held.x, held.y, held.options);
    EXPECT_LT(contract_error(problem, got, to_model(entry.at("expected"))), 1e-11) << name;
    EXPECT_EQ(got.rank, entry.at("expected").at("rank").get<Index>()) << name;
    expect_same_bits(got);
    stored_.clear();
  }
}

TEST_F(Ranks, SparseSharesGiveTheFitOfTheWhole) {
  // With 5,000 columns, nearly all of them empty, the fit is iterated. Only ranks on the host take that long.
  for (const Index d : {70, 5000}) {
    Problem problem = sparse_problem(1000, 70, 4, 1, true);
    problem.ridge = 0.5;
    Held held = hold(problem);
    const Index first = held.labels.data - labels_.data();
    StoredSparse x(problem.x, {}, d == 70 ? held.x.memory : Memory::host);
    x.view.cols = d;
    Result got = fit(x.view.slice_rows(first, held.x.rows), held.y, held.options);
    expect_same_bits(got);
    EXPECT_EQ(got.rank, d == 70 ? 70 : -1);
    got.coefficients.resize(70);
    EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), d == 70 ? kContract : 1e-10);
  }
}

TEST_F(Ranks, ARoughGramMatrixIsRefined) {
  Problem problem = random_problem(1101, 261, 1, true);
  problem.ridge = 1;
  Held held = hold(problem);
  held.options.tolerance = 1e-7;
  const Result got = fit(held.x, held.y, held.options);
  EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), 1e-7);
  EXPECT_GT(got.passes, 1);
  expect_same_bits(got);
}

TEST_F(Ranks, AKeptFactorMeetsTheContract) {
  const nlohmann::json cases = read_json(own_data("cases.json"));
  for (const auto& [name, entry] : cases.items()) {
    const Problem problem = to_problem(entry);
    const Held held = hold(problem, type_of(entry));
    const Factorization factor(held.x, held.options);
    EXPECT_EQ(factor.rank(), entry.at("expected").at("rank").get<Index>()) << name;
    EXPECT_EQ(factor.features(), problem.x.cols());
    const Result got = factor.solve(held.y);
    EXPECT_LT(contract_error(problem, got, to_model(entry.at("expected"))), 1e-11) << name;
    expect_same_bits(got);
    stored_.clear();
  }
  compare(
      random_problem(30, 1200, 2, true), [](const Held& h) { return Factorization(h.x, h.options).solve(h.y); },
      &Result::coefficients);
}

TEST_F(Ranks, AKeptFactorSendsOnlyVectorsAndSurvivesABadTarget) {
  Problem problem = random_problem(900, 100, 1, true);
  const Model wanted = oracle_fit(problem);
  const Held held = hold(problem);
  const Factorization factor(held.x, held.options);
  Problem spoiled = problem;
  spoiled.y(899) = NAN;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "y is NaN", [&] { (void)factor.solve(hold(spoiled).y); }));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "no team",
                      [&] { factor.queued_solve(held.y, {stored_[0].view()}, nullptr); }));
  team_.sent = 0;
  const Result got = factor.solve(held.y);
  EXPECT_LT(contract_error(problem, got, wanted), 1e-13);
  EXPECT_EQ(got.passes, 1);
  EXPECT_LT(team_.sent, 8 * 100 * 100 / 4);
}

TEST_F(Ranks, GradientAndDescentAreThoseOfTheWhole) {
  const Problem problem = random_problem(700, 4, 2, true);
  compare(
      problem, [](const Held& h) { return gradient(h.x, h.y, random_model(4, 2), h.options); },
      &Gradient::coefficients);
  for (const DescentOptions& descent : {DescentOptions{}, {0.05, 9, 0, 0, true}, {0.05, 2, 150}}) {
    compare(
        problem, [&](const Held& h) { return descend(h.x, h.y, h.options, descent); }, &DescentResult::coefficients);
  }
}

TEST_F(Ranks, LagsAndTwoWayClustersRunAcrossTheBorders) {
  Problem problem = random_problem(700, 4, 2, true);
  problem.weights.segment(205, 10).setZero();
  const auto errors = [](const Summary& summary) { return summary.std_errors.coefficients; };
  for (const Index lags : {3, 400}) {  // The second reaches past a whole rank.
    compare(
        problem,
        [&](const Held& h) { return summarize(h.x, h.y, h.options, {.covariance = Covariance::hac, .lags = lags}); },
        errors);
  }
  compare(
      problem, [](const Held& h) { return summarize(h.x, h.y, h.options, {.durbin_watson = true}); },
      &Summary::durbin_watson);
  const auto in_two_ways = [&](const Held& h) {
    std::vector<Index> second(h.labels.count);
    std::iota(second.begin(), second.end(), h.labels.data - labels_.data());
    for (Index& label : second) label /= 33;
    return summarize(h.x, h.y, h.options,
                     {.covariance = Covariance::cluster, .clusters = h.labels, .second_clusters = labels(second)});
  };
  compare(problem, in_two_ways, errors);
}

TEST_F(Ranks, TheLassoAndConstraintsAreThoseOfTheWhole) {
  for (const Problem& problem : {random_problem(700, 4, 2, true), random_problem(20, 600)}) {
    SCOPED_TRACE(problem.x.rows());
    const auto search = [](const Held& h) { return fit_lasso(h.x, h.y, h.options, {.path_length = 4, .folds = 3}); };
    compare(problem, search, &LassoResult::scores);
    const auto path = [](const Held& h) {
      return fit_lasso(h.x, h.y, h.options, {.path_length = 4, .path_ratio = 0.1});
    };
    compare(problem, path, &LassoResult::coefficients);
    const auto streamed = [&](const Held& h) {
      Accumulator rows(problem.x.cols(), problem.y.cols());
      rows.add(h.x, h.y, h.options.weights);
      return rows.fit_lasso({.team = h.options.team}, {{0.01}});
    };
    if (problem.x.cols() < problem.x.rows()) compare(problem, streamed, &LassoResult::coefficients);
    const auto bounded = [](Held h) {
      h.options.ridge = 1;
      return fit_constrained(h.x, h.y, h.options, {.positive = true});
    };
    compare(problem, bounded, &ConstrainedResult::coefficients);
  }
}

TEST_F(Ranks, AWideSparseLassoIsThatOfItsDenseCopy) {
  const Problem problem = sparse_problem(20, 600, 90, 1, true);
  const LassoOptions lasso{{0.05}, {0.5}};
  const Held held = hold(problem);
  const StoredSparse x(problem.x, {}, held.x.memory);
  const MatrixView share = x.view.slice_rows(held.labels.data - labels_.data(), held.x.rows);
  EXPECT_LT(relative_error(fit_lasso(share, held.y, held.options, lasso).coefficients,
                           fit_lasso(held.x, held.y, held.options, lasso).coefficients),
            1e-10);
}

TEST_F(Ranks, StatisticsAndRidgeAreThoseOfTheWhole) {
  Problem tall = random_problem(700, 4, 2, true);
  for (const Covariance kind : {Covariance::classical, Covariance::hc3, Covariance::cluster}) {
    SCOPED_TRACE(static_cast<int>(kind));
    const auto call = [&](const Held& h) {
      return summarize(h.x, h.y, h.options, {kind, kind == Covariance::cluster ? h.labels : Labels{}});
    };
    compare(tall, call, [](const Summary& summary) { return summary.std_errors.coefficients; });
    compare(tall, call, &Summary::log_likelihood);
  }
  tall.weights[500] = 1e9;
  for (const Problem& problem : {tall, random_problem(20, 30)}) {
    for (const Validation kind : {Validation::generalized, Validation::k_fold, Validation::leave_one_out}) {
      SCOPED_TRACE(testing::Message() << problem.x.rows() << " rows, validation " << static_cast<int>(kind));
      compare(
          problem,
          [&](const Held& h) {
            return fit_ridge(h.x, h.y, h.options, {{0.1, 10}, kind});
          },
          &RidgeResult::scores);
    }
    compare(
        problem,
        [](const Held& h) {
          return fit_ridge(h.x, h.y, h.options, {{1}, Validation::k_fold, 0, h.labels});
        },
        &RidgeResult::fold_scores);
  }
}

TEST_F(Ranks, ASearchByTheGramMatrixIsThatOfTheWhole) {
  for (const Problem& problem : {random_problem(120, 33, 2, true), random_problem(34, 40, 2)}) {
    for (const Validation kind : {Validation::leave_one_out, Validation::k_fold_r_squared, Validation::none}) {
      SCOPED_TRACE(testing::Message() << problem.x.rows() << " rows, validation " << static_cast<int>(kind));
      const auto call = [&](const Held& h) { return fit_ridge(h.x, h.y, h.options, {{0.1, 10}, kind, 3}); };
      compare(problem, call, [](RidgeResult found) {
        found.scores.insert(found.scores.end(), found.coefficients.begin(), found.coefficients.end());
        return found.scores;
      });
    }
  }
}

TEST_F(Ranks, AccumulatorsMerge) {
  const Problem problem = random_problem(700, 4, 2, true);
  const Held held = hold(problem);
  Accumulator rows(4, 2);
  rows.add(held.x, held.y, held.options.weights);
  rows.merge_across(team_);
  EXPECT_LT(contract_error(problem, rows.solve(), oracle_fit(problem)), 1e-13);
  expect_same_bits(rows.solve());
}

TEST_F(Ranks, AStreamCountsEachRowOnceHoweverOftenItIsMerged) {
  Accumulator whole(4, 2);
  Accumulator apart = whole;
  Accumulator merged = whole;
  Accumulator total = whole;
  for (unsigned step = 1; step <= 4; ++step) {
    const Problem problem = random_problem(60, 4, 2, true, step);
    const Held all = hold(problem, ElementType::f64, true);
    const Held mine = hold(problem);
    whole.add(all.x, all.y, all.options.weights);
    Accumulator latest(4, 2);
    for (Accumulator* each : {&apart, &merged, &latest}) each->add(mine.x, mine.y, mine.options.weights);
    merged.merge_across(team_);
    merged = Accumulator::load(merged.save());
    merged.merge(Accumulator(merged));
    latest.merge_across(team_);
    total.merge(latest);
    for (Accumulator* each : {&whole, &apart, &merged, &total}) each->decay(step > 2 ? 0.5 : 1);

    const std::vector<std::byte> before = apart.save();
    const Summary wanted = whole.summarize();
    const Options all_ranks{.team = &team_};
    for (const Summary& got :
         {apart.summarize(all_ranks), merged.summarize(), merged.summarize(all_ranks), total.summarize(all_ranks)}) {
      EXPECT_EQ(got.rows, wanted.rows);
      EXPECT_EQ(got.rows_of_weight_zero, wanted.rows_of_weight_zero);
      EXPECT_LT(relative_error(got.lower.coefficients, wanted.lower.coefficients), 1e-11);
      expect_same_bits(got);
    }
    EXPECT_LT(relative_error(apart.solve(all_ranks).coefficients, wanted.coefficients), 1e-12);
    EXPECT_EQ(apart.save(), before);
  }
  Accumulator faded = merged;
  faded.decay(0.5);
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "count twice", [&] { merged.merge(faded); }));
  if (team_.size() == 1) return;
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "count twice",
                      [&] { (team_.rank() == 1 ? faded : merged).merge_across(team_); }));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "different options",
                      [&] { (void)apart.solve({.ridge = 1.0 * team_.rank(), .team = &team_}); }));
}

TEST_F(Ranks, TeamsThatMergedApartMergeTogether) {
  const Problem problem = random_problem(200, 3);
  const Held held = hold(problem);
  Accumulator rows(3);
  rows.add(held.x, held.y);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, team_.rank() % 2, 0, &half);
  mpi::Team neighbours(half);
  MPI_Comm_free(&half);
  rows.merge_across(neighbours);
  rows.merge_across(team_);
  EXPECT_EQ(rows.rows(), 200);
  EXPECT_LT(contract_error(problem, rows.solve(), oracle_fit(problem)), 1e-13);
}

TEST_F(Ranks, AnInterceptAloneIsTheMeanOfAllRanks) {
  const Problem problem = random_problem(200, 1);
  const Held held = hold(problem);
  EXPECT_NEAR(summarize(held.x.slice_cols(0, 0), held.y, held.options).intercepts[0], problem.y.mean(), 1e-13);
}

TEST_F(Ranks, TrafficDoesNotGrowWithTheRows) {
  const auto traffic = [&](Index n) {
    const Held held = hold(random_problem(n, 5));
    team_.sent = 0;
    (void)fit(held.x, held.y, held.options);
    return team_.sent;
  };
  const std::size_t for_few = traffic(10'000);
  EXPECT_EQ(traffic(100'000), for_few);
}

TEST_F(Ranks, AFailureOnOneRankIsTheSameErrorOnAll) {
  const int last = team_.size() - 1;
  const bool culprit = team_.rank() == last;
  const std::string where = "on rank " + std::to_string(last) + ": ";
  Problem problem = random_problem(100, 3);
  const Held clean = hold(problem);
  const auto fitting = [](const Held& held) { return [held] { (void)fit(held.x, held.y, held.options); }; };

  Held changed = clean;
  changed.x.data = culprit ? nullptr : changed.x.data;
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, where + "X is a null pointer", fitting(changed)));
  changed = clean;
  changed.options.device = culprit ? Device::cuda(0, nullptr, 1) : Device();
  EXPECT_TRUE(refuses(ErrorCode::out_of_memory, where, fitting(changed)));
  const DescentOptions throwing{.on_epoch = [](const Epoch& /*epoch*/) -> bool { throw std::runtime_error("enough"); }};
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "enough",
                      [&] { (void)descend(clean.x, clean.y, clean.options, throwing); }));
  if (last > 0) {
    changed = clean;
    changed.options.ridge = culprit ? 1 : 0;
    EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "different options", fitting(changed)));
    changed = clean;
    changed.x.cols -= culprit ? 1 : 0;
    EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "but another has", fitting(changed)));
  }
  changed = clean;
  changed.x.rows = changed.y.rows = 0;
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "no rows on any rank", fitting(changed)));
  EXPECT_LT(contract_error(problem, fit(clean.x, clean.y, clean.options), oracle_fit(problem)), 1e-14);
  problem.x(99, 2) = NAN;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, where + "X is NaN", fitting(hold(problem))));
}

TEST_F(Ranks, AMaskOnOneRankLeavesItsRowsOut) {
  Problem problem = random_problem(700, 4, 2, true);
  std::vector<Index> kept(650);
  std::iota(kept.begin(), kept.end(), 0);
  const Problem wanted = problem.rows(kept);
  problem.x.bottomRows(50).setConstant(NAN);
  problem.weights.tail(50).setConstant(-1);
  Held held = hold(problem);
  std::vector<int> keep(held.x.rows, 1);
  if (team_.rank() == team_.size() - 1) {
    std::fill_n(keep.rbegin(), 50, 0);
    held.options.mask = mask(keep);
  }
  const Summary got = summarize(held.x, held.y, held.options, {Covariance::hc3});
  EXPECT_EQ(got.rows, wanted.weights.count());
  EXPECT_LT(contract_error(wanted, got, oracle_fit(wanted)), 1e-13);
  const Held whole = hold(wanted, ElementType::f64, true);
  EXPECT_LT(relative_error(got.std_errors.coefficients,
                           summarize(whole.x, whole.y, whole.options, {Covariance::hc3}).std_errors.coefficients),
            1e-11);
}

TEST_F(Ranks, WhatOneRankThrowsTogetherIsThrownOnAll) {
  int done = 0;
  together(team_, [&] { ++done; });
  EXPECT_EQ(done, 1);
  const int last = team_.size() - 1;
  EXPECT_TRUE(refuses(ErrorCode::device_unavailable, "on rank " + std::to_string(last) + ": there is no GPU 9",
                      [&] { together(team_, [&] { (void)Device::cuda(team_.rank() == last ? 9 : 0); }); }));
}

TEST_F(Ranks, InCAFailureBeforeTheFirstExchangeReachesAll) {
  const Problem problem = random_problem(20, 2);
  const linreg_view x = linreg_col_major(problem.x.data(), 20, 2);
  const linreg_view y = linreg_col_major(problem.y.data(), 20, 1);
  const auto expect_refused = [](linreg_status status, const char* text) {
    EXPECT_EQ(status, LINREG_INVALID_ARGUMENT);
    EXPECT_NE(std::string(linreg_last_error()).find(text), std::string::npos) << linreg_last_error();
  };
  for (int culprit = 0; culprit < team_.size(); ++culprit) {
    const bool here = team_.rank() == culprit;
    linreg_options options{};
    options.size = sizeof options;
    expect_refused(linreg_mpi_team(MPI_COMM_WORLD, here ? nullptr : &options.team), "null");
    ASSERT_EQ(linreg_mpi_team(MPI_COMM_WORLD, &options.team), LINREG_OK);
    linreg_result* result = nullptr;
    linreg_accumulator* rows = nullptr;
    ASSERT_EQ(linreg_team_agree(options.team, linreg_accumulator_create(2, 1, &rows)), LINREG_OK);

    const double values[] = {1, 2};
    const linreg_ridge_options ridge{sizeof ridge, here ? nullptr : values, 2, 0, 0, 0, 0, 0, {}};
    expect_refused(linreg_fit(x, y, &options, here ? nullptr : &result), "null");
    expect_refused(linreg_gradient(x, y, {values, values, here ? -1 : 2, 1}, &options, &result), "-1 features");
    expect_refused(linreg_fit_ridge(x, y, &options, &ridge, &result), "null");
    expect_refused(linreg_accumulator_merge_across(here ? nullptr : rows, options.team), "null");
    expect_refused(linreg_accumulator_solve(here ? nullptr : rows, &options, &result), "null");
    expect_refused(linreg_team_agree(options.team, here ? linreg_refuse("mine") : LINREG_OK), "mine");
    expect_refused(here ? linreg_team_agree(options.team, linreg_refuse("instead"))
                        : linreg_summarize(x, y, &options, nullptr, &result),
                   "instead");
    linreg_factorization* factor = nullptr;
    expect_refused(linreg_factorization_create(x, &options, here ? nullptr : &factor), "null");
    ASSERT_EQ(linreg_factorization_create(x, &options, &factor), LINREG_OK);
    expect_refused(linreg_factorization_solve(factor, y, here ? nullptr : &result), "null");
    linreg_factorization_free(factor);
    // No message is left over.
    EXPECT_EQ(linreg_fit(x, y, &options, &result), LINREG_OK) << linreg_last_error();
    linreg_result_free(result);
    linreg_accumulator_free(rows);
    linreg_team_free(options.team);
  }
}

TEST_F(Ranks, AllStartAgainWhenAGpuThatOneOnlyTriedFails) {
  if (team_.size() != 2) GTEST_SKIP() << "once is enough";
  const LargeJob job;
  const Index n = team_.rank() == 1 ? job.x.rows : 10;
  const int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  if (team_.rank() == 1) emulator::settings().calls_until_failure = LargeJob::kCallsIntoPass;
  const Result got = fit(job.x.slice_rows(0, n), job.y.slice_rows(0, n), {.team = &team_});
  omp_set_num_threads(threads);
  EXPECT_LT(std::exchange(emulator::settings().calls_until_failure, -1), 0);
  EXPECT_EQ(got.device, DeviceKind::cpu);
  EXPECT_LT(relative_error(got.coefficients, job.coefficients), 1e-13);
}

}  // namespace
}  // namespace linreg::test

int main(int count, char** words) {
  MPI_Init(&count, &words);
  testing::InitGoogleTest(&count, words);
  const int failed = RUN_ALL_TESTS();
  MPI_Finalize();
  return failed;
}
