// bench_linreg: times each operation beside its peer, and ends with one table. It fails if an answer is wrong.
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <deque>
#include <thread>

#include "operations.hpp"

namespace linreg::bench {
namespace {

struct Timing {
  double seconds = 0;  // The median.
  std::optional<double> error;
};

/// One line of the table.
struct Contest {
  const Operation* operation;
  Shape shape;
  Machine* machine;
  Timing ours{}, peer{};
  double read_rate = 0;  // Bytes in a second.
  bool failed = false;
};

struct Choices {
  std::vector<Index> n, d;
  std::vector<std::string> types, layouts, operations;
  std::string device = "all";
  double tolerance = 1e-11;  // The accuracy contract's.
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// `data` is the last that was used, since contests of one shape follow each other.
void measure(benchmark::State& state, Contest& contest, bool ours, std::unique_ptr<Data>& data) {
  Shape shape = contest.shape;
  if (ours) shape.hardness = contest.operation->hardness;
  if (!data || data->shape != shape || &data->machine != contest.machine) {
    data.reset();
    data = std::make_unique<Data>(shape, *contest.machine);
  }
  // The last contestant's idle threads spin for a while.
  std::this_thread::sleep_for(std::chrono::milliseconds(150));
  const Job job = (ours ? contest.operation->ours : contest.operation->peer)(*data);
  const double once = seconds_of(job.run);
  std::vector<double> times;
  for ([[maybe_unused]] auto iteration : state) {
    // An iteration is the median of enough calls to fill a quarter of a second.
    std::vector<double> calls(static_cast<std::size_t>(std::clamp(0.25 / once, 3.0, 1000.0)));
    for (double& call : calls) call = seconds_of(job.run) / job.calls;
    state.SetIterationTime(times.emplace_back(median(calls)));
  }
  Timing& timing = ours ? contest.ours : contest.peer;
  timing.seconds = median(times);
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(shape.x_bytes() + shape.y_bytes()));
  if (ours) {
    std::vector<double> reads(5);
    for (double& read : reads) read = seconds_of([&] { contest.machine->read(data->x.data, shape.x_bytes()); });
    state.counters["read_rate"] = contest.read_rate = static_cast<double>(shape.x_bytes()) / median(reads);
  }
  if (job.error) state.counters["error"] = *(timing.error = job.error());
}

std::string describe(const Shape& shape) {
  return fmt::format("{}x{}/f{}/{}", shape.n, shape.d, 8 * size_of(shape.type), shape.by_row ? "row" : "col");
}

/// Without choices, the default list; with any, all their combinations. `bytes` sets n where it is not chosen.
std::vector<Shape> list_shapes(const Choices& choices, std::size_t bytes) {
  const bool chosen = !(choices.d.empty() && choices.types.empty() && choices.layouts.empty());
  const auto or_else = []<class T>(const std::vector<T>& given, const std::vector<T>& usual) {
    return given.empty() ? usual : given;
  };
  std::vector<Shape> shapes;
  for (const std::string& type_name : or_else(choices.types, {"f64", "f32"})) {
    const ElementType type = type_name == "f32" ? ElementType::f32 : ElementType::f64;
    if (chosen && choices.types.empty() && type == ElementType::f32) continue;
    for (const Index d : or_else(choices.d, {2, 8, 32, 128, 512})) {
      if (!chosen && type == ElementType::f32 && d != 32) continue;
      for (const Index n :
           or_else(choices.n, {static_cast<Index>(bytes) / size_of(type) / (d + 1) / 1000 * 1000 + 1})) {
        for (const std::string& layout : or_else(choices.layouts, {"row", "col"}))
          shapes.push_back({n, d, type, layout == "row"});
      }
    }
  }
  return shapes;
}

bool is_wanted(const Operation& operation, const Shape& shape, const Choices& choices) {
  if (!choices.operations.empty()) return std::ranges::count(choices.operations, operation.name) > 0;
  return operation.everywhere || (choices.d.empty() && shape.d == 32 && shape.by_row && shape.type == ElementType::f64);
}

void enrol(Contest& contest, std::unique_ptr<Data>& data) {
  for (const bool ours : {false, true}) {
    const std::string name = fmt::format("{}/{}/{}/{}", contest.operation->name, describe(contest.shape),
                                         contest.machine->name, ours ? "linreg" : contest.operation->peer_name);
    const auto run = [&contest, &data, ours](benchmark::State& state) {
      try {
        measure(state, contest, ours, data);
      } catch (const std::exception& error) {
        contest.failed = true;
        state.SkipWithError(error.what());
      }
    };
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns it.
    benchmark::RegisterBenchmark(name.c_str(), run)->UseManualTime()->Iterations(1)->Unit(benchmark::kMillisecond);
  }
}

void print_table(std::FILE* out, const std::deque<Contest>& contests) {
  constexpr std::string_view kRow = "{:<20} {:<22} {:<6} {:>9} {:>7} {:>7}  {:<9} {:>9} {:>8} {:>7} {:>7} {:>10}\n";
  fmt::print(out, "\n");
  fmt::print(out, kRow, "operation", "n x d/type/layout", "device", "ms", "GB/s", "of read", "peer", "peer ms",
             "speed-up", "vs CPU", "error", "peer error");
  const auto ratio = [](double a, double b) { return a > 0 ? fmt::format("{:.2f}x", a / b) : "-"; };
  const auto error = [](const Timing& timing) { return timing.error ? fmt::format("{:.0e}", *timing.error) : "-"; };
  for (const Contest& contest : contests) {
    const double seconds = contest.ours.seconds;
    if (seconds == 0) continue;
    const auto on_cpu = std::ranges::find_if(contests, [&](const Contest& other) {
      return other.operation == contest.operation && other.shape == contest.shape && other.machine != contest.machine &&
             other.machine->memory == Memory::host;
    });
    const double rate = static_cast<double>(contest.shape.x_bytes() + contest.shape.y_bytes()) / seconds;
    fmt::print(out, kRow, contest.operation->name, describe(contest.shape), contest.machine->name,
               fmt::format("{:.3f}", 1e3 * seconds), fmt::format("{:.1f}", rate / 1e9),
               fmt::format("{:.0f}%", 100 * rate / contest.read_rate), contest.operation->peer_name,
               contest.peer.seconds > 0 ? fmt::format("{:.3f}", 1e3 * contest.peer.seconds) : "-",
               ratio(contest.peer.seconds, seconds),
               ratio(on_cpu == contests.end() ? 0 : on_cpu->ours.seconds, seconds), error(contest.ours),
               error(contest.peer));
  }
}

/// Names each of linreg's answers that is wrong. The peers' errors are only shown.
bool answers_are_right(const std::deque<Contest>& contests, double tolerance) {
  bool right = true;
  for (const Contest& contest : contests) {
    const double error = contest.ours.error.value_or(0);
    if (error <= tolerance) continue;
    fmt::print(stderr, "bench_linreg: wrong answer: {}/{}/{} has an error of {:.1e}, above {:.1e}\n",
               contest.operation->name, describe(contest.shape), contest.machine->name, error, tolerance);
    right = false;
  }
  return right;
}

void add_choices(CLI::App& app, Choices& choices) {
  std::vector<std::string> names;
  for (const Operation& operation : operations()) names.push_back(operation.name);
  app.add_option("--n", choices.n, "Rows (default: enough for 512 MB, or 4 GB with a GPU)")
      ->delimiter(',')
      ->check(CLI::Range(Index{1}, Index{1} << 40));
  app.add_option("--d", choices.d, "Columns (default: 2,8,32,128,512)")->delimiter(',')->check(CLI::Range(1, 1 << 15));
  app.add_option("--type", choices.types, "Element types")->delimiter(',')->check(CLI::IsMember({"f64", "f32"}));
  app.add_option("--layout", choices.layouts, "Layouts of X")->delimiter(',')->check(CLI::IsMember({"row", "col"}));
  app.add_option("--operation", choices.operations, "What to time")->delimiter(',')->check(CLI::IsMember(names));
  app.add_option("--device", choices.device, "Where (default: all)")->check(CLI::IsMember({"all", "cpu", "cuda"}));
  app.add_option("--tolerance", choices.tolerance, "Fail if one of linreg's errors is larger")
      ->check(CLI::Range(0.0, 1.0))
      ->capture_default_str();
  app.add_flag("--avx2")->description("Keep linreg and OpenBLAS from using AVX-512");
  app.footer("Google Benchmark's flags work too, such as --benchmark_filter=REGEX and --benchmark_out=FILE.");
}

int run(int count, char** words) {
  const std::vector<std::string_view> given(words, words + count);
  const auto starts_with = [&](std::string_view start) {
    return std::ranges::any_of(given, [&](auto word) { return word.starts_with(start); });
  };
  choose_kernels(words, starts_with("--avx2"));
  // Standard output is Google Benchmark's alone when it writes JSON or CSV there.
  std::FILE* const out =
      starts_with("--benchmark_format=json") || starts_with("--benchmark_format=csv") ? stderr : stdout;
  if (!starts_with("--help")) benchmark::Initialize(&count, words);
  CLI::App app("Times linreg beside the vendor's BLAS", "bench_linreg");
  Choices choices;
  add_choices(app, choices);
  CLI11_PARSE(app, count, words);

  std::vector<std::unique_ptr<Machine>> machines;
  if (choices.device != "cuda") machines.push_back(make_cpu());
  std::size_t bytes = 512'000'000;
  try {
    if (choices.device != "cpu")
      bytes = std::min({8 * bytes, machines.emplace_back(make_gpu())->capacity() / 4, make_cpu()->capacity() / 4});
  } catch (const Error& error) {
    if (choices.device == "cuda") throw;
    fmt::print(out, "cuda: not timed, because {}\n", error.what());
  }

  std::deque<Contest> contests;
  std::unique_ptr<Data> data;
  for (const auto& machine : machines) {
    const std::string about = machine->device.description() + "; the peer is " + machine->blas;
    benchmark::AddCustomContext(machine->name, about);
    for (const Shape& shape : list_shapes(choices, bytes)) {
      for (const Operation& operation : operations()) {
        if (is_wanted(operation, shape, choices))
          enrol(contests.emplace_back(Contest{&operation, shape, machine.get()}), data);
      }
    }
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  if (std::ranges::any_of(contests, [](const Contest& contest) { return contest.ours.seconds > 0; }))
    print_table(out, contests);
  return answers_are_right(contests, choices.tolerance) && std::ranges::none_of(contests, &Contest::failed) ? 0 : 1;
}

}  // namespace
}  // namespace linreg::bench

int main(int count, char** words) {
  try {
    return linreg::bench::run(count, words);
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "bench_linreg: %s\n", error.what());
    return 1;
  }
}
