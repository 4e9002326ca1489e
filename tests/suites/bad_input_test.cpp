// Bad input gets an error that names the cause, and the library goes on working.
#include "support/place.hpp"

namespace linreg::test::bad_input_suite {
namespace {

LINREG_SUITE(BadData, all_places());

constexpr auto kData = ErrorCode::invalid_data;
constexpr auto kArgument = ErrorCode::invalid_argument;

TEST_P(BadData, TheFirstValueThatIsNotFiniteIsNamed) {
  for (const Index d : {2, 19, 140}) {
    const Problem clean = random_problem(d == 2 ? 40001 : 700, d, 2, d == 19);
    const Model model = random_model(d, 2);
    const auto expect_refused = [&](const Problem& problem, const std::string& text) {
      const Storage storage = kStorages[text.size() % 4];
      EXPECT_TRUE(refuses(kData, text, [&] { (void)solve(problem, storage); }));
      EXPECT_TRUE(refuses(kData, text, [&] { (void)slope(problem, model, storage); }));
      EXPECT_TRUE(refuses(kData, text, [&] { (void)walk(problem, {.learning_rate = 1e-4, .epochs = 1}, storage); }));
    };
    Problem problem = clean;
    problem.y(clean.y.rows() - 1, 1) = -INFINITY;
    expect_refused(problem, "y is infinite at row " + std::to_string(clean.y.rows() - 1) + ", column 1");
    problem.x(650, 0) = INFINITY;
    problem.x(411, 1) = NAN;  // Where there are weights, this row's is zero.
    expect_refused(problem, "X is NaN at row 411, column 1");
    EXPECT_LT(contract_error(clean, solve(clean), oracle_fit(clean)), 1e-12);
  }
}

TEST_P(BadData, BadWeightsAreNamed) {
  for (const Index d : {2, 19, 140}) {
    Problem problem = random_problem(1000, d, 1, true);
    const auto expect_refused = [&](const std::string& text) {
      EXPECT_TRUE(refuses(kData, text, [&] { (void)solve(problem); }));
      EXPECT_TRUE(refuses(kData, text, [&] { (void)slope(problem, random_model(d, 1)); }));
    };
    problem.weights[599] = -1e-30;
    expect_refused("weight of row 599 is negative");
    problem.weights[598] = INFINITY;
    expect_refused("weight of row 598 is infinite");
    problem.weights[5] = NAN;
    expect_refused("weight of row 5 is NaN");
    problem.weights.setZero();
    expect_refused("all weights are zero");
  }
}

TEST_P(BadData, AnAnswerThatOverflowsIsAnError) {
  Problem problem = random_problem(50, 2);
  const Stored out(Matrix::Zero(50, 1), {ElementType::f32}, GetParam().memory);
  const auto predict_with = [&](const Model& model) { predict(prepare(problem).x.view(), model, out.view(), device_); };
  EXPECT_TRUE(refuses(ErrorCode::overflow, "prediction", [&] { predict_with({{1e50, 0}, {0}}); }));
  EXPECT_TRUE(refuses(ErrorCode::overflow, "loss", [&] { (void)slope(problem, {{1e200, 0}, {0}}); }));
  problem.x *= 1e-200;
  problem.y *= 1e200;
  EXPECT_TRUE(refuses(ErrorCode::overflow, "coefficient", [&] { (void)solve(problem); }));
  problem.x(7, 1) = NAN;
  EXPECT_TRUE(refuses(kData, "X is NaN at row 7, column 1", [&] { predict_with({{1, 0}, {0}}); }));
}

class BadArgument : public testing::Test {
 protected:
  static std::function<void()> fitting(MatrixView x, MatrixView y, const Options& options = {}) {
    return [=] { (void)fit(x, y, options); };
  }

