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

TEST_P(Emulated, LabelledRowsStreamThroughTheLimitToo) {
  const Problem problem = random_problem(20'000, 3, 1, true);
  std::vector<Index> mixed(20'000);
  for (Index i = 0; i < 20'000; ++i) mixed[i] = i % 3 == 0 ? -1 : i * i % 211;
  const Stored x(problem.x, {}, Memory::host);
  const Stored y(problem.y, {}, Memory::device);
  const auto answers = [&](const Device& device) {
    const Options options{.weights = column(problem.weights), .device = device};
    const GroupFits groups = fit_groups(x.view(), y.view(), {labels(mixed)}, options);
    std::vector<double> slopes;
    for (Index g = 0; g < groups.coefficients.rows; ++g) slopes.push_back(element(groups.coefficients, g, 2));
    return std::array{
        slopes, summarize(x.view(), y.view(), options, {Covariance::cluster, labels(mixed)}).std_errors.coefficients,
        summarize(x.view(), y.view(), options, {Covariance::hc3}).std_errors.coefficients,
        fit_ridge(x.view(), y.view(), options, {{1, 1e4}, Validation::k_fold, 0, labels(mixed)}).scores,
        fit_ridge(x.view(), y.view(), options, {{1, 1e4}, Validation::leave_one_out}).scores};
  };
  const auto wanted = answers(Device::cpu());
  const auto got = answers(Device::cuda(0, nullptr, 500'000));
  for (std::size_t i = 0; i < got.size(); ++i) EXPECT_LT(relative_error(got[i], wanted[i]), 1e-11) << i;
}

TEST_P(Emulated, AFullCardIsAnErrorThatGivesTheSize) {
  const Call call = prepare(random_problem(500, 100));
  emulator::settings().memory = emulator::counters().used + 1000;
  EXPECT_TRUE(refuses(ErrorCode::out_of_memory, "MB on the GPU",
                      [&] { (void)fit(call.x.view(), call.y.view(), call.options); }));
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
  waits(1000);
  EXPECT_EQ(waits(20), waits(1000));
}

TEST_P(Emulated, WorkFollowsTheCallersStreamAndLeavesTheCurrentDevice) {
  const Problem problem = random_problem(500, 3);
  const Call call = prepare({Matrix::Zero(500, 3), problem.y});
  const auto stream = make_stream();
  // This copy lands only when its own stream is waited for.
  const Stored x(problem.x, {}, Memory::host);
  cudaMemcpyAsync(call.x.view().writable(), x.view().data, sizeof(double) * 1500, cudaMemcpyHostToDevice,
                  static_cast<cudaStream_t>(stream.get()));
  cudaSetDevice(1);
  const Result got = fit(call.x.view(), call.y.view(), {.device = Device::cuda(0, stream.get())});
  int current = 0;
  cudaGetDevice(&current);
  cudaSetDevice(0);
  EXPECT_EQ(current, 1);
  EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), 1e-14);
}

TEST_P(Emulated, AutomaticFollowsTheDataAndWrongLabelsAreCaught) {
  const Problem problem = random_problem(100, 3, 1, true);
  const Call call = prepare(problem);
  EXPECT_EQ(fit(call.x.view(), call.y.view()).device, DeviceKind::cuda);
  EXPECT_EQ(fit_from_host(problem, Device::automatic()).device, DeviceKind::cpu);
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "lies on GPU 0",
                      [&] { (void)fit(call.x.view(), call.y.view(), {.device = Device::cuda(1)}); }));
  MatrixView mislabelled = call.y.view();
  mislabelled.memory = Memory::host;
  EXPECT_TRUE(
      refuses(ErrorCode::invalid_argument, "holds a device pointer", [&] { (void)fit(call.x.view(), mislabelled); }));
}

}  // namespace
}  // namespace linreg::test
