#include "cost/calls.hpp"

#include <cstring>
#include <deque>
#include <utility>

namespace linreg::cost {
namespace {

/// X and y together, in doubles.
constexpr Index kValues = Index{1} << 29;
constexpr Index kGroupRows = 64;

/// Downloads that are not doubles, for the next ones of these sizes.
std::deque<const std::vector<Index>*> expected_integers;

/// While this many columns are being refined, each gradient and its step are this much smaller than the last.
constexpr double kContraction = 1e-4;
Index refined_columns = 0;
double size_of_step = 1;

/// Device memory with nothing behind it.
std::shared_ptr<void> allocate(Index values) {
  void* start = nullptr;
  if (cudaMalloc(&start, values * sizeof(double)) != cudaSuccess) throw std::bad_alloc();
  return {start, cudaFree};
}

struct Resident {
  explicit Resident(const Case& job)
      : memory(allocate(job.rows * (job.columns + job.targets))),
        x(row_major(static_cast<const double*>(memory.get()), job.rows, job.columns, Memory::device)),
        y(col_major(static_cast<const double*>(memory.get()) + job.rows * job.columns, job.rows, job.targets,
                    Memory::device)) {}

  std::shared_ptr<void> memory;
  MatrixView x, y;
  Options options{.device = Device::cuda()};
};

void expect(bool holds, const char* what) {
  if (!holds) throw std::logic_error(std::string("the call should have ") + what);
}

void expect_easy(const Result& result, const MatrixView& x, Index passes) {
  expect(result.device == DeviceKind::cuda, "run on the GPU");
  expect(result.rank == std::min(x.cols, x.rows - 1), "found full rank");
  expect(result.passes == passes, "taken no pass for refinement");
}

template <bool WithRidge>
std::function<void()> fit_call(const Case& job) {
  Resident data(job);
  data.options.ridge = WithRidge ? 0.1 : 0;
  return [data] { expect_easy(fit(data.x, data.y, data.options), data.x, 1); };
}

/// On a card with TF32. The other calls see one without, and so show what the rungs in f64 cost.
std::function<void()> rough_fit_call(const Case& job) {
  const int generation = std::exchange(emulator::settings().generation, 9);
  const Resident data(job);
  emulator::settings().generation = generation;
  return [data] {
    refined_columns = data.x.cols;
    size_of_step = 1;
    const Result result = fit(data.x, data.y, data.options);
    refined_columns = 0;
    expect(result.rank == data.x.cols && result.passes > 1 && result.passes <= 5, "refined a rough Gram matrix");
  };
}

std::function<void()> masked_fit_call(const Case& job) {
  Resident data(job);
  const std::shared_ptr<void> keep = allocate(job.rows / 2);
  data.options.mask = mask(static_cast<const std::int32_t*>(keep.get()), job.rows, Memory::device);
  return [data, keep] { expect_easy(fit(data.x, data.y, data.options), data.x, 1); };
}

std::function<void()> kept_solve_call(const Case& job) {
  const Resident data(job);
  return [data, factor = Factorization(data.x, data.options)] { expect_easy(factor.solve(data.y), data.x, 1); };
}

std::function<void()> queued_solve_call(const Case& job) {
  const Resident data(job);
  const Index d = job.columns;
  const Index k = job.targets;
  return [data, factor = Factorization(data.x, data.options), room = allocate((d + 1) * k + 1), d, k] {
    auto* const w = static_cast<double*>(room.get());
    factor.queued_solve(data.y, {col_major(w, d, k, Memory::device), col_major(w + d * k, k, 1, Memory::device)},
                        reinterpret_cast<QueuedStatus*>(w + (d + 1) * k));
  };
}

template <Covariance Kind>
std::function<void()> summarize_call(const Case& job) {
  return [data = Resident(job)] {
    expect_easy(summarize(data.x, data.y, data.options, {Kind}), data.x, Kind == Covariance::classical ? 1 : 2);
  };
}

std::function<void()> gradient_call(const Case& job) {
  const Model model{std::vector<double>(job.columns * job.targets, 0.25), std::vector<double>(job.targets, 1)};
  return [data = Resident(job), model] {
    expect(gradient(data.x, data.y, model, data.options).device == DeviceKind::cuda, "run on the GPU");
  };
}

/// The model, its gradient and the status lie on the device, and predictions overwrite y.
template <bool Predicts>
std::function<void()> queued_call(const Case& job) {
  const Index d = job.columns;
  const Index k = job.targets;
  return [data = Resident(job), room = allocate((2 * d + 3) * k + 2), d, k] {
    auto* next = static_cast<double*>(room.get());
    const auto take = [&](Index rows, Index cols) {
      return col_major(std::exchange(next, next + rows * cols), rows, cols, Memory::device);
    };
    const ModelView model{take(d, k), take(k, 1)};
    const GradientOutput out{take(d, k), take(k, 1), take(k, 1), take(1, 1)};
    auto* const status = reinterpret_cast<QueuedStatus*>(next);
    if (!Predicts) return queued_gradient(data.x, data.y, model, out, status, data.options);
    auto* const y = const_cast<double*>(static_cast<const double*>(data.y.data));
    queued_predict(data.x, model, col_major(y, data.y.rows, k, Memory::device), status, data.options.device);
  };
}

template <Validation Kind>
std::function<void()> ridge_call(const Case& job) {
  RidgeOptions ridge{.validation = Kind};
  for (int i = 0; i < 100; ++i) ridge.penalties.push_back(std::pow(10, 0.1 * i - 3));
  return [data = Resident(job), ridge] {
    expect_easy(fit_ridge(data.x, data.y, data.options, ridge), data.x, Kind == Validation::k_fold ? 1 : 2);
  };
}

/// Twenty penalties: tried for each target, or dealt out among them.
template <Validation Kind>
std::function<void()> each_target_call(const Case& job) {
  RidgeOptions ridge{.validation = Kind, .per_target = true};
  for (Index i = 0; i < (Kind == Validation::none ? job.targets : 20); ++i)
    ridge.penalties.push_back(std::pow(0.5, i % 20));
  return [data = Resident(job), ridge] {
    expect_easy(fit_ridge(data.x, data.y, data.options, ridge), data.x, Kind == Validation::none ? 1 : 2);
  };
}

/// The made-up Gram matrix is not one of real data, so the penalty leaves every coefficient zero, and the bounds fix
/// them. That spares only the host's steps, which move nothing over the bus.
template <Index Folds>
std::function<void()> lasso_call(const Case& job) {
  return [data = Resident(job)] {
    const LassoResult result = fit_lasso(data.x, data.y, data.options, {.penalties = {1e30, 1e29}, .folds = Folds});
    expect(result.device == DeviceKind::cuda && result.passes == 1, "taken one pass on the GPU");
  };
}

std::function<void()> bounded_call(const Case& job) {
  return [data = Resident(job)] {
    const ConstrainedResult result = fit_constrained(data.x, data.y, data.options, {.lower = {0}, .upper = {0}});
    expect(result.device == DeviceKind::cuda && result.passes == 1, "taken one pass on the GPU");
  };
}

std::function<void()> mini_batch_call(const Case& job) {
  return [data = Resident(job)] {
    const DescentResult result =
        descend(data.x, data.y, data.options, {.learning_rate = 1e-9, .epochs = 1, .batch_size = 1024});
    expect(result.losses.size() == 1 && result.device == DeviceKind::cuda, "run one epoch on the GPU");
  };
}

/// The labels lie on the device, and so does the result.
template <bool Sorted>
std::function<void()> groups_call(const Case& job) {
  const Index groups = job.rows / kGroupRows;
  // What the device would say: which bits of the labels differ, and whether they fall; then the count, the labels and
  // the starts of the runs.
  std::vector<std::vector<Index>> answers{{groups - 1, Sorted ? 0 : 1}, {groups}, {}, {0}};
  for (Index g = 0; g < groups; ++g) {
    answers[2].push_back(g);
    answers[3].push_back((g + 1) * kGroupRows);
  }
  return [data = Resident(job), labels = allocate(job.rows), answers, groups] {
    for (const std::vector<Index>& answer : answers) expected_integers.push_back(&answer);
    const GroupOptions wanted{.labels = {static_cast<const Index*>(labels.get()), data.x.rows, Memory::device},
                              .memory = Memory::device};
    const GroupFits fits = fit_groups(data.x, data.y, wanted, data.options);
    expect(expected_integers.empty() && std::ssize(fits.labels) == groups, "found its runs on the GPU");
  };
}

std::function<void()> rolling_call(const Case& job) {
  return [data = Resident(job)] {
    expect(fit_rolling(data.x, data.y, 252, {}, data.options).device == DeviceKind::cuda, "run on the GPU");
  };
}

/// CSR with 12 entries in a row. Each call checks the structure, and sorts the entries by column.
template <bool Fits>
std::function<void()> sparse_call(const Case& job) {
  const Index entries = 12 * job.rows;
  const Model model{std::vector<double>(job.columns, 0.25), {1}};
  return [job, entries, model, room = allocate(2 * entries + 2 * job.rows + 1), device = Device::cuda()] {
    const auto* const values = static_cast<const double*>(room.get());
    const auto* const indices = reinterpret_cast<const Index*>(values + entries + job.rows);
    const MatrixView x = csr(values, indices + entries, indices, job.rows, job.columns, entries, Memory::device);
    const MatrixView y = column(values + entries, job.rows, Memory::device);
    // What the check would find, and then shifts of zero.
    const std::vector<Index> structure{0, 0, 0, entries};
    const std::vector<Index> shifts(job.columns + 2);
    expected_integers.push_back(&structure);
    if (Fits) expected_integers.push_back(&shifts);
    if (Fits) expect_easy(fit(x, y, {.device = device}), x, 1);
    if (!Fits) expect(gradient(x, y, model, {.device = device}).device == DeviceKind::cuda, "run on the GPU");
    expect(expected_integers.empty(), "checked the structure on the GPU");
  };
}

/// One category, which also gives the clusters. The host numbers the labels, so they are real.
std::function<void()> absorb_call(const Case& job) {
  std::vector<Index> units(job.rows);
  for (Index i = 0; i < job.rows; ++i) units[i] = i / 4096;
  return [data = Resident(job), units] {
    Options options = data.options;
    options.absorb = {labels(units)};
    const Summary summary = summarize(data.x, data.y, options, {Covariance::cluster, labels(units)});
    expect_easy(summary, data.x, 3);
  };
}

}  // namespace

// With every double 3, the columns have unit variance and lie near their shifts, the factor is well conditioned, and
// the residuals are large. Flags and counts, which are cleared first, stay 0. On real data, the emulated tests hold the
// same budgets.
void answer_as_easy_data(void* to, std::size_t bytes, bool was_cleared) {
  if (!expected_integers.empty() && expected_integers.front()->size() * sizeof(Index) == bytes) {
    std::memcpy(to, expected_integers.front()->data(), bytes);
    expected_integers.pop_front();
  } else if (was_cleared) {
    std::memset(to, 0, bytes);
  } else {
    const auto count = static_cast<Index>(bytes / sizeof(double));
    const bool is_gradient = refined_columns > 0 && count == refined_columns + 3;
    if (is_gradient) size_of_step *= kContraction;
    std::fill_n(static_cast<double*>(to), count, is_gradient || count == refined_columns ? 3 * size_of_step : 3);
  }
}

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  const auto add = [&](const char* name, auto prepare, std::initializer_list<Index> widths, Index targets = 1) {
    for (const Index d : widths)
      cases.push_back({name, kValues / (d + targets) / kGroupRows * kGroupRows, d, targets, prepare});
  };
  add("fit", fit_call<false>, {8, 32, 128, 135, 256, 512, 2048, 4096});
  add("fit", fit_call<false>, {32, 512}, 4);
  add("fit", fit_call<false>, {32, 2048}, 100);
  add("fit_with_mask", masked_fit_call, {8, 32});
  add("fit_with_ridge", fit_call<true>, {32, 512, 4096});
  add("rough_fit", rough_fit_call, {1024, 2048});
  add("kept_solve", kept_solve_call, {8, 500, 4096});
  add("kept_solve", kept_solve_call, {500}, 100);
  add("queued_solve", queued_solve_call, {8, 500, 4096});
  add("queued_solve", queued_solve_call, {500}, 100);
  add("summarize", summarize_call<Covariance::classical>, {32, 128, 512});
  add("gradient", gradient_call, {8, 128, 2048});
  add("gradient", gradient_call, {128}, 100);
  add("queued_gradient", queued_call<false>, {8, 128, 2048});
  add("queued_gradient", queued_call<false>, {128}, 100);
  add("queued_predict", queued_call<true>, {8, 2048});
  add("queued_predict", queued_call<true>, {128}, 100);
  add("ridge_folds", ridge_call<Validation::k_fold>, {512, 2048});
  add("search_targets", each_target_call<Validation::leave_one_out>, {2048}, 100);
  add("given_penalties", each_target_call<Validation::none>, {2048}, 100);
  add("lasso", lasso_call<0>, {32, 512});
  add("lasso_folds", lasso_call<5>, {32, 512});
  add("bounded", bounded_call, {32, 512});
  add("groups", groups_call<true>, {4});
  add("groups", groups_call<false>, {4, 16});
  add("newey_west", summarize_call<Covariance::hac>, {8, 128});
  cases.push_back({"rolling", Index{1} << 18, 6, 1, rolling_call});  // Its result is real memory on the host.
  cases.push_back({"sparse_fit", 2'000'000, 2000, 1, sparse_call<true>});
  cases.push_back({"sparse_gradient", 2'000'000, 100'000, 1, sparse_call<false>});
  cases.push_back({"absorb", Index{1} << 20, 8, 1, absorb_call});
  // Each of these comes again with an eighth of the rows, which must take as many launches.
  const auto add_twice = [&](const char* name, auto prepare) {
    for (const Index d : {32, 128}) {
      add(name, prepare, {d, d});
      cases.back().rows /= 8;
    }
  };
  add_twice("hc3", summarize_call<Covariance::hc3>);
  add_twice("leave_one_out", ridge_call<Validation::leave_one_out>);
  add("leave_one_out", ridge_call<Validation::leave_one_out>, {512});
  add_twice("mini_batch_epoch", mini_batch_call);
  return cases;
}

}  // namespace linreg::cost
