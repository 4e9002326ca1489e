// Small types give the answers of the same values in f64.
#include <cstring>

#include "base/views.hpp"
#include "support/place.hpp"

namespace linreg::test::small_type_suite {
namespace {

LINREG_SUITE(SmallType, all_places());

/// Random values of a small type, in memory and in f64.
struct Small {
  Small(ElementType type, Index n, Index d, bool by_row, Memory memory) : values(n, d), bytes(n * d * size_of(type)) {
    std::mt19937_64 random(n + d);
    view = {bytes.data(), type, memory, n, d, by_row ? d : 1, by_row ? 1 : n};
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < d; ++j) values(i, j) = draw(random, i * view.row_stride + j * view.col_stride);
    }
    place();
  }

  void place() {
    if (view.memory == Memory::device) view.data = (on_device = copy_to_device(bytes.data(), bytes.size())).get();
  }

  Matrix values;
  std::vector<std::uint8_t> bytes;
  std::shared_ptr<void> on_device;
  MatrixView view;

 private:
  double draw(std::mt19937_64& random, Index at) {
    if (size_of(view.type) == 1) {
      const int byte = bytes[at] = random() % 256;
      return view.type == ElementType::i8 && byte > 127 ? byte - 256 : byte;
    }
    const int digits = view.type == ElementType::f16 ? 10 : 7;
    const auto fraction = static_cast<int>(random() % (1 << digits));
    const auto power = static_cast<int>(random() % 4) - 2;
    const auto sign = static_cast<int>(random() % 2);
    const std::uint16_t bits = sign << 15 | (power + (digits == 10 ? 15 : 127)) << digits | fraction;
    std::memcpy(&bytes[2 * at], &bits, 2);
    return (1 - 2 * sign) * std::ldexp(fraction + (1 << digits), power - digits);
  }
};

constexpr std::array kSmallTypes{ElementType::f16, ElementType::bf16, ElementType::i8, ElementType::u8};

TEST(Float16, EveryPatternWidensExactly) {
  for (int bits = 0; bits < 1 << 15; ++bits) {
    const int power = bits >> 10;
    const int fraction = bits % 1024;
    const double got = Float16{static_cast<std::uint16_t>(bits | 1 << 15)};
    if (power == 31) {
      ASSERT_TRUE(fraction == 0 ? got == -INFINITY : std::isnan(got));
    } else {
      ASSERT_EQ(got, -std::ldexp(power == 0 ? fraction : 1024 + fraction, std::max(power, 1) - 25));
    }
  }
}

TEST_P(SmallType, FitsGradientsAndPredictionsMatchTheOracle) {
  int turn = 0;
  for (const ElementType type : kSmallTypes) {
    for (const Index d : {3, kEmulated ? 19 : 261}) {
      const Index n = 2 * d + 331;
      const Small x(type, n, d, ++turn / 2 % 2 == 0, GetParam().memory);
      SCOPED_TRACE(testing::Message() << "type " << static_cast<int>(type) << ", " << d << " columns");
      Problem problem = random_problem(n, d);
      problem.x = x.values;
      const Call call = prepare(problem);
      const Model model = random_model(d, 1);
      EXPECT_LT(relative_error(gradient(x.view, call.y.view(), model, call.options).coefficients,
                               oracle_gradient(problem, model).coefficients),
                1e-13);
      const Stored out(problem.y, {}, GetParam().memory);
      predict(x.view, model, out.view(), device_);
      EXPECT_TRUE(out.read().isApprox(oracle_predict(problem.x, model), 1e-14));
      if (d > 100) continue;
      const Model wanted = oracle_fit(problem);
      EXPECT_LT(contract_error(problem, fit(x.view, call.y.view(), call.options), wanted), kContract);
      EXPECT_LT(contract_error(problem, Factorization(x.view, call.options).solve(call.y.view()), wanted), kContract);
    }
  }
}

TEST_P(SmallType, EveryOtherCallGivesWhatItGivesInF64) {
  constexpr Index kRows = 203;
  std::vector<Index> ids(kRows);
  for (Index i = 0; i < kRows; ++i) ids[i] = i % 3;
  std::vector<Index> tiny_ids(kRows);
  for (Index i = 0; i < kRows; ++i) tiny_ids[i] = i / 7;
  std::vector<std::uint8_t> keep(kRows, 1);
  keep[7] = 0;
  for (const ElementType type : {ElementType::f16, ElementType::u8}) {
    const Small all(type, kRows, 5, type == ElementType::f16, GetParam().memory);
    const Small weights(ElementType::u8, kRows, 1, false, GetParam().memory);
    const auto answers = [&](const MatrixView& table, const MatrixView& s) {
      const MatrixView x = table.slice_cols(0, 4);
      const MatrixView y = table.slice_cols(4, 1);
      const Options options{.weights = s, .device = device_, .mask = mask(keep)};
      Accumulator rows(4);
      rows.add(x, y, s, device_);
      const GroupFits groups = fit_groups(x, y, {.labels = labels(ids)}, options);
      const GroupFits tiny = fit_groups(x, y, {.labels = labels(tiny_ids)}, options);
      const RollingFits windows = fit_rolling(x, y, 20, {}, options);
      Options absorbing = options;
      absorbing.absorb = {labels(ids), labels(tiny_ids)};
      return std::vector<std::vector<double>>{
          summarize(x, y, options, {Covariance::hac}).std_errors.coefficients,
          summarize(x, y, absorbing).std_errors.coefficients,
          fit_lasso(x, y, options, {.path_length = 3}).coefficients,
          {element(tiny.coefficients, 1, 0), element(tiny.coefficients, 20, 3)},
          {element(windows.coefficients, 30, 0), element(windows.coefficients, 150, 3)},
          summarize(x, y, options, {Covariance::hc3}).std_errors.coefficients,
          fit_ridge(x, y, options, {.penalties = {1, 100}, .validation = Validation::leave_one_out}).scores,
          descend(x, y, options, {.learning_rate = 1e-6, .epochs = 1, .batch_size = 64}).coefficients,
          rows.solve().coefficients,
          {element(groups.coefficients, 0, 0), element(groups.coefficients, 2, 3)}};
    };
    const auto got = answers(all.view, weights.view);
    const auto wanted = answers(col_major(all.values.data(), kRows, 5), column(weights.values.data(), kRows));
    for (std::size_t i = 0; i < got.size(); ++i) EXPECT_LT(relative_error(got[i], wanted[i]), 1e-11) << i;
  }
}

TEST_P(SmallType, ABadValueIsNamedAndNoOutputMayBeSmall) {
  Small x(ElementType::f16, 50, 2, true, GetParam().memory);
  const Call call = prepare(random_problem(50, 2));
  const std::uint16_t infinity = 0x7C00;
  std::memcpy(&x.bytes[2L * 9], &infinity, 2);
  x.place();
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "infinite at row 4, column 1",
                      [&] { (void)fit(x.view, call.y.view(), call.options); }));
  std::vector<Float16> out(50);
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "must be f32 or f64",
                      [&] { predict(call.x.view(), random_model(2, 1), column(out), device_); }));
}

}  // namespace
}  // namespace linreg::test::small_type_suite
