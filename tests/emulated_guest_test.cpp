// linreg as a guest on a node with two GPUs: contexts, the current device, a GPU that lets it down, and forks.
#include <cuda.h>
#include <cuda_runtime.h>
#include <omp.h>

#include "data/lease.hpp"
#include "support/fork.hpp"
#include "support/large_job.hpp"
#include "support/place.hpp"

namespace linreg::test {
namespace {

/// On a thread that has no context yet.
void on_fresh_thread(const std::function<void()>& body) { std::thread(body).join(); }

CUcontext current_context() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

TEST(GuestOnGpus, AFactorStaysOnTheGpuThatWasCurrentWhenItWasMade) {
  const Problem problem = random_problem(100, 3);
  std::optional<Factorization> factor;
  on_fresh_thread([&] {
    cudaSetDevice(1);
    factor.emplace(col_major(problem.x.data(), 100, 3), Options{.device = Device::current_cuda()});
  });
  const long before = emulator::bindings(0);
  on_fresh_thread([&] {
    const Result got = factor->solve(col_major(problem.y.data(), 100, 1));
    EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), 1e-13);
  });
  EXPECT_EQ(emulator::bindings(0), before);
}

TEST(GuestOnGpus, AThreadWithNoContextGetsNoneAndGpu0IsLeftAlone) {
  const Problem problem = random_problem(100, 3);
  const long before = emulator::bindings(0);
  on_fresh_thread([&] {
    cudaSetDevice(1);
    const Stored x(problem.x, {}, Memory::device);
    on_fresh_thread([&] {
      for (const Device& device : {Device::cuda(1), Device::automatic(), Device::current_cuda()}) {
        const Result got = fit(x.view(), column(problem.y), {.device = device});
        EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), 1e-14);
        const std::vector<Index> offsets{0, 100};
        (void)fit_groups(x.view(), column(problem.y), {.offsets = labels(offsets), .memory = Memory::device},
                         {.device = device});
      }
      EXPECT_EQ(current_context(), nullptr);
    });
  });
  EXPECT_EQ(emulator::bindings(0), before);
}

TEST(GuestOnGpus, HostDataGoesToTheCurrentGpuOfEachCall) {
  const MatrixView x = Rows::of_shape(10, 2, 1).x;
  const Device automatic = Device::automatic();
  const Device current = Device::current_cuda();
  on_fresh_thread([&] {
    for (const int gpu : {1, 0, 1}) {
      cudaSetDevice(gpu);
      EXPECT_EQ(Lease(automatic, {&x, 1}, 1e18).gpu().index(), gpu);
      EXPECT_EQ(Lease(current, {&x, 1}, 0).gpu().index(), gpu);
    }
  });
}

TEST(GuestOnGpus, TheCpuTakesOverFromAGpuThatWasOnlyTried) {
  const LargeJob job;
  on_fresh_thread([&] {
    omp_set_num_threads(1);
    const std::shared_ptr<void> taken = take_all_device_memory();
    const long before = emulator::bindings(0);
    const Result got = fit(job.x, job.y, {.device = Device::automatic()});
    EXPECT_GT(emulator::bindings(0), before);
    EXPECT_EQ(got.device, DeviceKind::cpu);
    EXPECT_LT(relative_error(got.coefficients, job.coefficients), 1e-13);
    EXPECT_TRUE(refuses(ErrorCode::out_of_memory, "GPU", [&] { (void)fit(job.x, job.y, {.device = Device::cuda()}); }));
  });
}

// Rows of no weight are only scanned, which keeps this quick.
TEST(GuestOnGpus, TheCpuTakesOverFromAGpuThatFailsInAPass) {
  const LargeJob job;
  const std::vector<double> zeros(job.x.rows, 0.0);
  on_fresh_thread([&] {
    omp_set_num_threads(1);
    Accumulator rows(job.x.cols);
    const long before = emulator::counters().allocations;
    emulator::settings().calls_until_failure = LargeJob::kCallsIntoPass;
    EXPECT_NO_THROW(rows.add(job.x, job.y, column(zeros), Device::automatic()));
    EXPECT_LT(std::exchange(emulator::settings().calls_until_failure, -1), 0);
    EXPECT_GT(emulator::counters().allocations, before);
  });
}

TEST(GuestOnGpus, AForkedChildCanUploadOnSeveralThreads) {
  const Problem problem = random_problem(30'000, 3);
  const Model wanted = oracle_fit(problem);
  EXPECT_TRUE(holds_in_forked_child([&] {
    omp_set_num_threads(3);
    const Result got = fit(col_major(problem.x.data(), 30'000, 3), column(problem.y), {.device = Device::cuda()});
    return contract_error(problem, got, wanted) < 1e-13;
  }));
}

}  // namespace
}  // namespace linreg::test
