// What only the emulator can show: failures, small cards, and what the CUDA backend asks of the runtime.
#include "cuda/intrinsics.cuh"
#include "support/place.hpp"

namespace linreg::test {
namespace {

class Emulated : public PlaceTest {
  void TearDown() override { emulator::settings() = {}; }
};
INSTANTIATE_TEST_SUITE_P(, Emulated, testing::ValuesIn(main_places()), testing::PrintToStringParamName());

/// Takes every rung of the ladder.
Problem hard_problem(Index n) {
  Problem problem = random_problem(n, 8, 1, true);
  problem.x.col(1) = problem.x.col(0) + 1e-9 * problem.x.col(1);
  problem.x.col(2).setZero();
  return problem;
}

Result fit_from_host(const Problem& problem, const Device& device) {
  const Index n = problem.x.rows();
  return fit(col_major(problem.x.data(), n, problem.x.cols()), column(problem.y.data(), n),
             {.weights = column(problem.weights.data(), n), .device = device});
}

void both_products(double* out) {
  const double lane = cuda::lane_index();
  double modelled[4] = {1, 2, 3, lane};
  double shuffled[4] = {1, 2, 3, lane};
  cuda::mma(modelled, lane, lane * lane, 40 - 3 * lane);
  cuda::mma_by_shuffles(shuffled, lane, lane * lane, 40 - 3 * lane);
  std::copy_n(modelled, 4, &out[4L * cuda::thread_index()]);
  std::copy_n(shuffled, 4, &out[4L * (cuda::kThreads + cuda::thread_index())]);
}

TEST_P(Emulated, TheModelOfMmaMatchesTheCodeForCardsWithoutIt) {
  constexpr Index kSize = 4L * cuda::kThreads;
  cuda::Workspace workspace(0, nullptr, 1 << 20);
  double* const out = workspace.reserve(cuda::Use::totals, 2 * kSize);
  workspace.launch(both_products, 1, 0, out);
  EXPECT_EQ(workspace.download(out, kSize), workspace.download(out + kSize, kSize));
}

TEST_P(Emulated, AFailureAtAnyCallIsAnErrorAndLeaksNothing) {
  const Problem problem = hard_problem(40);
  const std::vector<double> wanted = fit_from_host(problem, device_).coefficients;
  const long live = emulator::counters().live;
  int errors = 0;
  for (long call = 0; emulator::settings().calls_until_failure < 0; ++call) {
    {
      const Device device = Device::cuda();
      emulator::settings().calls_until_failure = call;
      try {
        EXPECT_EQ(fit_from_host(problem, device).coefficients, wanted);
      } catch (const Error& error) {
        ++errors;
        EXPECT_TRUE(error.code() == ErrorCode::device_failure || error.code() == ErrorCode::out_of_memory ||
                    error.code() == ErrorCode::device_unavailable)
            << error.what();
        EXPECT_EQ(fit_from_host(problem, device).coefficients, wanted) << "after " << error.what();
      }
    }
    ASSERT_EQ(emulator::counters().live, live) << "at call " << call;
  }
  EXPECT_GT(errors, 50);
}

TEST_P(Emulated, AWarmCallAllocatesNothing) {
  const Problem problem = hard_problem(3000);
  (void)fit_from_host(problem, device_);
  const long allocations = emulator::counters().allocations;
  (void)fit_from_host(problem, device_);
  EXPECT_EQ(emulator::counters().allocations, allocations);
}

/// What the second of two calls asks of the runtime.
emulator::Counters warm_cost(const std::function<void()>& call) {
  call();
  const emulator::Counters before = emulator::counters();
  call();
  const emulator::Counters& after = emulator::counters();
  return {.allocations = after.allocations - before.allocations,
          .waits = after.waits - before.waits,
          .uploaded = after.uploaded - before.uploaded,
          .downloaded = after.downloaded - before.downloaded};
}

// linreg_gpu_cost makes up what the kernels answer. Here they compute it.
TEST_P(Emulated, AFitOfRealDataKeepsItsBudget) {
  for (const auto& [d, k] : {std::pair{5, 1}, {40, 3}, {150, 1}, {200, 9}}) {
    Problem problem = random_problem(40'000 / d + 5 * d, d, k, d == 40);
    problem.ridge = k == 1 ? 0 : 0.5;
    if (d == 150) problem.x.col(7).setConstant(2);
    const Call call = prepare(problem);
    const emulator::Counters cost = warm_cost([&] { (void)fit(call.x.view(), call.y.view(), call.options); });
    EXPECT_LE(cost.waits, 2) << d;
    EXPECT_EQ(cost.allocations, 0) << d;
    EXPECT_LT(cost.uploaded + cost.downloaded, 2000 + 100 * d * (k + 1)) << d;
  }
}

TEST_P(Emulated, AQueuedSolveOfEasyRealDataQueuesNoRefinement) {
  const Call call = prepare(random_problem(2000, 100));
  const Factorization factor(call.x.view(), call.options);
  const Stored w(Matrix::Ones(100, 1), {}, Memory::device);
  long launches = 0;
  const emulator::Counters cost = warm_cost([&] {
    const long before = emulator::counters().launches;
    factor.queued_solve(call.y.view(), {w.view()}, nullptr);
    launches = emulator::counters().launches - before;
  });
  EXPECT_LE(launches, 13);
  EXPECT_EQ(cost.waits + cost.allocations, 0);
  EXPECT_EQ(cost.uploaded + cost.downloaded, 0);
  EXPECT_TRUE(w.read().allFinite());
}

TEST_P(Emulated, RidgeSearchesAndWideFitsLeaveTheirMatricesOnTheDevice) {
  const auto moved = [&](const Problem& problem, Validation kind) {
    const Call call = prepare(problem);
    const emulator::Counters before = emulator::counters();
    (void)fit_ridge(call.x.view(), call.y.view(), call.options, {.validation = kind, .folds = 2});
    return emulator::counters().uploaded + emulator::counters().downloaded - before.uploaded - before.downloaded;
  };
  const Problem tall = random_problem(2400, 240);
  EXPECT_LT(moved(tall, Validation::k_fold), sizeof(double) * 240 * 240);
  EXPECT_LT(moved(tall, Validation::leave_one_out), sizeof(double) * 240 * 240);

  const Call wide = prepare(random_problem(200, 800));
  const emulator::Counters cost = warm_cost([&] { (void)fit(wide.x.view(), wide.y.view(), wide.options); });
  EXPECT_LT(cost.uploaded + cost.downloaded, sizeof(double) * 200 * 200 / 2);
}

TEST_P(Emulated, LabelsOnTheDeviceAreSortedThere) {
  const Problem problem = random_problem(20'000, 2);
  const Call call = prepare(problem);
  std::vector<Index> mixed(20'000);
  for (Index i = 0; i < 20'000; ++i) mixed[i] = (i % 50 - 20) * (Index{1} << 40);
  const StoredLabels held(mixed, Memory::device);
  const emulator::Counters cost = warm_cost([&] {
    const GroupFits fits = fit_groups(call.x.view(), call.y.view(), {held.labels}, call.options);
    EXPECT_EQ(fits.labels, std::vector(mixed.begin(), mixed.begin() + 50));
  });
  EXPECT_LT(cost.uploaded + cost.downloaded, 100 * 50);
}

TEST_P(Emulated, HostDataThatFitsIsUploadedOnce) {
  const Problem problem = hard_problem(20000);
  const std::size_t before = emulator::counters().uploaded;
  EXPECT_GT(fit_from_host(problem, device_).passes, 2);
  EXPECT_LT(emulator::counters().uploaded - before, 1.1 * 20000 * 10 * sizeof(double));
}

TEST_P(Emulated, HostDataLargerThanTheCardStreamsThrough) {
  Problem problem = hard_problem(100'000);
  const Result wanted = fit_from_host(problem, Device::cpu());
  emulator::settings().memory = emulator::counters().used + 2'000'000;
  EXPECT_LT(contract_error(problem, fit_from_host(problem, device_), wanted), 1e-11);
  problem.x(99'000, 5) = NAN;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 99000, column 5", [&] { (void)fit_from_host(problem, device_); }));
}

TEST_P(Emulated, ALimitOnMemoryHoldsForEveryCall) {
  const Problem problem = hard_problem(60'001);
  const Result wanted = fit_from_host(problem, Device::cpu());
  const Device device = Device::cuda(0, nullptr, 1'000'000);
  const std::size_t before = emulator::counters().peak = emulator::counters().used;
  EXPECT_LT(contract_error(problem, fit_from_host(problem, device), wanted), 1e-11);

  const Stored x(problem.x, {}, Memory::host);
  const Model model = random_model(8, 1);
  const Stored out(problem.y, {}, Memory::host);
  predict(x.view(), model, out.view(), device);
  EXPECT_LT((out.read() - oracle_predict(problem.x, model)).norm(), 1e-12);
  const auto descend_on = [&](const Device& where) {
    return descend(x.view(), out.view(), {.device = where}, {.learning_rate = 1e-3, .epochs = 2, .batch_size = 1000});
  };
  EXPECT_LT(relative_error(descend_on(device).coefficients, descend_on(Device::cpu()).coefficients), 1e-12);
  EXPECT_LE(emulator::counters().peak - before, 1'000'000);
  EXPECT_TRUE(refuses(ErrorCode::out_of_memory, "the Device's limit is 1 MB",
                      [&] { (void)fit_from_host(random_problem(500, 400, 1, true), device); }));
}

TEST_P(Emulated, CardsWithLessSharedMemoryGiveTheSameFit) {
  for (const int kilobytes : {64, 99, 163}) {
    emulator::settings().shared_memory = kilobytes * 1024;
    device_ = Device::cuda();
    for (const Index d : {10, 35, 130}) {
      const Problem problem = random_problem(4001, d);
      EXPECT_LT(contract_error(problem, solve(problem), oracle_fit(problem)), 1e-13) << kilobytes << " KB, " << d;
    }
  }
}

TEST_P(Emulated, MiniBatchStepsDoNotWaitForTheDevice) {
  const Problem problem = random_problem(2000, 3);
  const auto waits = [&](Index batch_size) {
    const long before = emulator::counters().waits;
    (void)walk(problem, {.learning_rate = 0.01, .epochs = 2, .batch_size = batch_size});
    return emulator::counters().waits - before;
  };
  waits(20);  // Scratch memory grows once, to hold the order of the batches.
  EXPECT_EQ(waits(20), waits(1000));
}

TEST_P(Emulated, WithTwoCardsACallKeepsToItsOwnAndLeavesTheCurrentOne) {
  const Problem problem = random_problem(500, 3);
  const Call call = prepare(problem);
  cudaSetDevice(1);
  const Result got = fit(call.x.view(), call.y.view(), call.options);
  int current = 0;
  cudaGetDevice(&current);
  cudaSetDevice(0);
  EXPECT_EQ(current, 1);
  EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), 1e-14);
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "lies on GPU 0",
                      [&] { (void)fit(call.x.view(), call.y.view(), {.device = Device::cuda(1)}); }));
}

}  // namespace
}  // namespace linreg::test
