// Queued calls on each backend, and on a GPU their graphs and the caller's allocator.
#include "support/queued.hpp"

#include <linreg/linreg.h>

#include <deque>
#include <map>

namespace linreg::test::queued_suite {
namespace {

LINREG_SUITE(Queued, main_places());
LINREG_SUITE(Captured, std::vector{main_places().front()});
LINREG_SUITE(CallersAllocator, std::vector{main_places().front()});

/// More targets than a fused kernel takes, so that cuBLAS runs.
constexpr Index kManyTargets = 9;
constexpr auto kArgument = ErrorCode::invalid_argument;

bool is_all_nan(const Stored& stored) { return stored.read().array().isNaN().all(); }

TEST_P(Queued, GradientAndPredictionsMatchTheOracle) {
  for (const auto& [d, k] : {std::pair<Index, Index>{1, 1}, {5, 3}, {70, 1}, {6, kManyTargets}}) {
    for (const Layout layout : {Layout::col_major, Layout::scattered, Layout::reversed}) {
      Problem problem = random_problem(333, d, k, d != 1);
      problem.ridge = d == 70 ? 0 : 40;
      problem.intercept = layout != Layout::scattered;
      const Storage storage{ElementType::f64, layout};
      const Call call = prepare(problem, storage);
      QueuedBuffers held(random_model(d, k), 333, GetParam().memory, storage);
      held.queue_gradient(call);
      held.queue_predict(call);
      EXPECT_LT(held.gradient_error(problem), 1e-13) << d << " " << storage;
      EXPECT_LT(held.prediction_error(problem), 1e-14) << d << " " << storage;
      EXPECT_EQ(held.intercept_slopes.read().isZero(0), !problem.intercept);
      EXPECT_EQ(held.status.read(), QueuedStatus::ok);
    }
  }
}

TEST_P(Queued, SinglePrecisionBuffersAreRoundedOnce) {
  const Problem problem = random_problem(400, 7, 2).stored_as(ElementType::f32);
  const Storage single{ElementType::f32, Layout::padded_rows};
  const Call call = prepare(problem, single);
  QueuedBuffers held(random_model(7, 2), 400, GetParam().memory, single);
  held.queue_gradient(call);
  held.queue_predict(call);
  EXPECT_LT(held.gradient_error(problem), 0x1p-24);
  EXPECT_LT(held.prediction_error(problem), 0x1p-24);
}

TEST_P(Queued, WhatIsNotWantedMayBeLeftOutAndTheGradientMayReplaceTheModel) {
  const Problem problem = random_problem(200, 4, 2);
  const Call call = prepare(problem);
  Model model = random_model(4, 2);
  const QueuedBuffers held(model, 200, GetParam().memory);
  queued_gradient(call.x.view(), call.y.view(), {held.w.view()}, {held.w.view()}, nullptr, call.options);
  model.intercepts = {0, 0};
  EXPECT_LT(relative_error(values_of(held.w.read()), oracle_gradient(problem, model).coefficients), 1e-14);
}

TEST_P(Queued, AnInterceptAloneStaysWhereItsDataLies) {
  for (const Index k : {Index{1}, kManyTargets}) {
    const Problem problem = random_problem(300, 1, k);
    const Call call = prepare(problem);
    QueuedBuffers held(random_model(1, k), 300, GetParam().memory);
    const MatrixView x = call.x.view().slice_cols(0, 0);
    const OutputView none = held.w.view().slice_rows(0, 0);
    queued_gradient(x, call.y.view(), {none, held.b.view()}, {none, held.errors.view()}, held.status.get());
    queued_predict(x, {none, held.b.view()}, held.predictions.view(), held.status.get());
    const Matrix wanted = 2 * (held.b.read() - problem.y.colwise().mean().transpose());
    EXPECT_LT(relative_error(values_of(held.errors.read()), values_of(wanted)), 1e-14);
    EXPECT_EQ(held.predictions.read(), held.b.read().transpose().replicate(300, 1));
    EXPECT_EQ(held.status.read(), QueuedStatus::ok);
  }
}

TEST_P(Queued, ABadValueSetsTheStatusAndSpoilsTheWholeGradient) {
  struct Fault {
    QueuedStatus status;
    ErrorCode code;
    const char* words;
    void (*make)(Problem&, Model&);
  };
  constexpr auto kData = ErrorCode::invalid_data;
  const std::vector<Fault> faults{
      {QueuedStatus::bad_x, kData, "X holds", [](Problem& p, Model&) { p.x(290, 2) = INFINITY; }},
      {QueuedStatus::bad_x, kData, "X holds", [](Problem& p, Model&) { p.x(7, 1) = NAN, p.weights[7] = 0; }},
      {QueuedStatus::bad_x, kData, "X holds", [](Problem& p, Model&) { p.x(0, 0) = p.y(299, 0) = NAN; }},
      {QueuedStatus::bad_y, kData, "y holds", [](Problem& p, Model&) { p.y(100, 0) = NAN; }},
      {QueuedStatus::bad_weight, kData, "a weight", [](Problem& p, Model&) { p.weights[5] = -1e-9; }},
      {QueuedStatus::bad_weight, kData, "a weight", [](Problem& p, Model&) { p.weights[5] = INFINITY; }},
      {QueuedStatus::bad_model, kData, "the model", [](Problem&, Model& m) { m.coefficients[1] = INFINITY; }},
      {QueuedStatus::bad_model, kData, "the model", [](Problem&, Model& m) { m.intercepts.back() = NAN; }},
      {QueuedStatus::no_weight, kData, "all weights", [](Problem& p, Model&) { p.weights.setZero(); }},
      {QueuedStatus::overflow, ErrorCode::overflow, "too large", [](Problem& p, Model&) { p.y(3, 0) = 1e200; }},
      {QueuedStatus::overflow, ErrorCode::overflow, "too large",
       [](Problem& p, Model& m) { p.weights.fill(1e307), p.y.setZero(), p.x.setZero(), m.intercepts[0] = 1e-9; }}};
  for (const Index k : {Index{1}, Index{2}, kManyTargets}) {
    for (const Fault& fault : faults) {
      Problem problem = random_problem(300, 3, k, true);
      problem.weights[3] = 1;
      Model model = random_model(3, k);
      fault.make(problem, model);
      const Call call = prepare(problem);
      QueuedBuffers held(model, 300, GetParam().memory);
      held.queue_gradient(call);
      SCOPED_TRACE(testing::Message() << k << " targets, fault " << &fault - faults.data());
      EXPECT_EQ(held.status.read(), fault.status);
      EXPECT_TRUE(refuses(fault.code, fault.words, [&] { check(held.status.read()); }));
      for (const Stored* out : {&held.slopes, &held.intercept_slopes, &held.errors, &held.loss})
        EXPECT_TRUE(is_all_nan(*out));

      held.slopes.write(Matrix::Ones(3, k));
      queued_gradient(call.x.view(), call.y.view(), held.model_view(), {held.slopes.view()}, nullptr, call.options);
      EXPECT_TRUE(is_all_nan(held.slopes));
    }
  }
}

TEST_P(Queued, EachPredictionIsRightOrNan) {
  for (const Index k : {Index{1}, kManyTargets}) {
    for (const double value : {double{INFINITY}, 1e100}) {
      Problem problem = random_problem(700, 3, k);
      problem.x(5, 1) = problem.x(699, 0) = value;
      const Call call = prepare(problem);
      QueuedBuffers held(random_model(3, k), 700, GetParam().memory, {ElementType::f32});
      held.queue_predict(call);
      EXPECT_EQ(held.status.read(), std::isinf(value) ? QueuedStatus::bad_x : QueuedStatus::overflow);
      Matrix got = held.predictions.read();
      for (const Index row : {5, 699}) {
        EXPECT_TRUE(got.row(row).array().isNaN().all());
        got.row(row) = got.row(0);
        problem.x.row(row) = problem.x.row(0);
      }
      EXPECT_LT(relative_error(values_of(got), values_of(oracle_predict(problem.x, held.model()))), 0x1p-24);
    }
  }
}

TEST_P(Queued, TheStatusKeepsTheFirstFailure) {
  const Problem problem = random_problem(100, 3);
  const Call call = prepare(problem);
  QueuedBuffers held(random_model(3, 1), 100, GetParam().memory);
  call.y.write(1e200 * problem.y);
  held.queue_gradient(call);
  call.y.write(NAN * problem.y);
  held.queue_gradient(call);
  EXPECT_TRUE(is_all_nan(held.slopes));
  call.y.write(problem.y);
  held.queue_gradient(call);
  EXPECT_LT(held.gradient_error(problem), 1e-14);
  EXPECT_EQ(held.status.read(), QueuedStatus::overflow);
  EXPECT_NO_THROW(check(QueuedStatus::ok));
  EXPECT_TRUE(refuses(kArgument, "set it to 0", [] { check(static_cast<QueuedStatus>(-1)); }));
}

TEST_P(Queued, WhatTheHostCanSeeIsRefusedAtOnce) {
  struct Alone : Team {
    [[nodiscard]] int rank() const override { return 0; }
    [[nodiscard]] int size() const override { return 1; }
    void send(int /*to*/, std::span<const std::byte> /*message*/) override {}
    std::vector<std::byte> receive(int /*from*/) override { return {}; }
  } team;
  Call call = prepare(random_problem(50, 3, 2));
  QueuedBuffers held(random_model(3, 2), 50, GetParam().memory);
  const auto refused = [&](const char* words, const ModelView& model, const GradientOutput& out) {
    return refuses(kArgument, words,
                   [&] { queued_gradient(call.x.view(), call.y.view(), model, out, held.status.get(), call.options); });
  };
  const OutputView w = held.w.view();
  OutputView folded = held.slopes.view();
  folded.col_stride = 0;
  MatrixView null = w;
  null.data = nullptr;
  EXPECT_TRUE(refused("of the model must be 3 x 2", {w.slice_rows(0, 2)}, held.output()));
  EXPECT_TRUE(refused("of the gradient must be 3 x 2", {w}, {w.slice_cols(0, 1)}));
  EXPECT_TRUE(refused("intercepts of the model must be 2 x 1, not 3 x 2", {w, w}, held.output()));
  EXPECT_TRUE(refused("loss of the gradient must be 1 x 1", {w}, {.coefficients = w, .loss = held.b.view()}));
  EXPECT_TRUE(refused("coefficients of the model, the view is a null pointer", {null}, held.output()));
  EXPECT_TRUE(refused("overlap", {w}, {folded}));
  call.options.team = &team;
  EXPECT_TRUE(refused("takes no team", {w}, held.output()));
  EXPECT_EQ(held.status.read(), QueuedStatus::ok);
}

linreg_view to_c(const MatrixView& view) {
  return {view.data,
          static_cast<int32_t>(view.type),
          static_cast<int32_t>(view.memory),
          view.rows,
          view.cols,
          view.row_stride,
          view.col_stride};
}

TEST_P(Queued, TheCInterfaceGivesTheSame) {
  Problem problem = random_problem(100, 3, 2);
  problem.ridge = 2;
  const Call call = prepare(problem);
  QueuedBuffers held(random_model(3, 2), 100, GetParam().memory);
  linreg_options options{};
  options.size = sizeof options;
  options.ridge = 2;
  const linreg_view x = to_c(call.x.view());
  const linreg_view y = to_c(call.y.view());
  const linreg_model_view model{to_c(held.w.view()), to_c(held.b.view())};
  linreg_gradient_output out{to_c(held.slopes.view()), to_c(held.intercept_slopes.view()), to_c(held.errors.view()),
                             to_c(held.loss.view())};
  auto* const status = reinterpret_cast<int32_t*>(held.status.get());
  EXPECT_EQ(linreg_queued_gradient(x, y, model, out, status, &options), LINREG_OK);
  EXPECT_EQ(linreg_queued_predict(x, model, to_c(held.predictions.view()), status, nullptr), LINREG_OK);
  EXPECT_LT(held.gradient_error(problem), 1e-14);
  EXPECT_LT(held.prediction_error(problem), 1e-14);

  call.y.write(NAN * problem.y);
  out.loss = {};
  EXPECT_EQ(linreg_queued_gradient(x, y, model, out, status, nullptr), LINREG_OK);
  EXPECT_EQ(static_cast<int32_t>(held.status.read()), LINREG_QUEUED_BAD_Y);
  EXPECT_EQ(linreg_queued_check(LINREG_QUEUED_BAD_Y), LINREG_INVALID_DATA);
  EXPECT_STREQ(linreg_last_error(), "a queued call failed: y holds NaN or infinity");
  EXPECT_EQ(linreg_queued_predict(x, {}, y, status, nullptr), LINREG_INVALID_ARGUMENT);
}

TEST_P(Captured, DataOnTheOtherSideIsRefused) {
  Call call = prepare(random_problem(50, 3));
  QueuedBuffers on_device(random_model(3, 1), 50, Memory::device);
  QueuedBuffers on_host(random_model(3, 1), 50, Memory::host);
  EXPECT_TRUE(refuses(kArgument, "runs on the GPU and is given the model's coefficients in host memory",
                      [&] { on_host.queue_gradient(call); }));
  EXPECT_TRUE(refuses(kArgument, "the status must lie in the memory of GPU 0", [&] {
    queued_predict(call.x.view(), on_device.model_view(), on_device.predictions.view(), on_host.status.get());
  }));
  call.options.device = Device::cpu();
  EXPECT_TRUE(
      refuses(kArgument, "runs on the CPU and is given X in device memory", [&] { on_host.queue_predict(call); }));
}

TEST_P(Captured, AReplayReadsTheNewValuesInTheSameBuffers) {
  const auto stream = make_stream();
  for (const Index k : {Index{1}, kManyTargets}) {
    device_ = Device::cuda(0, stream.get(), 20'000'000);
    const Call call = prepare(random_problem(500, 6, k));
    QueuedBuffers held(random_model(6, k), 500, Memory::device);
    const auto step = [&] { held.queue_gradient(call), held.queue_predict(call); };
    step();
    const auto launch = capture(stream.get(), step);
    for (const unsigned seed : {2, 3, 4}) {
      const Problem problem = random_problem(500, 6, k, false, seed);
      call.x.write(problem.x);
      call.y.write(seed == 3 ? Matrix(NAN * problem.y) : problem.y);
      held.w.write(held.w.read() / seed);
      launch(stream.get());
      wait_for(stream.get());
      EXPECT_TRUE(seed == 3 ? is_all_nan(held.slopes) : held.gradient_error(problem) < 1e-13) << k << " " << seed;
      EXPECT_LT(held.prediction_error(problem), 1e-14);
      EXPECT_EQ(held.status.read(), seed == 2 ? QueuedStatus::ok : QueuedStatus::bad_y);
    }
    device_ = Device::cpu();  // The stream outlives the Device.
  }
}

TEST_P(Captured, GraphsKeepTheirScratchWhenLaterCallsGrowAndTrimIt) {
  const auto stream = make_stream();
  const Device device = Device::cuda(0, stream.get(), 4'000'000);
  std::deque<std::tuple<Problem, Call, QueuedBuffers, std::function<void(void*)>>> graphs;
  for (const auto& [n, d] : {std::pair<Index, Index>{40, 2}, {900, 20}, {100, 3}}) {
    const Problem problem = random_problem(n, d, kManyTargets);
    auto& [kept, call, held, launch] = graphs.emplace_back(
        problem, prepare(problem), QueuedBuffers(random_model(d, kManyTargets), n, Memory::device), nullptr);
    call.options.device = device;
    const auto step = [&held = held, &call = call] { held.queue_gradient(call); };
    step();
    launch = capture(stream.get(), step);
    launch = capture(stream.get(), step);  // A second capture needs no second warm call.

    const Problem wide = random_problem(600, 8 * d, kManyTargets);
    (void)fit(col_major(wide.x.data(), 600, 8 * d), col_major(wide.y.data(), 600, kManyTargets), {.device = device});
  }
  for (auto& [problem, call, held, launch] : graphs) {
    held.w.write(-2 * held.w.read());
    launch(stream.get());
    wait_for(stream.get());
    EXPECT_LT(held.gradient_error(problem), 1e-13);
  }
}

TEST_P(Captured, ColdCallsAndWaitingOnesAreRefusedAndLeaveTheCaptureWhole) {
  const auto stream = make_stream();
  const Problem problem = random_problem(200, 3);
  Call call = prepare(problem);
  Call other = prepare(random_problem(200, 3, kManyTargets));
  other.options.device = call.options.device = Device::cuda(0, stream.get());
  QueuedBuffers held(random_model(3, 1), 200, Memory::device);
  QueuedBuffers cold(random_model(3, kManyTargets), 200, Memory::device);
  held.queue_gradient(call);
  const auto launch = capture(stream.get(), [&] {
    EXPECT_TRUE(refuses(kArgument, "once, just before the capture", [&] { cold.queue_gradient(other); }));
    EXPECT_TRUE(
        refuses(kArgument, "only queued calls", [&] { (void)fit(call.x.view(), call.y.view(), call.options); }));
    EXPECT_TRUE(refuses(kArgument, "only queued calls", [&] { (void)Device::cuda(0, stream.get()); }));
    held.queue_gradient(call);
  });
  held.w.write(3 * held.w.read());
  launch(stream.get());
  wait_for(stream.get());
  EXPECT_LT(held.gradient_error(problem), 1e-14);
  EXPECT_LT(contract_error(problem, fit(call.x.view(), call.y.view(), call.options), oracle_fit(problem)), 1e-14);
}

/// A pool that keeps books, and has only so many blocks to give.
struct Ledger {
  void* allocate(std::size_t bytes, void* on) {
    EXPECT_EQ(on, stream.get());
    if (blocks_left-- <= 0) return nullptr;
    return lent.emplace(source.allocate(bytes, on), bytes).first->first;
  }
  void deallocate(void* block, std::size_t bytes, void* on) {
    EXPECT_EQ(on, stream.get());
    EXPECT_EQ(lent[block], bytes);
    lent.erase(block);
    source.deallocate(block, bytes, on);
  }
  Device device() {
    return Device::cuda(0, stream.get(), 2'000'000,
                        {std::bind_front(&Ledger::allocate, this), std::bind_front(&Ledger::deallocate, this)});
  }

