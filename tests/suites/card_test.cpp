// What a caller of a GPU relies on beyond the numbers: its stream, its memory and the labels on its views.
#include "base/views.hpp"
#include "support/place.hpp"

namespace linreg::test::card_suite {
namespace {

LINREG_SUITE(Card, std::vector{main_places().front()});

TEST_P(Card, WorkFollowsTheCallersStream) {
  const Problem problem = random_problem(500, 3);
  const Call call = prepare({Matrix::Zero(500, 3), problem.y});
  const Stored x(problem.x, {}, Memory::device);
  const auto stream = make_stream();
  const Device device = Device::cuda(0, stream.get());
  (void)fit(x.view(), call.y.view(), {.device = device});  // A first call allocates, which may wait for every stream.
  const auto delay = queue_late_copy(call.x.view().writable(), x.view().data, sizeof(double) * 1500, stream.get());
  EXPECT_LT(contract_error(problem, fit(call.x.view(), call.y.view(), {.device = device}), oracle_fit(problem)), 1e-14);
}

TEST_P(Card, AFullCardIsAnErrorThatGivesTheSizeAndPasses) {
  const Problem problem = random_problem(500, 100);
  const Call call = prepare(problem);
  const auto fit_it = [&] { return fit(call.x.view(), call.y.view(), call.options); };
  std::shared_ptr<void> everything = take_all_device_memory();
  EXPECT_TRUE(refuses(ErrorCode::out_of_memory, "MB on the GPU", fit_it));
  everything.reset();
  EXPECT_LT(contract_error(problem, fit_it(), oracle_fit(problem)), 1e-13);
}

TEST_P(Card, AutomaticFollowsTheDataAndWrongLabelsAreCaught) {
  const Problem problem = random_problem(100, 3);
  const Call call = prepare(problem);
  EXPECT_EQ(fit(call.x.view(), call.y.view()).device, DeviceKind::cuda);
  EXPECT_EQ(fit(col_major(problem.x.data(), 100, 3), column(problem.y.data(), 100)).device, DeviceKind::cpu);
  MatrixView mislabelled = call.y.view();
  mislabelled.memory = Memory::host;
  EXPECT_TRUE(
      refuses(ErrorCode::invalid_argument, "holds a device pointer", [&] { (void)fit(call.x.view(), mislabelled); }));
}

TEST_P(Card, HostRowsStreamThroughALimitOnMemory) {
  const Problem problem = random_problem(20'000, 3, 1, true);
  std::vector<Index> mixed(20'000);
  for (Index i = 0; i < 20'000; ++i) mixed[i] = i % 3 == 0 ? -1 : i * i % 211;
  const Stored x(problem.x, {}, Memory::host);
  const Stored y(problem.y, {}, Memory::device);
  const auto answers = [&](const Device& device) {
    const Options options{.weights = column(problem.weights), .device = device};
    const GroupFits groups = fit_groups(x.view(), y.view(), {labels(mixed)}, options);
    std::vector<double> slopes;
    slopes.reserve(groups.coefficients.rows);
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

}  // namespace
}  // namespace linreg::test::card_suite
