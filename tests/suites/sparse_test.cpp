// A sparse X gives what its dense form gives, in every call that takes it.
#include <linreg/linreg.h>

#include "support/place.hpp"
#include "support/sparse.hpp"

namespace linreg::test::sparse_suite {
namespace {

std::vector<Place> places() {
  std::vector<Place> all = main_places();
  all.push_back({"cpu_on_device_data", DeviceKind::cpu, Memory::device});
  all.push_back({"cuda_on_host_data", DeviceKind::cuda, Memory::host});
  return all;
}

LINREG_SUITE(Sparse, main_places());
LINREG_SUITE(SparseAnywhere, places());
LINREG_SUITE(SparseFromHost, (std::vector<Place>{{"cpu", DeviceKind::cpu, Memory::host}}));

constexpr auto kF32 = ElementType::f32;
constexpr auto kF64 = ElementType::f64;
const std::vector<SparseStorage> kSparseStorages{{Format::csr, kF64, 4, 4},
                                                 {Format::csc, kF32, 8, 8, 1},
                                                 {Format::csr, kF32, 8, 4, 1, true},
                                                 {Format::csc, kF64, 4, 8, 0, true},
                                                 {Format::csr, kF64, 4, 8, 0, true, true},
                                                 {Format::csc, kF32, 4, 4, 1, false, true}};

/// So few values in a row of so many columns take the sparse Gram kernel.
Problem usual_problem(Index k = 1, bool weighted = false) { return sparse_problem(330, 66, 4, k, weighted); }

TEST_P(SparseAnywhere, EveryStorageGivesTheFitTheGradientAndThePredictions) {
  int turn = 0;
  for (const SparseStorage& storage : kSparseStorages) {
    SCOPED_TRACE(++turn);
    if (turn > 2 && (GetParam().kind == DeviceKind::cpu) != (GetParam().memory == Memory::host)) break;
    Problem problem = usual_problem(1 + turn % 2, turn % 3 == 0);
    problem.x.row(7).setZero();
    problem.x.col(5) = Vector::LinSpaced(problem.x.rows(), 300, 310);
    problem.x(3, 5) = 0;
    problem.intercept = turn != 4;
    problem.ridge = turn % 2 * 0.5;
    problem = problem.stored_as(storage.type);
    const Call call = prepare(problem, {storage.type});
    const StoredSparse x(problem.x, storage, GetParam().memory);
    const Result got = fit(x.view, call.y.view(), call.options);
    EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), kContract);
    EXPECT_EQ(got.device, GetParam().kind);
    EXPECT_EQ(got.rank, 66);

    const Model model = random_model(66, problem.y.cols());
    const Gradient slopes = gradient(x.view, call.y.view(), model, call.options);
    const Gradient wanted = oracle_gradient(problem, model);
    EXPECT_LT(relative_error(slopes.coefficients, wanted.coefficients), 1e-13);
    EXPECT_LT(relative_error(slopes.mean_squared_errors, wanted.mean_squared_errors), 1e-13);
    const Stored out(problem.y, {}, GetParam().memory);
    predict(x.view, model, out.view(), device_);
    EXPECT_TRUE(out.read().isApprox(oracle_predict(problem.x, model), 1e-14));
  }
}