  std::shared_ptr<void> stream = make_stream();
  Allocator source = stream_ordered_allocator();
  std::map<void*, std::size_t> lent;
  long blocks_left = 1'000'000;
};

TEST_P(CallersAllocator, GetsEveryBlockBackAfterTheDeviceAndItsResults) {
  const Problem problem = random_problem(300, 3);
  const Call call = prepare(problem);
  const std::vector<Index> offsets{0, 300};
  Ledger ledger;
  {
    const GroupFits fits =
        fit_groups(call.x.view(), call.y.view(), {.offsets = labels(offsets), .memory = Memory::device},
                   {.device = ledger.device()});
    EXPECT_EQ(ledger.lent.size(), 1);
    double first = 0;
    copy_from_device(&first, fits.coefficients.data, sizeof first);
    EXPECT_NEAR(first, oracle_fit(problem).coefficients[0], 1e-12);
  }
  EXPECT_TRUE(ledger.lent.empty());
}

TEST_P(CallersAllocator, ARefusalAtAnyBlockIsAnErrorAndTheDeviceGoesOn) {
  const Problem problem = random_problem(200, 4, kManyTargets);
  Call call = prepare(problem);
  QueuedBuffers held(random_model(4, kManyTargets), 200, Memory::device);
  const Model wanted = oracle_fit(problem);
  Ledger ledger;
  int refusals = 0;
  for (bool was_refused = true; was_refused; call.options.device = Device::cpu()) {
    call.options.device = ledger.device();
    const auto work = [&] {
      held.queue_gradient(call);
      EXPECT_LT(contract_error(problem, fit(call.x.view(), call.y.view(), call.options), wanted), 1e-13);
    };
    ledger.blocks_left = refusals;
    was_refused = refuses(ErrorCode::out_of_memory, "the Device's allocator refused", work);
    refusals += was_refused ? 1 : 0;
    ledger.blocks_left = 1'000'000;
    work();
    EXPECT_LT(held.gradient_error(problem), 1e-13);
  }
  EXPECT_GT(refusals, 6);
  EXPECT_TRUE(ledger.lent.empty());
}

TEST_P(CallersAllocator, ItsFaultsAreNamed) {
  const Call call = prepare(random_problem(50, 3));
  alignas(256) static char on_host[256];
  const Stored on_device(Matrix::Ones(8, 1), {}, Memory::device);
  const auto fit_with = [&](const std::function<void*()>& allocate) {
    const Allocator allocator{[=](std::size_t, void*) { return allocate(); }, [](void*, std::size_t, void*) {}};
    return [&call, allocator] {
      (void)fit(call.x.view(), call.y.view(), {.device = Device::cuda(0, nullptr, 0, allocator)});
    };
  };
  EXPECT_TRUE(refuses(ErrorCode::out_of_memory, "(pool is empty)",
                      fit_with([]() -> void* { throw std::runtime_error("pool is empty"); })));
  EXPECT_TRUE(refuses(kArgument, "not on GPU 0", fit_with([] { return on_host; })));
  EXPECT_TRUE(
      refuses(kArgument, "not aligned", fit_with([&] { return static_cast<char*>(on_device.view().writable()) + 4; })));
  EXPECT_TRUE(refuses(kArgument, "needs both", [] { (void)Device::cuda(0, nullptr, 0, {}); }));
}

TEST_P(CallersAllocator, ServesC) {
  const Call call = prepare(random_problem(50, 3));
  Ledger ledger;
  linreg_allocator allocator{
      sizeof allocator,
      [](size_t bytes, void* on, void* self) { return static_cast<Ledger*>(self)->allocate(bytes, on); },
      [](void* block, size_t bytes, void* on, void* self) { static_cast<Ledger*>(self)->deallocate(block, bytes, on); },
      &ledger};
  linreg_device* device = nullptr;
  ASSERT_EQ(linreg_device_cuda_with_allocator(0, ledger.stream.get(), 2'000'000, &allocator, &device), LINREG_OK);
  linreg_options options{};
  options.size = sizeof options;
  options.device = device;
  linreg_result* result = nullptr;
  EXPECT_EQ(linreg_fit(to_c(call.x.view()), to_c(call.y.view()), &options, &result), LINREG_OK);
  EXPECT_FALSE(ledger.lent.empty());
  linreg_result_free(result);
  linreg_device_free(device);
  EXPECT_TRUE(ledger.lent.empty());
  allocator.deallocate = nullptr;
  EXPECT_EQ(linreg_device_cuda_with_allocator(0, nullptr, 0, &allocator, &device), LINREG_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace linreg::test::queued_suite