  std::vector<double> values_{1, 2, 4, 3, 9, 5};
  MatrixView x_ = row_major(values_.data(), 3, 2);
  MatrixView y_ = column(values_.data(), 3);
};

TEST_F(BadArgument, Shapes) {
  const double* const data = values_.data();
  EXPECT_TRUE(refuses(kArgument, "X has 3 rows, but y has 2", fitting(x_, y_.slice_rows(0, 2))));
  EXPECT_TRUE(refuses(kArgument, "X has no rows", fitting(x_.slice_rows(0, 0), y_.slice_rows(0, 0))));
  EXPECT_TRUE(refuses(kArgument, "y has no columns", fitting(x_, y_.slice_cols(0, 0))));
  EXPECT_TRUE(refuses(kArgument, "negative shape", fitting(row_major(data, 3, -2), y_)));
  EXPECT_TRUE(refuses(kArgument, "overflows", fitting(row_major(data, Index{1} << 40, Index{1} << 40), y_)));
  EXPECT_TRUE(refuses(kArgument, "overflows", fitting(strided(data, 3, 2, INT64_MIN, 1), y_)));
  EXPECT_TRUE(refuses(kArgument, "y is a null pointer", fitting(x_, column<double>(nullptr, 3))));
  EXPECT_TRUE(refuses(kArgument, "weights has 6", fitting(x_, y_, {.weights = column(values_)})));
  EXPECT_TRUE(refuses(kArgument, "weights must be one column", fitting(x_, y_, {.weights = x_})));
  EXPECT_TRUE(refuses(kArgument, "outside", [&] { (void)x_.slice_cols(1, 2); }));
}

TEST_F(BadArgument, Options) {
  for (const double bad : {-1.0, double{NAN}, double{INFINITY}}) {
    EXPECT_TRUE(refuses(kArgument, "ridge", fitting(x_, y_, {.ridge = bad})));
    EXPECT_TRUE(refuses(kArgument, "rank_tolerance", fitting(x_, y_, {.rank_tolerance = bad})));
    EXPECT_TRUE(refuses(kArgument, "learning rate", [&] { (void)descend(x_, y_, {}, {.learning_rate = bad}); }));
  }
  EXPECT_TRUE(refuses(kArgument, "epochs", [&] { (void)descend(x_, y_, {}, {.epochs = 0}); }));
  EXPECT_TRUE(refuses(kArgument, "mini-batches need", [&] { (void)descend(x_, y_, {}, {.batch_size = 2}); }));
  EXPECT_TRUE(refuses(kArgument, "threads", [] { (void)Device::cpu(-1); }));
}

TEST_F(BadArgument, ModelsAndOutputs) {
  EXPECT_TRUE(refuses(kArgument, "X has 2 columns", [&] { (void)gradient(x_, y_, {{1, 2, 3}, {0}}); }));
  EXPECT_TRUE(refuses(kArgument, "0 intercepts", [&] { (void)gradient(x_, y_, {{1, 2}, {}}); }));
  EXPECT_TRUE(refuses(kData, "coefficient 1 of the model", [&] { (void)gradient(x_, y_, {{1, NAN}, {0}}); }));
  std::vector<double> out(3);
  EXPECT_TRUE(refuses(kArgument, "overlap", [&] { predict(x_, {{1, 2}, {0}}, strided(out.data(), 3, 1, 0, 1)); }));
}

TEST_F(BadArgument, AProblemTooLargeForMemoryIsRefusedWithItsSize) {
  const MatrixView x = strided(values_.data(), 20'000'000, 10'000'000, 0, 0);
  EXPECT_TRUE(refuses(ErrorCode::out_of_memory, "GB of host memory", fitting(x, x.slice_cols(0, 1))));
}

TEST_F(BadArgument, AHostPointerLabelledAsDeviceMemory) {
  x_.memory = Memory::device;
  const auto call = fitting(x_, y_);
  EXPECT_TRUE(refuses(kArgument, "labelled as device memory holds a host pointer", call) ||
              refuses(ErrorCode::device_unavailable, "labelled as device memory, but", call));
}

TEST_F(BadArgument, AGpuThatIsNotThere) {
  EXPECT_TRUE(refuses(ErrorCode::device_unavailable, "there is no", [] { (void)Device::cuda(999); }));
}

}  // namespace
}  // namespace linreg::test::bad_input_suite
