// bench_gpu_tuning: times whole public calls under each candidate for the CUDA backend's choices, holds their answers
// to the CPU's, and prints the best beside the one that is chosen now. It fails if a candidate does.
#include <fmt/format.h>

#include <chrono>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "calls.hpp"
#include "cuda/backend.hpp"
#include "data/cuda_module.hpp"

extern "C" linreg::CudaEntryPoint linreg_cuda_module;

namespace linreg::tuning {
namespace {

using Record = nlohmann::ordered_json;

constexpr const char* kUsage =
    R"(usage: bench_gpu_tuning [--only TEXT] [--megabytes 2000] [--calls 9] [--tolerance 1e-10] [--out FILE]
  --only       sweep the trials whose choice and problem hold this text, such as "gradient, 32 " or "precision"
  --megabytes  of X. Widths that this leaves under 16 rows for each column are passed over
  --calls      the most that are timed for each candidate, after one to warm up
  --tolerance  of an answer's difference from the CPU's, as a share of its largest value
  --out        gets a line of JSON for each trial, with all its candidates
)";
/// With fewer rows for each column, the factorisation would hide the pass.
constexpr Index kLeastRowsForColumn = 16;
/// Calls that take this long together give a steady median.
constexpr double kEnoughMilliseconds = 100;

/// The module that lies in this program, with the tuning of the candidate in hand.
struct TunedModule final : CudaModule {
  [[nodiscard]] Access access(const void* pointer) const override { return plain.access(pointer); }
  [[nodiscard]] int current() const override { return plain.current(); }
  [[nodiscard]] std::unique_ptr<Gpu> open(int index, void* stream, Index memory_limit,
                                          const Allocator& allocator) const override {
    (void)current();  // It names the cause if there is no GPU.
    return cuda::make_backend(index, static_cast<cudaStream_t>(stream), memory_limit, allocator, tuning);
  }

