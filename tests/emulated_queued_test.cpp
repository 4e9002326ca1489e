// What only the emulator can show of queued calls, graphs and the caller's allocator.
#include <thread>

#include "cublas_v2.h"
#include "support/queued.hpp"

namespace linreg::test {
namespace {

class EmulatedQueue : public PlaceTest {
  void TearDown() override { emulator::settings() = {}; }
};
INSTANTIATE_TEST_SUITE_P(, EmulatedQueue, testing::ValuesIn(main_places()), testing::PrintToStringParamName());

using emulator::counters;

TEST_P(EmulatedQueue, TheEmulatorRejectsWhatCaptureForbids) {
  const auto owner = make_stream();
  auto* const stream = static_cast<cudaStream_t>(owner.get());
  double value = 0;
  const auto memory = copy_to_device(&value, sizeof value);
  void* fresh = nullptr;
  cublasHandle_t handle = nullptr;
  const std::vector<std::function<int()>> forbidden{
      [&] { return cudaMalloc(&fresh, 8); },
      [&] { return cudaMallocHost(&fresh, 8); },
      [&] { return cudaFree(memory.get()); },
      [&] { return cudaStreamSynchronize(stream); },
      [&] { return cudaDeviceSynchronize(); },
      [&] { return cudaMemcpyAsync(&value, memory.get(), 8, cudaMemcpyDeviceToHost, stream); },
      [&] { return cublasCreate(&handle); }};
  for (const auto& call : forbidden) EXPECT_THROW(capture(stream, [&] { EXPECT_NE(call(), 0); }), std::runtime_error);

  auto brief = copy_to_device(&value, sizeof value);
  const auto launch = capture(stream, [&] { cudaMemsetAsync(brief.get(), 0, 8, stream); });
  brief.reset();
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_DEATH((launch(stream), wait_for(stream)), "a graph ran after its memory was freed");
}

TEST_P(EmulatedQueue, AWarmCallOnlyLaunches) {
  for (const Index k : {1, 9}) {
    const Problem problem = random_problem(300, 5, k, true);
    const Call call = prepare(problem);
    QueuedBuffers held(random_model(5, k), 300, Memory::device);
    const auto cost = [] {
      return std::tuple(counters().waits, counters().allocations, counters().uploaded, counters().downloaded,
                        counters().blas_calls_without_workspace);
    };
    held.queue_gradient(call);
    held.queue_predict(call);
    const auto before = cost();
    held.queue_gradient(call);
    held.queue_predict(call);
    EXPECT_EQ(cost(), before);
    EXPECT_LT(held.gradient_error(problem), 1e-13);
  }
}

TEST_P(EmulatedQueue, AGraphMayRunInTheMiddleOfAnotherCall) {
  const auto stream = make_stream();
  const Problem problem = random_problem(200, 3);
  Call call = prepare(problem);
  call.options.device = Device::cuda(0, stream.get());
  QueuedBuffers captured(random_model(3, 1), 200, Memory::device);
  QueuedBuffers direct(oracle_fit(random_problem(200, 3, 1, false, 2)), 200, Memory::device);
  captured.queue_gradient(call);
  const auto launch = capture(stream.get(), [&] { captured.queue_gradient(call); });
  // As another thread might, this launches the graph before each kernel of the call.
  emulator::settings().before_kernel = [&] { launch(stream.get()); };
  direct.queue_gradient(call);
  emulator::settings().before_kernel = nullptr;
  wait_for(stream.get());
  EXPECT_LT(direct.gradient_error(problem), 1e-13);
  EXPECT_LT(captured.gradient_error(problem), 1e-13);
}

TEST_P(EmulatedQueue, CapturesOfAGrowingMeshHoldBoundedMemory) {
  const auto stream = make_stream();
  Call call = prepare(random_problem(500, 2, 9));
  call.options.device = Device::cuda(0, stream.get(), 1'000'000);
  QueuedBuffers held(random_model(2, 9), 500, Memory::device);
  const std::size_t before = counters().used;
  emulator::settings().answer = [](void*, std::size_t, bool) {};  // No kernel need run.
  for (Index n = 100; n <= 500; n += 4) {
    const auto step = [&] {
      queued_predict(call.x.view().slice_rows(0, n), held.model_view(), held.predictions.view().slice_rows(0, n),
                     nullptr, call.options.device);
    };
    step();
    (void)capture(stream.get(), step);
  }
  EXPECT_LT(counters().used - before, 6 * sizeof(double) * 500 * 12);
}

TEST_P(EmulatedQueue, ThreadsWithTheirOwnStreamsDoNotUseOneWorkspaceAtOnce) {
  const Problem problem = random_problem(200, 3);
  Call call = prepare(problem);
  call.options.device = Device::cuda(0, cudaStreamPerThread);
  QueuedBuffers first(random_model(3, 1), 200, Memory::device);
  QueuedBuffers second(random_model(3, 1), 200, Memory::device);
  first.queue_gradient(call);
  std::thread([&] { second.queue_gradient(call); }).join();
  EXPECT_LT(first.gradient_error(problem), 1e-14);  // Nothing else has waited for the first thread's stream.
  cudaDeviceSynchronize();
  EXPECT_LT(second.gradient_error(problem), 1e-14);
}

TEST_P(EmulatedQueue, AFailureAtAnyCallIsAnErrorAndLeaksNothing) {
  const Problem problem = random_problem(40, 2, 9);
  Call call = prepare(problem);
  QueuedBuffers held(random_model(2, 9), 40, Memory::device);
  const long live = counters().live;
  int errors = 0;
  for (long at = 0; emulator::settings().calls_until_failure < 0; ++at) {
    call.options.device = Device::cuda(0, nullptr, 1'000'000);
    emulator::settings().calls_until_failure = at;
    try {
      held.queue_gradient(call);
    } catch (const Error&) {
      ++errors;
      held.slopes.write(Matrix::Ones(2, 9));
      held.queue_gradient(call);
      EXPECT_LT(held.gradient_error(problem), 1e-13) << at;
    }
    call.options.device = Device::cpu();
    ASSERT_EQ(counters().live, live) << "at call " << at;
  }
  EXPECT_GT(errors, 30);
}

TEST_P(EmulatedQueue, TheAllocatorServesAllDeviceMemory) {
  Problem problem = random_problem(3000, 6, 9, true);
  problem.x.col(1) = problem.x.col(0) + 1e-9 * problem.x.col(1);
  const auto stream = make_stream();
  const Stored x(problem.x, {}, Memory::host);
  const Stored y(problem.y, {}, Memory::host);
  const Options on_cpu{.weights = column(problem.weights), .device = Device::cpu()};
  const emulator::Counters before = counters();
  // The limit makes the rows stream through, by the second stream.
  for (const std::size_t limit : {0, 400'000}) {
    emulator::settings().memory = counters().used + 16'000'000;
    Options options = on_cpu;
    options.device = Device::cuda(0, stream.get(), limit, stream_ordered_allocator());
    EXPECT_LT(contract_error(problem, fit(x.view(), y.view(), options), fit(x.view(), y.view(), on_cpu)), 1e-11);
    (void)summarize(x.view().slice_cols(1, 5), y.view().slice_cols(0, 1), options, {Covariance::hc3});
  }
  wait_for(stream.get());
  const auto by_cuda_malloc = [](const emulator::Counters& all) {
    return all.allocations - all.stream_allocations - all.pinned_allocations;
  };
  EXPECT_GT(counters().stream_allocations, before.stream_allocations);
  EXPECT_EQ(by_cuda_malloc(counters()), by_cuda_malloc(before));
  EXPECT_EQ(counters().blas_calls_without_workspace, before.blas_calls_without_workspace);
  EXPECT_EQ(counters().live, before.live);
}

TEST_P(EmulatedQueue, ScratchThatWasSizedOnAFullCardGrowsAgain) {
  const Problem problem = random_problem(4000, 3, 9);
  Call call = prepare(problem);
  QueuedBuffers held(random_model(3, 9), 4000, Memory::device);
  const Model model = held.model();
  const std::vector<std::function<void()>> calls{
      [&] { held.queue_gradient(call); }, [&] { (void)gradient(call.x.view(), call.y.view(), model, call.options); }};
  for (const auto& work : calls) {
    const auto launches = [&] {
      const long before = counters().launches;
      work();
      return counters().launches - before;
    };
    call.options.device = Device::cuda(0, nullptr, 20'000'000);
    const long roomy = launches();
    call.options.device = Device::cpu();
    // Others hold all but 1 MB of the card.
    void* theirs = nullptr;
    emulator::settings().memory = counters().used + 30'000'000;
    ASSERT_EQ(cudaMalloc(&theirs, 29'000'000), cudaSuccess);
    call.options.device = Device::cuda();
    EXPECT_GT(launches(), 2 * roomy);
    cudaFree(theirs);
    EXPECT_EQ(launches(), roomy);
    EXPECT_LT(held.gradient_error(problem), 1e-13);
  }
}

}  // namespace
}  // namespace linreg::test
