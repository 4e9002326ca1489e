// Every backend against the oracle, at the sizes where a kernel or a tile changes.
#include "support/place.hpp"

namespace linreg::test::agreement_suite {
namespace {

LINREG_SUITE(Agreement, all_places());

constexpr Layout kLayouts[] = {Layout::row_major,      Layout::col_major, Layout::padded_rows,
                               Layout::padded_columns, Layout::scattered, Layout::reversed};

/// Enough rows that a fit is not refined as a small one is, which would hide an error in the Gram matrix.
Index large_rows(Index d) { return std::max(33001 / d, 4 * d) | 1; }

void expect_gradient(const Gradient& got, const Gradient& wanted) {
  EXPECT_LT(relative_error(got.coefficients, wanted.coefficients), 1e-12);
  EXPECT_LT(relative_error(got.intercepts, wanted.intercepts), 1e-12);
  EXPECT_LT(relative_error(got.mean_squared_errors, wanted.mean_squared_errors), 1e-13);
  EXPECT_NEAR(got.loss, wanted.loss, 1e-13 * wanted.loss);
}

TEST_P(Agreement, FitTakesOnePassAtEveryWidth) {
  for (const Index d : {1, 2, 3, 4, 5, 6, 7, 8, 14, 15, 22, 23, 38, 39, 54, 55, 70, 71, 102, 103, 134, 135}) {
    const Problem problem = random_problem(large_rows(d), d);
    const Model in_f64 = oracle_fit(problem);
    const Model in_f32 = oracle_fit(problem.stored_as(ElementType::f32));
    for (const Storage storage : kStorages) {
      SCOPED_TRACE(testing::Message() << d << " columns, " << storage);
      const Result got = solve(problem, storage);
      EXPECT_LT(contract_error(problem, got, storage.type == ElementType::f32 ? in_f32 : in_f64), 1e-13);
      EXPECT_EQ(got.rank, d);
      EXPECT_EQ(got.passes, 1);
      EXPECT_EQ(got.device, GetParam().kind);
      EXPECT_TRUE(got.dependencies.empty());
    }
  }
}

TEST_P(Agreement, FitWithWeightsTargetsAndRidge) {
  int turn = 0;
  for (const Index d : {1, 3, 9, 19, 33, 50, 66, 97, 129, 150}) {
    for (const Index k : {1, 2, 11}) {
      Problem problem = random_problem(large_rows(d), d, k, true);
      problem.ridge = turn % 3 == 0 ? 0 : 7.5;
      problem.intercept = turn % 5 != 0;
      const Storage storage = kStorages[turn++ % 4];
      SCOPED_TRACE(testing::Message() << d << " columns, " << k << " targets, " << storage);
      EXPECT_LT(contract_error(problem, solve(problem, storage), oracle_fit(problem.stored_as(storage.type))), 1e-12);
    }
  }
}

// So many rows that the CPU loads each panel between the tiles of the one before.
TEST_P(Agreement, FitOfManyRowsAndColumnsInAnyLayout) {
  if (kEmulated) GTEST_SKIP() << "it takes too long, and only the CPU's code differs at this size";
  std::mt19937_64 random(4);
  auto [problem, wanted] = problem_with_known_solution(on_grid(random_matrix(1403, 91, random), 24));  // Exact in f32.
  int turn = 0;
  for (const Layout layout : kLayouts) {
    if (turn == 3) problem.weights = (random_matrix(1403, 1, random).array() + 1.25).replicate(2, 1);
    const Result got = solve(problem, {++turn % 2 == 0 ? ElementType::f64 : ElementType::f32, layout}, Storage{});
    EXPECT_LT(contract_error(problem, got, wanted), 1e-13) << turn;
    EXPECT_EQ(got.passes, 1);
  }
}

TEST_P(Agreement, FitWithFewRows) {
  for (const Index n : {1, 2, 5, 7, 8, 9, 31, 32, 33, 127, 128, 129, 255, 257, 1025}) {
    for (const Index d : {2, 11}) {
      Problem problem = random_problem(n, d).stored_as(kStorages[n % 4].type);
      problem.ridge = 0.5;
      EXPECT_LT(contract_error(problem, solve(problem, kStorages[n % 4]), oracle_fit(problem)), 1e-14)
          << n << " x " << d;
    }
  }
}

TEST_P(Agreement, FitOfManyColumns) {
  std::mt19937_64 random(5);
  const auto [problem, wanted] = problem_with_known_solution(on_grid(random_matrix(1101, 731, random), 40));
  EXPECT_LT(contract_error(problem, solve(problem), wanted), 1e-11);
}

TEST_P(Agreement, FitOfNearlyDependentColumnsAtEveryWidth) {
  std::mt19937_64 random(6);
  for (const Index d : {2, 3, 4, 7, 12, 17, 41, 140}) {
    for (const int exponent : {-12, -30}) {
      Matrix x = on_grid(random_matrix(large_rows(d) / 2 + 1, d, random), 44 + exponent);
      x.col(d - 1) = x.col(0) + std::ldexp(1.0, exponent) * x.col(d - 1);
      const auto [problem, wanted] = problem_with_known_solution(x, 2);
      const Result got = solve(problem, kStorages[d % 2]);
      EXPECT_LT(contract_error(problem, got, wanted), 1e-11) << d << " columns, 2^" << exponent << " apart";
      EXPECT_EQ(got.rank, d);
    }
  }
}

TEST_P(Agreement, GradientAtEveryWidth) {
  for (const Index d : {1,   2,   3,   4,   5,   8,   9,    16,   17,   32,   33,   64,  65,
                        128, 129, 256, 257, 512, 513, 1024, 1025, 2048, 2049, 4096, 4097}) {
    const Problem problem = random_problem(kEmulated ? 9001 / d + 37 : 3301 - 3 * d / 8, d, 1, d % 2 == 1);
    const Model model = random_model(d, 1);
    const Gradient in_f64 = oracle_gradient(problem, model);
    const Gradient in_f32 = oracle_gradient(problem.stored_as(ElementType::f32), model);
    for (const Storage storage : kStorages) {
      SCOPED_TRACE(testing::Message() << d << " columns, " << storage);
      expect_gradient(slope(problem, model, storage), storage.type == ElementType::f32 ? in_f32 : in_f64);
    }
  }
}

TEST_P(Agreement, GradientOfSeveralTargetsWithRidge) {
  for (const Index d : {3, 20, 70}) {
    for (const Index k : {2, 3, 4, 5, 8, 9, 14}) {
      Problem problem = random_problem(k == 9 ? 4500 : 701, d, k, k % 2 == 1).stored_as(kStorages[k % 4].type);
      problem.ridge = 3;
      problem.intercept = k != 4;
      const Model model = random_model(d, k);
      SCOPED_TRACE(testing::Message() << d << " columns, " << k << " targets");
      expect_gradient(slope(problem, model, kStorages[k % 4]), oracle_gradient(problem, model));
    }
  }
}

TEST_P(Agreement, AnyStridesAndMixedTypes) {
  int turn = 0;
  for (const Index d : {3, 21}) {
    const Problem drawn = random_problem(large_rows(d), d, 2, true);
    const Model model = random_model(d, 2);
    for (const Layout layout : kLayouts) {
      for (const ElementType type : {ElementType::f32, ElementType::f64}) {
        const Storage x{type, layout};
        const Storage rest{++turn % 3 == 0 ? ElementType::f64 : ElementType::f32, kLayouts[turn % 6]};
        SCOPED_TRACE(testing::Message() << d << " columns, " << x << ", with " << rest);
        const Problem problem = drawn.stored_as(x.type, rest.type);
        EXPECT_LT(contract_error(problem, solve(problem, x, rest), oracle_fit(problem)), 1e-13);
        expect_gradient(slope(problem, model, x, rest), oracle_gradient(problem, model));
      }
    }
  }
}

TEST_P(Agreement, OneTargetInAnyLayout) {
  for (const Index d : {3, 8, 21}) {
    const ElementType type = d == 21 ? ElementType::f32 : ElementType::f64;
    const Problem problem = random_problem(1201, d, 1, d == 8).stored_as(type);
    const Model model = random_model(d, 1);
    const Matrix wanted = oracle_predict(problem.x, model);
    for (const Layout layout : kLayouts) {
      const Storage storage{type, layout};
      SCOPED_TRACE(testing::Message() << d << " columns, " << storage);
      expect_gradient(slope(problem, model, storage), oracle_gradient(problem, model));
      const Stored out(Matrix::Zero(1201, 1), {ElementType::f64, layout}, Memory::host);
      predict(Stored(problem.x, storage, GetParam().memory).view(), model, out.view(), device_);
      EXPECT_LT((out.read() - wanted).norm(), 1e-14 * wanted.norm());
    }
  }
}

// The GPU stages the rows for more than 8 targets, or 4,096 columns.
TEST_P(Agreement, ALargeInterceptCostsTheGradientNoDigits) {
  for (const auto& [d, k] : {std::pair{3, 1}, {20, 1}, {5, 9}, {4097, 1}}) {
    for (const bool weighted : {false, true}) {
      SCOPED_TRACE(testing::Message() << d << " columns, " << k << " targets, weighted: " << weighted);
      Problem problem = random_problem(d < 100 ? 1601 : 9, d, k, weighted).stored_as(ElementType::f32);
      Model model = random_model(d, k);
      model.intercepts.assign(k, 2);
      problem.y = on_grid(problem.y, 10);  // So that the offset rounds nothing.
      const Gradient wanted = oracle_gradient(problem, model);
      for (Index t = 0; t < k; ++t) {
        const double offset = 0x1p36 * static_cast<double>(1 + t);
        problem.y.col(t).array() += offset;
        model.intercepts[t] += offset;
      }
      for (const Storage storage : kStorages) expect_gradient(slope(problem, model, storage, Storage{}), wanted);
    }
  }
}

// The CPU takes such columns in another order.
TEST_P(Agreement, GradientOfColumnsMegabytesApart) {
  if (GetParam().kind != DeviceKind::cpu) GTEST_SKIP() << "only the CPU's code differs at this stride";
  for (const Index d : {4, 5}) {
    const Problem problem = random_problem(1001, d);
    const Model model = random_model(d, 1);
    Matrix tall(600'000, d);
    tall.topRows(1001) = problem.x;
    const MatrixView x = strided(tall.data(), 1001, d, 1, tall.rows());
    expect_gradient(gradient(x, column(problem.y.data(), 1001), model, {.device = device_}),
                    oracle_gradient(problem, model));
  }
}

TEST_P(Agreement, PredictRefusesWhatItsOutputCannotHold) {
  for (const Index k : {1, 9}) {
    for (const Layout layout : {Layout::row_major, Layout::col_major}) {
      for (const Index row : {5, 700}) {
        Matrix x = random_problem(701, 9).x;
        x(row, 2) = 1e60;
        const Stored out(Matrix::Zero(701, k), {ElementType::f32, layout}, Memory::host);
        const Stored in(x, {ElementType::f64, layout}, GetParam().memory);
        EXPECT_TRUE(refuses(ErrorCode::overflow, "too large",
                            [&] { predict(in.view(), random_model(9, k), out.view(), device_); }));
      }
    }
  }
}

TEST_P(Agreement, PredictWritesTheOutputAndNothingElse) {
  int turn = 0;
  for (const Index d : {1, 7, 40, 300, 4100}) {
    for (const Index k : {1, 5, 9}) {
      const Matrix x =
          random_problem((kEmulated ? 70001 : 300'001) / d / k + 3, d).stored_as(kStorages[turn % 4].type).x;
      const Model model = random_model(d, k);
      const Matrix wanted = oracle_predict(x, model);
      const Storage storage{turn % 2 == 0 ? ElementType::f64 : ElementType::f32, kLayouts[turn % 6]};
      const bool device_in_use = GetParam().kind == DeviceKind::cuda || GetParam().memory == Memory::device;
      const Memory memory = device_in_use && turn % 4 < 2 ? Memory::device : Memory::host;
      const Stored out(Matrix::Zero(x.rows(), k), storage, memory);
      predict(Stored(x, kStorages[turn++ % 4], GetParam().memory).view(), model, out.view(), device_);
      const double tolerance = storage.type == ElementType::f32 ? 1e-7 : 1e-14;
      EXPECT_LT((out.read() - wanted).norm(), tolerance * wanted.norm()) << d << " columns, " << k << " targets";
      EXPECT_EQ(out.bytes(), Stored(out.read(), storage, Memory::host).bytes());
    }
  }
}

TEST_P(Agreement, OneTargetIsPredictedAtEveryShortWidthAndABadRowSpoilsNoOther) {
  const Index n = kEmulated ? 37 : 2083;
  for (const Index d : {1, 2, 3, 4, 5, 6, 7, 8, 17}) {
    Matrix x = random_problem(n, d).stored_as(ElementType::f32).x;
    const Model model = random_model(d, 1);
    const Matrix wanted = oracle_predict(x, model);
    for (const Storage storage : {Storage{ElementType::f64, Layout::row_major},
                                  {ElementType::f32, Layout::row_major},
                                  {d % 2 == 0 ? ElementType::f32 : ElementType::f64, Layout::col_major}}) {
      Vector out(n);
      predict(Stored(x, storage, GetParam().memory).view(), model, column(out.data(), n), device_);
      EXPECT_LT((out - wanted).norm(), 1e-14 * wanted.norm()) << d << " columns";
      Matrix spoilt = x;
      spoilt(9, 0) = NAN;
      EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 9", [&] {
        predict(Stored(spoilt, storage, GetParam().memory).view(), model, column(out.data(), n), device_);
      }));
      EXPECT_FALSE(std::isnan(out[8]));
    }
  }
}

TEST_P(Agreement, LongColumnMajorRowsAreReadInStrips) {
  const Problem problem = random_problem(kEmulated ? 331 : 4531, 515, 1, true).stored_as(ElementType::f32);
  const Model model = random_model(515, 1);
  const Gradient wanted = oracle_gradient(problem, model);
  for (const ElementType type : {ElementType::f32, ElementType::f64}) {
    const Call call = prepare(problem, {type, Layout::col_major});
    EXPECT_LT(
        relative_error(gradient(call.x.view(), call.y.view(), model, call.options).coefficients, wanted.coefficients),
        1e-13);
    const Stored out(problem.y, {}, GetParam().memory);
    predict(call.x.view(), model, out.view(), device_);
    EXPECT_TRUE(out.read().isApprox(oracle_predict(problem.x, model), 1e-14));
  }
}

}  // namespace
}  // namespace linreg::test::agreement_suite
