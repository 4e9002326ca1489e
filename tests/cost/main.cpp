// linreg_gpu_cost: what warm public calls on 4 GiB of resident data ask of CUDA, and how long their host code takes.
// The library's real host code runs against the emulator, which here only counts. No GPU is needed or used.
#include <fmt/format.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "cost/calls.hpp"
#include "data/cuda_module.hpp"

extern "C" linreg::CudaEntryPoint linreg_cuda_module;

/// This program holds the CUDA module's own objects, and so loads none.
const linreg::CudaModule& linreg::cuda_module() { return *linreg_cuda_module(version()); }

namespace linreg::cost {
namespace {

/// The counts of the last of a few calls, and the least host time of those after the first.
nlohmann::ordered_json measure(const Case& job) {
  constexpr int kWarmCalls = 3;
  constexpr double kPatientMilliseconds = 100;
  const std::function<void()> call = job.prepare(job);
  call();
  emulator::Counters before;
  double milliseconds = INFINITY;
  for (int i = 0; i < kWarmCalls && (i == 0 || milliseconds < kPatientMilliseconds); ++i) {
    before = emulator::counters();
    const auto start = std::chrono::steady_clock::now();
    call();
    const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    milliseconds = std::min(milliseconds, taken.count());
  }
  const emulator::Counters& after = emulator::counters();
  return {{"call", job.name},
          {"rows", job.rows},
          {"columns", job.columns},
          {"targets", job.targets},
          {"launches", after.launches - before.launches},
          {"waits", after.waits - before.waits},
          {"allocations", after.allocations - before.allocations},
          {"bytes_up", after.uploaded - before.uploaded},
          {"bytes_down", after.downloaded - before.downloaded},
          {"host_ms", std::round(1e3 * milliseconds) / 1e3}};
}

void print_table(const nlohmann::ordered_json& rows) {
  for (const auto& [name, value] : rows[0].items()) fmt::print("{:>{}}", name, name == "call" ? 16 : 12);
  for (const auto& row : rows) {
    fmt::print("\n");
    for (const auto& [name, value] : row.items())
      fmt::print("{:>{}}", value.is_string() ? value.get<std::string>() : value.dump(), name == "call" ? 16 : 12);
  }
  fmt::print("\n");
}

}  // namespace
}  // namespace linreg::cost

int main(int count, char** arguments) try {
  using namespace linreg::cost;  // NOLINT(google-build-using-namespace): this is its entry point.
  const bool as_json = count == 2 && std::string_view(arguments[1]) == "--json";
  if (count > 1 && !as_json) {
    fmt::print(stderr, "usage: linreg_gpu_cost [--json]\n");
    return 2;
  }
  // The shape of an H100 decides how work is cut up.
  emulator::settings() = {.memory = std::size_t{80} << 30, .processors = 132, .answer = answer_as_easy_data};
  nlohmann::ordered_json rows;
  for (const Case& job : all_cases()) rows.push_back(measure(job));
  as_json ? fmt::print("{}\n", rows.dump(2)) : print_table(rows);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "linreg_gpu_cost: %s\n", error.what());
  return 1;
}