  const CudaModule& plain = *linreg_cuda_module(version());
  cuda::Tuning tuning;
};

TunedModule& tuned_module() {
  static TunedModule instance;
  return instance;
}

std::string describe(const Problem& problem) {
  constexpr std::array kWorks{"fit", "gradient", "HC3", "leave-one-out", "an epoch"};
  return fmt::format("{}, {} f{} {}{}{}", kWorks[static_cast<int>(problem.work)], problem.d, 8 * size_of(problem.type),
                     problem.by_row ? "row" : "col", problem.memory == Memory::host ? ", on the host" : "",
                     problem.batch_size > 0 ? join(", batches of ", problem.batch_size) : "");
}

/// Keeps a candidate's launcher, if it has one, to rows of its own type. `has_run` then stays false until it runs.
template <class Launcher>
void watch(std::function<Launcher>& launcher, ElementType type, bool& has_run) {
  if (!launcher) return;
  has_run = false;
  launcher = [inner = launcher, type, &has_run](cuda::Workspace& workspace, const Rows& rows, auto&&... rest) {
    const bool runs = rows.x.type == type && inner(workspace, rows, rest...);
    has_run = has_run || runs;
    return runs;
  };
}

/// Only a candidate that ran, and gave the right answer, gets a time.
Record measure(const Candidate& candidate, const Call& call, ElementType type, int calls, double tolerance) try {
  bool has_run = true;
  cuda::Tuning& tuning = tuned_module().tuning = candidate.tuning;
  watch(tuning.gram, type, has_run);
  watch(tuning.gradient, type, has_run);
  watch(tuning.meat, type, has_run);
  const Device device = candidate.open();
  Answer answer = call.run(device);
  if (!has_run) return {{"name", candidate.name}, {"skipped", "it does not fit this card"}};

  std::vector<double> times;
  for (double total = 0; std::ssize(times) < calls && total < kEnoughMilliseconds; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    answer = call.run(device);
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  const double error = call.error(answer);
  if (!(error <= tolerance)) return {{"name", candidate.name}, {"fault", fmt::format("an error of {:.1e}", error)}};
  std::ranges::sort(times);
  return {{"name", candidate.name},
          {"ms", times[times.size() / 2]},
          {"error", error},
          {"passes", answer.passes},
          {"device", answer.device == DeviceKind::cpu ? "cpu" : "cuda"}};
} catch (const Error& error) {
  return {{"name", candidate.name}, {"fault", error.what()}};
}

/// Prints a trial, and notes its best candidate in it. Returns whether none had a fault.
bool conclude(Record& trial) {
  const Record all = trial["candidates"];
  const auto time_of = [](const Record& candidate) { return candidate.value("ms", HUGE_VAL); };
  const Record& best = *std::ranges::min_element(all, {}, time_of);
  if (best.contains("ms")) trial["best"] = best["name"];
  fmt::print("{}: {}\n  now  {:9.3f} ms  {}\n  best {:9.3f} ms  {}\n", trial.value("choice", ""),
             trial.value("problem", ""), time_of(all[0]), all[0].value("name", ""), time_of(best),
             trial.value("best", "none"));
  bool is_sound = true;
  for (const Record& candidate : all) {
    if (!candidate.contains("fault")) continue;
    fmt::print("  FAULT  {}: {}\n", candidate.value("name", ""), candidate.value("fault", ""));
    is_sound = false;
  }
  (void)std::fflush(stdout);
  return is_sound;
}

int run(std::span<char*> words) {
  std::map<std::string, std::string> given{
      {"--only", ""}, {"--megabytes", "2000"}, {"--calls", "9"}, {"--tolerance", "1e-10"}, {"--out", "/dev/null"}};
  for (; words.size() >= 2 && given.contains(words[0]); words = words.subspan(2)) given[words[0]] = words[1];
  const auto number = [&](const char* name) { return std::strtod(given[name].c_str(), nullptr); };
  const auto is_in_range = [&](const char* name, double least) { return number(name) >= least && number(name) <= 1e6; };
  if (!words.empty() || !is_in_range("--megabytes", 0.01) || !is_in_range("--calls", 1)) {
    fmt::print(stderr, "{}", kUsage);
    return 2;
  }
  std::ofstream out(given["--out"]);
  if (!out) throw std::runtime_error("cannot write " + given["--out"]);
  const std::string card = Device::cuda().description();
  fmt::print("On: {}\n", card);

  Trials trials;
  for (const auto add : {add_panel_trials, add_narrow_trials, add_gradient_trials, add_meat_trials, add_setting_trials})
    add(trials);
  int count = 0;
  bool is_sound = true;
  for (const ElementType type : {ElementType::f64, ElementType::f32}) {
    const Values values(type, static_cast<Index>(1e6 * number("--megabytes")));
    for (const auto& [choice, problem, candidates] : trials) {
      const Index n = Call::rows_of(problem, values);
      const bool is_wanted = join(choice, ": ", describe(problem)).find(given["--only"]) != std::string::npos;
      if (problem.type != type || n < kLeastRowsForColumn * problem.d || !is_wanted) continue;
      const Call call(problem, values);
      Record trial{{"card", card}, {"choice", choice}, {"problem", describe(problem)}, {"rows", n}};
      for (const Candidate& candidate : candidates) {
        trial["candidates"].push_back(
            measure(candidate, call, type, static_cast<int>(number("--calls")), number("--tolerance")));
      }
      is_sound = conclude(trial) && is_sound;
      out << trial << '\n' << std::flush;
      ++count;
    }
  }
  if (count == 0) throw std::runtime_error("no trial has that text, and enough rows in so many megabytes");
  return is_sound ? 0 : 1;
}

}  // namespace
}  // namespace linreg::tuning

const linreg::CudaModule& linreg::cuda_module() { return tuning::tuned_module(); }

int main(int count, char** words) try {
  return linreg::tuning::run({words + 1, words + count});
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "bench_gpu_tuning: %s\n", error.what());
  return 1;
}
