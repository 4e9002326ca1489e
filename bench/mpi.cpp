// bench_linreg_mpi [n d]: ranks of one thread each, beside one process with as many threads. Run it on one node,
// with the ranks unbound, so that the one process can use all the cores.
#include <fmt/format.h>

#include <algorithm>
#include <linreg/mpi.hpp>
#include <thread>

#include "operations.hpp"

namespace linreg::bench {
namespace {

double median_seconds(const std::function<void()>& run) {
  std::vector<double> times(15);
  for (double& time : times) time = seconds_of(run);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// A barrier that leaves the cores to others.
void sleep_until_all_arrive() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; done == 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE))
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

void compare(Index n, Index d) {
  mpi::Team team(MPI_COMM_WORLD);
  const auto cpu = make_cpu();
  const Index share = n / team.size();
  const Data data({team.rank() == 0 ? n : share, d, ElementType::f64, true}, *cpu);
  sleep_until_all_arrive();
  const Options as_ranks{.device = Device::cpu(1), .team = &team};
  const double ranks =
      median_seconds([&] { (void)fit(data.x.slice_rows(0, share), data.y.slice_rows(0, share), as_ranks); });
  if (team.rank() == 0) {
    const double threads = median_seconds([&] { (void)fit(data.x, data.y, {.device = Device::cpu(team.size())}); });
    fmt::print("{} x {}: {} ranks {:.2f} ms, {} threads {:.2f} ms, ratio {:.2f}\n", n, d, team.size(), 1e3 * ranks,
               team.size(), 1e3 * threads, ranks / threads);
  }
  sleep_until_all_arrive();
}

}  // namespace
}  // namespace linreg::bench

int main(int count, char** words) {
  MPI_Init(&count, &words);
  try {
    linreg::bench::compare(count > 2 ? std::stol(words[1]) : 2'000'000, count > 2 ? std::stol(words[2]) : 32);
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "bench_linreg_mpi: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