/// Also with a column of zeros, and a constant one.
Problem dummies_and_timestamp(Index n) {
  std::mt19937_64 random(5);
  Problem problem{Matrix::Zero(n, 53), random_matrix(n, 1, random)};
  for (Index i = 0; i < n; ++i) {
    problem.x(i, i % 30) = problem.x(i, 30 + static_cast<Index>(random() % 20)) = 1;
    problem.x(i, 50) = 1.7e9 + static_cast<double>(random() % 100'000) / 7;
    problem.x(i, 52) = 0.1;
    problem.y(i, 0) += static_cast<double>(i % 30) + 1e-3 * (problem.x(i, 50) - 1.7e9);
  }
  return problem;
}

TEST_P(Sparse, DummiesBesideATimestampComeOutAsTheirDenseFormDoes) {
  Problem problem = dummies_and_timestamp(1100);
  for (const Format format : {Format::csr, Format::csc}) {
    problem.ridge = format == Format::csr ? 0 : 2;
    const Call call = prepare(problem);
    const Result got = fit(StoredSparse(problem.x, {format}, GetParam().memory).view, call.y.view(), call.options);
    const Result wanted = fit(col_major(problem.x.data(), 1100, 53), column(problem.y.data(), 1100), {problem.ridge});
    EXPECT_EQ(got.rank, 49);
    EXPECT_EQ(got.dependencies.size(), wanted.dependencies.size());
    EXPECT_LT(relative_error(got.coefficients, wanted.coefficients), 1e-12);
    EXPECT_LT(contract_error(problem, got, wanted), kContract);
  }
}

TEST_P(SparseFromHost, NearlyDependentColumnsAndExtremeUnitsKeepTheContract) {
  Problem problem = sparse_problem(3000, 70, 4, 1, true);
  std::mt19937_64 random(1);
  problem.x.col(1) = problem.x.col(0).cwiseProduct((1 + 1e-9 * random_matrix(3000, 1, random).array()).matrix());
  problem.x.col(2) *= 0x1p600;
  problem.x.col(3) *= 0x1p-600;
  problem.x.col(4) = problem.x.col(5) / 3 + problem.x.col(6) / 7;
  const Call call = prepare(problem);
  const Result got = fit(StoredSparse(problem.x, {}, Memory::host).view, call.y.view(), call.options);
  EXPECT_EQ(got.rank, 69);
  EXPECT_LT(contract_error(problem, got, solve(problem)), kContract);
}

TEST_P(Sparse, StatisticsSearchesDescentAndStreamsMatchTheDenseOnes) {
  const Problem problem = sparse_problem(260, 42, 3, 1, true);
  const Call call = prepare(problem);
  const Options& options = call.options;
  const MatrixView y = call.y.view();
  std::vector<Index> ids(260);
  for (Index i = 0; i < 260; ++i) ids[i] = i * 7 % 2;
  const StoredSparse x(problem.x, {Format::csc}, GetParam().memory);
  const auto compare = [&](const char* name, const std::function<std::vector<double>(const MatrixView&)>& values) {
    EXPECT_LT(relative_error(values(x.view), values(call.x.view())), 1e-10) << name;
  };
  for (const SummaryOptions& wanted : {SummaryOptions{Covariance::hc1},
                                       {Covariance::hac},
                                       {.covariance = Covariance::cluster, .clusters = labels(ids)}})
    compare("errors", [&](const MatrixView& of) { return summarize(of, y, options, wanted).std_errors.coefficients; });
  for (const RidgeOptions& wanted :
       {RidgeOptions{.penalties = {0.1, 10}, .validation = Validation::leave_one_out},
        {.penalties = {0.1, 10}, .validation = Validation::k_fold, .folds = 2},
        {.penalties = {0.1, 10}, .validation = Validation::k_fold, .fold_labels = labels(ids)}}) {
    compare("scores", [&](const MatrixView& of) { return fit_ridge(of, y, options, wanted).scores; });
  }
  for (const DescentOptions& wanted : {DescentOptions{}, {.learning_rate = 1e-6, .epochs = 2, .batch_size = 100}})
    compare("descent", [&](const MatrixView& of) { return descend(of, y, options, wanted).coefficients; });
  compare("kept factor", [&](const MatrixView& of) { return Factorization(of, options).solve(y).coefficients; });
  compare("stream", [&](const MatrixView& of) {
    Accumulator rows(42);
    rows.add(of, y, options.weights, device_);
    return rows.solve().coefficients;
  });
}

TEST_P(Sparse, AKeptFactorOfVerySparseRowsSolvesForNewTargets) {
  Problem problem = sparse_problem(600, 130, 1, 2, true);
  problem.x.col(3) = Vector::LinSpaced(600, 1.7e9, 1.7e9 + 1e3);
  problem.ridge = 0.5;
  const Call call = prepare(problem);
  const StoredSparse x(problem.x, {}, GetParam().memory);
  const Result got = Factorization(x.view, call.options).solve(call.y.view());
  EXPECT_LT(contract_error(problem, got, solve(problem)), kContract);
}

TEST_P(Sparse, RowsThatAreLeftOutMayHoldAnythingAndOthersAreNamed) {
  Problem problem = usual_problem();
  std::vector<std::uint8_t> keep(330, 1);
  keep[17] = 0;
  std::vector<Index> kept;
  for (Index i = 0; i < 330; ++i) kept.insert(kept.end(), keep[i], i);
  const Problem rest = problem.rows(kept);
  problem.x(17, 9) = NAN;
  const Call call = prepare(problem);
  const Model model = random_model(66, 1);
  for (const Format format : {Format::csr, Format::csc}) {
    const StoredSparse x(problem.x, {format}, GetParam().memory);
    const Options masked{.device = device_, .mask = mask(keep)};
    EXPECT_LT(contract_error(rest, fit(x.view, call.y.view(), masked), oracle_fit(rest)), kContract);
    EXPECT_LT(relative_error(gradient(x.view, call.y.view(), model, masked).coefficients,
                             oracle_gradient(rest, model).coefficients),
              1e-13);
    for (const std::function<void()>& call_it : std::vector<std::function<void()>>{
             [&] { (void)fit(x.view, call.y.view(), call.options); },
             [&] { (void)gradient(x.view, call.y.view(), model, call.options); },
             [&] { predict(x.view, model, Stored(problem.y, {}, GetParam().memory).view(), device_); }})
      EXPECT_TRUE(refuses(ErrorCode::invalid_data, "X is NaN at row 17, column 9", call_it));
  }
}

TEST_P(Sparse, ABadStructureIsNamed) {
  const Problem problem{Matrix::Identity(5, 4), Matrix::Ones(5, 1)};
  const Call call = prepare(problem);
  const auto is_refused = [&](SparseStorage storage, auto array, Index at, Index value, const char* text) {
    StoredSparse x(problem.x, storage, GetParam().memory);
    (x.*array)[at] = value;
    x.place();
    return refuses(ErrorCode::invalid_data, text, [&] { (void)fit(x.view, call.y.view(), call.options); });
  };
  const SparseStorage wide_from_one{Format::csc, kF64, 8, 8, 1};
  EXPECT_TRUE(
      is_refused({}, &StoredSparse::indices, 2, 4, "entry 2 of X, in row 2 (counting from 0), has the index 4"));
  EXPECT_TRUE(is_refused({}, &StoredSparse::indices, 0, -1, "has the index -1"));
  EXPECT_TRUE(is_refused({}, &StoredSparse::offsets, 2, 0, "go backwards at row 1"));
  EXPECT_TRUE(is_refused({}, &StoredSparse::offsets, 5, 5, "offset 5 of X (counting from 0) is 5"));
  EXPECT_TRUE(is_refused(wide_from_one, &StoredSparse::indices, 3, 0, "entry 4 of X, in column 4 (counting from 1)"));
  EXPECT_TRUE(is_refused(wide_from_one, &StoredSparse::offsets, 0, INT64_MIN, "offset 1 of X"));
  EXPECT_TRUE(is_refused(wide_from_one, &StoredSparse::offsets, 4, INT64_MAX, "offset 5 of X"));
}

TEST_P(Sparse, AnXWithNoEntriesAndASliceOfRowsAreFitted) {
  const Problem problem = usual_problem();
  const Call call = prepare(problem);
  const Result empty = fit(StoredSparse(0 * problem.x, {}, GetParam().memory).view, call.y.view(), call.options);
  EXPECT_EQ(empty.rank, 0);
  EXPECT_NEAR(empty.intercepts[0], problem.y.mean(), 1e-13);

  const StoredSparse x(problem.x, {.base = 1}, GetParam().memory);
  const Problem wide{problem.x.middleRows(100, 20), problem.y.middleRows(100, 20), {}, 0.5};
  const Result got =
      fit(x.view.slice_rows(100, 20), call.y.view().slice_rows(100, 20), {.ridge = 0.5, .device = device_});
  EXPECT_LT(contract_error(wide, got, oracle_fit(wide)), kContract);
}

TEST_P(SparseFromHost, WhatIsNotBuiltIsRefused) {
  const Problem problem = usual_problem();
  const Call call = prepare(problem);
  const StoredSparse x(problem.x, {}, Memory::host);
  const std::vector<Index> ids(330);
  constexpr auto kCode = ErrorCode::invalid_argument;
  EXPECT_TRUE(refuses(kCode, "y is sparse", [&] { (void)fit(call.x.view(), x.view); }));
  EXPECT_TRUE(refuses(kCode, "sliced only by rows", [&] { (void)x.view.slice_cols(0, 1); }));
  EXPECT_TRUE(refuses(kCode, "fit_groups does not take a sparse X",
                      [&] { (void)fit_groups(x.view, call.y.view(), {.labels = labels(ids)}); }));
  const std::vector<double> w(66);
  EXPECT_TRUE(refuses(kCode, "a queued call does not take a sparse X",
                      [&] { queued_predict(x.view, {column(w)}, call.y.view(), nullptr); }));
  MatrixView huge = x.view;
  huge.cols = Index{1} << 30;
  EXPECT_TRUE(refuses(ErrorCode::out_of_memory, "needs about", [&] { (void)summarize(huge, call.y.view()); }));
}

TEST_P(SparseFromHost, TheCInterfaceTakesASparseView) {
  const Problem problem = usual_problem();
  const StoredSparse x(problem.x, {Format::csc}, Memory::host);
  const SparseArrays& arrays = x.view.sparse;
  linreg_sparse matrix{arrays.values, arrays.offsets, arrays.indices, 330, 66, arrays.count,
                       LINREG_CSC,    LINREG_F64,     LINREG_HOST,    4,   4,  0};
  const linreg_view y = linreg_col_major(problem.y.data(), 330, 1);
  linreg_result* result = nullptr;
  ASSERT_EQ(linreg_fit(linreg_sparse_view(&matrix), y, nullptr, &result), LINREG_OK);
  linreg_model model{};
  ASSERT_EQ(linreg_get_model(result, &model), LINREG_OK);
  const Model got{{model.coefficients, model.coefficients + 66}, {model.intercepts[0]}};
  linreg_result_free(result);
  EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), kContract);
  matrix.index_size = 260;
  EXPECT_EQ(linreg_fit(linreg_sparse_view(&matrix), y, nullptr, &result), LINREG_INVALID_ARGUMENT);
}

TEST_P(Sparse, ARidgeThatProvesItsErrorInFewStepsNeedsNoFactor) {
  if (GetParam().kind == DeviceKind::cuda && kEmulated) GTEST_SKIP() << "The factor is too large to emulate.";
  for (const Index n : {800, 1000}) {
    Problem problem = sparse_problem(n, 900, 4, 1, true);
    problem.x.col(1) = problem.x.col(0);
    const StoredSparse x(problem.x, {}, GetParam().memory);
    for (const double ridge : {300.0, 1e-6}) {
      if (n < 900 && ridge < 1) continue;  // That factor is slow.
      problem.ridge = ridge;
      const Call call = prepare(problem);
      const Result got = fit(x.view, call.y.view(), call.options);
      EXPECT_EQ(got.rank == -1, ridge > 1);
      EXPECT_LT(contract_error(problem, got, fit(call.x.view(), call.y.view(), call.options)), 1e-11);
    }
  }
}

// Columns with no entries make a small problem wide enough to be iterated on.
TEST_P(Sparse, PastTheGramMatrixTheIterationFindsTheSameModel) {
  const bool is_slow = GetParam().kind == DeviceKind::cuda && kEmulated;
  const Index n = is_slow ? 4200 : 8300;
  const Index d = n - 100;
  Problem problem = is_slow ? sparse_problem(n, 3, 1) : dummies_and_timestamp(n);
  const Index used = problem.x.cols();
  StoredSparse x(problem.x, {}, GetParam().memory);
  x.view.cols = d;
  for (const double ridge : {3.0, 0.0}) {
    if (is_slow && ridge == 0) break;
    problem.ridge = ridge;
    const Call call = prepare(problem);
    Result got = fit(x.view, call.y.view(), call.options);
    EXPECT_EQ(got.rank, -1);
    EXPECT_EQ(got.device, GetParam().kind);
    EXPECT_EQ(std::count(got.coefficients.begin() + used, got.coefficients.end(), 0), d - used);
    if (!is_slow) {
      EXPECT_EQ(got.coefficients, fit(x.view, call.y.view(), call.options).coefficients);
    }
    got.coefficients.resize(used);
    const Result wanted = fit(col_major(problem.x.data(), n, used), column(problem.y.data(), n), {ridge});
    EXPECT_LT(contract_error(problem, got, wanted), 1e-10);
    EXPECT_LT(relative_error(got.coefficients, wanted.coefficients), 1e-9);
  }
}

}  // namespace
}  // namespace linreg::test::sparse_suite
