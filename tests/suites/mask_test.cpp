// Masks, and labels of 32 bits.
#include "base/views.hpp"
#include "support/place.hpp"
#include "support/precise.hpp"
#include "support/queued.hpp"

namespace linreg::test::mask_suite {
namespace {

LINREG_SUITE(Masks, all_places());
LINREG_SUITE(MaskedCalls, main_places());
LINREG_SUITE(NarrowLabels, all_places());

/// Integers in either memory.
template <class T>
class Integers {
 public:
  Integers(std::vector<T> values, Memory memory)
      : values_(std::move(values)),
        on_device_(memory == Memory::device ? copy_to_device(values_.data(), values_.size() * sizeof(T)) : nullptr),
        memory_(memory) {}

  [[nodiscard]] Mask as_mask() const { return mask(data(), std::ssize(values_), memory_); }
  [[nodiscard]] Labels as_labels() const { return labels(data(), std::ssize(values_), memory_); }

 private:
  [[nodiscard]] const T* data() const { return on_device_ ? static_cast<const T*>(on_device_.get()) : values_.data(); }

  std::vector<T> values_;
  std::shared_ptr<void> on_device_;
  Memory memory_;
};

/// A problem in which the first two rows, the last, and a seeded share of the rest are left out and hold rubbish.
struct Spoiled {
  explicit Spoiled(const Problem& clean, double share_kept = 0.7) : all(clean), keep(clean.x.rows(), 0) {
    constexpr double kRubbish[] = {NAN, INFINITY, -1e30, -INFINITY, 7};
    std::mt19937_64 random(3);
    const Matrix draws = random_matrix(all.x.rows(), 1, random);
    for (Index i = 0; i < all.x.rows(); ++i) {
      keep[i] = i > 1 && i + 1 < all.x.rows() && std::abs(draws(i, 0)) < share_kept ? 1 : 0;
      if (keep[i] != 0) {
        chosen.push_back(i);
        continue;
      }
      all.x.row(i).setConstant(kRubbish[i % 5]);
      all.y.row(i).setConstant(kRubbish[i / 2 % 5]);
      if (all.weights.size() > 0) all.weights[i] = kRubbish[i / 3 % 5];
    }
    kept = clean.rows(chosen);
  }

  template <class T>
  [[nodiscard]] std::vector<T> of_kept(const std::vector<T>& values) const {
    std::vector<T> some;
    some.reserve(chosen.size());
    for (const Index i : chosen) some.push_back(values[i]);
    return some;
  }

  Problem all, kept;
  std::vector<std::uint8_t> keep;
  std::vector<Index> chosen;
};

/// `call(x, y, options)` on the CPU, with no mask.
template <class F>
auto without_mask(const Problem& problem, const F& call) {
  const Stored x(problem.x, {}, Memory::host);
  const Stored y(problem.y, {}, Memory::host);
  Options options{.ridge = problem.ridge, .intercept = problem.intercept, .device = Device::cpu(1)};
  if (problem.weights.size() > 0) options.weights = column(problem.weights);
  return call(x.view(), y.view(), options);
}

/// `call(x, y, options)` with the mask beside X.
template <class F>
auto with_mask(Call prepared, const Spoiled& spoiled, const F& call) {
  const Integers keep(spoiled.keep, prepared.x.view().memory);
  prepared.options.mask = keep.as_mask();
  return call(prepared.x.view(), prepared.y.view(), prepared.options);
}

Result fitting(const MatrixView& x, const MatrixView& y, const Options& options) { return fit(x, y, options); }

std::vector<double> elements_of(const MatrixView& view) {
  std::vector<double> values;
  for (Index i = 0; i < view.rows; ++i) {
    for (Index j = 0; j < view.cols; ++j) values.push_back(element(view, i, j));
  }
  return values;
}

TEST_P(Masks, FitAndGradientAreThoseOfTheRowsKept) {
  for (const auto& [n, d, k] : {std::array<Index, 3>{1300, 2, 1}, {900, 11, 1}, {150, 9, 9}}) {
    for (const Storage& storage : kStorages) {
      const bool weighted = (storage.type == ElementType::f32) == (d == 2);
      SCOPED_TRACE(testing::Message() << d << " columns, " << storage);
      const Spoiled spoiled(random_problem(n, d, k, weighted).stored_as(storage.type));
      const Result got = with_mask(prepare(spoiled.all, storage), spoiled, fitting);
      EXPECT_LT(contract_error(spoiled.kept, got, oracle_fit(spoiled.kept)), 1e-13);

      const Model model = random_model(d, k);
      const Gradient slope =
          with_mask(prepare(spoiled.all, storage), spoiled,
                    [&](auto x, auto y, const Options& options) { return gradient(x, y, model, options); });
      const Gradient wanted = oracle_gradient(spoiled.kept, model);
      EXPECT_LT(relative_error(slope.coefficients, wanted.coefficients), 1e-13);
      EXPECT_LT(relative_error(slope.mean_squared_errors, wanted.mean_squared_errors), 1e-13);
    }
  }
}

TEST_P(Masks, AnyBitOfAnyElementKeepsItsRowWhereverTheMaskLies) {
  const Spoiled spoiled(random_problem(90, 3, 1, true));
  const Model wanted = oracle_fit(spoiled.kept);
  const Call call = prepare(spoiled.all);
  const auto check = [&]<class T>(T kept) {
    std::vector<T> backwards(2 * spoiled.keep.size() - 1, kept);
    for (std::size_t i = 0; i < spoiled.keep.size(); ++i) backwards.rbegin()[2 * i] = spoiled.keep[i] != 0 ? kept : 0;
    for (const Memory memory :
         {Memory::host, GetParam().kind == DeviceKind::cuda ? Memory::device : GetParam().memory}) {
      const Integers keep(backwards, memory);
      Options options = call.options;
      options.mask = {static_cast<const T*>(keep.as_mask().data) + backwards.size() - 1, 90, memory, sizeof(T), -2};
      EXPECT_LT(contract_error(spoiled.kept, fit(call.x.view(), call.y.view(), options), wanted), 1e-13) << sizeof(T);
    }
  };
  check(std::int8_t{-1});
  check(std::int16_t{1 << 8});
  check(std::int32_t{1 << 24});
  check(std::int64_t{1} << 56);
}

TEST_P(Masks, ARowThatIsKeptMustBeFiniteEvenWithNoWeight) {
  for (const double zero : {0.0, -0.0}) {
    Spoiled spoiled(random_problem(800, 9, 1, true));
    const Index row = spoiled.chosen[20];
    spoiled.all.weights[row] = zero;
    spoiled.all.x(row, 1) = NAN;
    const std::string message = "X is NaN at row " + std::to_string(row) + ", column 1";
    EXPECT_TRUE(refuses(ErrorCode::invalid_data, message, [&] { with_mask(prepare(spoiled.all), spoiled, fitting); }));
    EXPECT_TRUE(refuses(ErrorCode::invalid_data, message, [&] {
      with_mask(prepare(spoiled.all), spoiled,
                [](auto x, auto y, const Options& options) { return gradient(x, y, random_model(9, 1), options); });
    }));
    spoiled.kept.weights[20] = zero;
    spoiled.kept.x(20, 1) = NAN;
    EXPECT_TRUE(refuses(ErrorCode::invalid_data, "X is NaN at row 20", [&] { (void)solve(spoiled.kept); }));
  }
}

TEST_P(MaskedCalls, ABadMaskIsRefused) {
  const Call call = prepare(random_problem(10, 2));
  const std::vector<int> zeros(10, 0);
  const auto using_mask = [&](Mask given) {
    return [&call, given] { (void)fit(call.x.view(), call.y.view(), {.device = call.options.device, .mask = given}); };
  };
  constexpr auto kCode = ErrorCode::invalid_argument;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "all weights are zero", using_mask(mask(zeros))));
  EXPECT_TRUE(refuses(kCode, "the mask has 0", using_mask({})));
  EXPECT_TRUE(refuses(kCode, "the mask has 9", using_mask(mask(zeros.data(), 9))));
  EXPECT_TRUE(refuses(kCode, "null", using_mask({nullptr, 10})));
  EXPECT_TRUE(refuses(kCode, "bytes, not 0", using_mask({zeros.data(), 10, Memory::host, 0})));
  EXPECT_TRUE(refuses(kCode, "takes a mask in `add`", [&] { (void)Accumulator(2).solve({.mask = mask(zeros)}); }));
}

TEST_P(MaskedCalls, EveryWidthAndEveryRungLeavesTheRowsOut) {
  std::vector<Problem> problems{random_problem(330, 140), random_problem(40, 70, 2, true),
                                random_problem(50, 0),    random_problem(300, 5, 1, true),
                                random_problem(300, 5),   random_problem(300, 5)};
  problems[1].ridge = 0.5;
  problems[3].x.col(1) = problems[3].x.col(0) + 1e-7 * problems[3].x.col(1);
  problems[4].x.col(2) *= 1e200;
  problems[5].intercept = false;
  for (const Problem& problem : problems) {
    const Spoiled spoiled(problem);
    const Result got = with_mask(prepare(spoiled.all), spoiled, fitting);
    // The faster oracle has too few digits for nearly dependent columns.
    const Model wanted = &problem == &problems[3] ? Model(precise_fit(spoiled.kept)) : oracle_fit(spoiled.kept);
    EXPECT_LT(contract_error(spoiled.kept, got, wanted), kContract) << &problem - problems.data();
  }
}

TEST_P(MaskedCalls, TheRankIsThatOfTheRowsKeptHoweverFewTheyAre) {
  Problem problem = random_problem(6000, 3);
  problem.x.col(2) = 1.8 * problem.x.col(0).array() + 32;
  for (const ElementType type : {ElementType::f32, ElementType::f64}) {
    for (const double share_kept : {0.7, 0.003}) {
      const Spoiled spoiled(problem.stored_as(type), share_kept);
      const Result got = with_mask(prepare(spoiled.all, {type}), spoiled, fitting);
      EXPECT_EQ(got.rank, 2) << share_kept << " of f" << 8 * size_of(type);
      EXPECT_LT(contract_error(spoiled.kept, got, solve(spoiled.kept, {type})), 1e-6);
    }
  }
}

TEST_P(MaskedCalls, StatisticsAreThoseOfTheRowsKept) {
  const Spoiled spoiled(random_problem(400, 3, 2, true));
  std::vector<Index> clusters(400);
  for (Index i = 0; i < 400; ++i) clusters[i] = spoiled.keep[i] == 0 && i % 2 == 0 ? -i : i % 13;
  for (const Covariance kind : {Covariance::classical, Covariance::hc3, Covariance::cluster}) {
    const auto summarizing = [kind](const std::vector<Index>& by) {
      return [kind, by](auto x, auto y, const Options& options) {
        return summarize(x, y, options, {kind, kind == Covariance::cluster ? labels(by) : Labels{}});
      };
    };
    const Summary got = with_mask(prepare(spoiled.all), spoiled, summarizing(clusters));
    const Summary wanted = without_mask(spoiled.kept, summarizing(spoiled.of_kept(clusters)));
    EXPECT_EQ(got.rows, wanted.rows);
    EXPECT_EQ(got.df_test, wanted.df_test);
    EXPECT_LT(relative_error(got.std_errors.coefficients, wanted.std_errors.coefficients), 1e-11);
    EXPECT_LT(relative_error(got.log_likelihood, wanted.log_likelihood), 1e-11);
  }
}

TEST_P(MaskedCalls, ARowLeftOutHasNoResidualAndNoLeverage) {
  const Spoiled spoiled(random_problem(100, 3, 1, true));
  const auto diagnosing = [](auto x, auto y, const Options& options) {
    const Stored out(Matrix::Zero(x.rows, 2), {}, x.memory);
    diagnose(x, y, summarize(x, y, options), out.view(), options);
    return out.read();
  };
  const Matrix got = with_mask(prepare(spoiled.all), spoiled, diagnosing);
  EXPECT_TRUE(got(spoiled.chosen, Eigen::all).isApprox(without_mask(spoiled.kept, diagnosing), 1e-12));
  for (Index i = 0; i < 100; ++i) EXPECT_TRUE(spoiled.keep[i] != 0 || (std::isnan(got(i, 0)) && got(i, 1) == 0)) << i;
}

TEST_P(MaskedCalls, ARidgeSearchScoresTheRowsKept) {
  for (const Problem& problem : {random_problem(400, 4, 1, true), random_problem(24, 30)}) {
    const Spoiled spoiled(problem);
    std::vector<Index> folds(problem.x.rows());
    for (Index i = 0; i < problem.x.rows(); ++i) folds[i] = i % 3;
    for (const Validation kind : {Validation::generalized, Validation::k_fold, Validation::leave_one_out}) {
      const auto searching = [kind](const std::vector<Index>& by) {
        return [kind, by](auto x, auto y, const Options& options) {
          return fit_ridge(x, y, options, {{0.1, 10}, kind, 5, kind == Validation::k_fold ? labels(by) : Labels{}});
        };
      };
      EXPECT_LT(relative_error(with_mask(prepare(spoiled.all), spoiled, searching(folds)).scores,
                               without_mask(spoiled.kept, searching(spoiled.of_kept(folds))).scores),
                1e-10)
          << problem.x.rows() << " rows, validation " << static_cast<int>(kind);
    }
  }
}

// Batches are cut from all rows, so the reference has the same rows, with weights of zero.
TEST_P(MaskedCalls, DescentTakesTheStepsOfWeightsOfZero) {
  for (const Index d : {3, 45}) {
    Problem problem = random_problem(300, d, 1, true);
    const Spoiled spoiled(problem);
    for (Index i = 0; i < 300; ++i) problem.weights[i] *= spoiled.keep[i];
    for (const DescentOptions& descent : {DescentOptions{.epochs = 3}, {1e-4, 3, 0, 0, true}, {1e-4, 2, 64}}) {
      const auto descending = [&](auto x, auto y, const Options& options) { return descend(x, y, options, descent); };
      EXPECT_LT(relative_error(with_mask(prepare(spoiled.all), spoiled, descending).coefficients,
                               without_mask(problem, descending).coefficients),
                1e-11);
    }
  }
}

TEST_P(MaskedCalls, AnAccumulatorTakesTheRowsKept) {
  for (const Index n : {8, 500}) {
    const Spoiled spoiled(random_problem(n, 1, 1, true), 0.9);
    Accumulator rows(1);
    with_mask(prepare(spoiled.all), spoiled, [&](auto x, auto y, const Options& options) {
      rows.add(x, y, options.weights, options.device, options.mask);
    });
    EXPECT_EQ(rows.rows(), spoiled.kept.weights.count());
    EXPECT_LT(contract_error(spoiled.kept, rows.solve(), oracle_fit(spoiled.kept)), 1e-13);
  }
}

TEST_P(MaskedCalls, EasyHardAndLongGroupsLeaveTheRowsOut) {
  constexpr Index kRows = 6200;
  for (const bool sorted : {true, false}) {
    Problem problem = random_problem(kRows, 3);
    std::vector<Index> groups(kRows);
    for (Index i = 0; i < kRows; ++i) {
      groups[i] = i >= 200 ? 5 : sorted ? i / 40 : i % 5;
      if (groups[i] == 1) problem.x(i, 2) = 4;
    }
    groups[0] = -1;
    const Spoiled spoiled(problem);
    const auto grouping = [](const std::vector<Index>& by) {
      return [by](auto x, auto y, const Options& options) {
        return fit_groups(x, y, {.labels = labels(by), .statistics = true}, options);
      };
    };
    const GroupFits got = with_mask(prepare(spoiled.all), spoiled, grouping(groups));
    const GroupFits wanted = without_mask(spoiled.kept, grouping(spoiled.of_kept(groups)));
    EXPECT_EQ(element(got.statuses, 0, 0), static_cast<double>(GroupStatus::empty));
    EXPECT_EQ(elements_of(got.statuses.slice_rows(1, 6)), elements_of(wanted.statuses));
    EXPECT_LT(relative_error(elements_of(got.coefficients.slice_rows(1, 6)), elements_of(wanted.coefficients)), 1e-11);
    EXPECT_LT(relative_error(elements_of(got.r_squared.slice_rows(1, 6)), elements_of(wanted.r_squared)), 1e-11);
  }
}

TEST_P(MaskedCalls, AKeptFactorSolvesForTheRowsKept) {
  Problem wide = random_problem(40, 70);
  wide.ridge = 0.5;
  for (const Problem& problem : {random_problem(600, 9), random_problem(200, 4, 10, true), wide}) {
    const Spoiled spoiled(problem);
    const Result got = with_mask(prepare(spoiled.all), spoiled, [](auto x, auto y, const Options& options) {
      return Factorization(x, options).solve(y);
    });
    EXPECT_LT(contract_error(spoiled.kept, got, oracle_fit(spoiled.kept)), kContract) << problem.x.cols();
  }
}

TEST_P(MaskedCalls, AQueuedSolveBlamesOnlyTheRowsKept) {
  Problem hard = random_problem(600, 5);
  hard.x.col(4) = hard.x.col(0) + hard.x.col(1);
  for (const Problem& problem : {random_problem(600, 9, 1, true), hard, random_problem(40, 1000)}) {
    Spoiled spoiled(problem);
    const Integers keep(spoiled.keep, GetParam().memory);
    Call call = prepare(spoiled.all, kStorages[problem.x.cols() == 9 ? 1 : 0]);
    call.options.mask = keep.as_mask();
    const Factorization factor(call.x.view(), call.options);
    QueuedBuffers buffers(random_model(problem.x.cols(), 1), 1, GetParam().memory);
    const auto queue = [&] {
      factor.queued_solve(call.y.view(), {buffers.w.view(), buffers.b.view()}, buffers.status.get());
      return buffers.status.read();
    };
    EXPECT_EQ(queue(), QueuedStatus::ok);
    EXPECT_LT(contract_error(spoiled.kept, buffers.model(), solve(spoiled.kept)), 1e-12) << problem.x.cols();
    spoiled.all.y(spoiled.chosen[5], 0) = NAN;
    call.y.write(spoiled.all.y);
    EXPECT_EQ(queue(), QueuedStatus::bad_y);
  }
}

TEST_P(MaskedCalls, AQueuedGradientBlamesOnlyTheRowsKept) {
  Spoiled spoiled(random_problem(600, 9, 1, true));
  const Integers keep(spoiled.keep, GetParam().memory);
  QueuedBuffers buffers(random_model(9, 1), 600, GetParam().memory);
  const auto queue = [&] {
    Call call = prepare(spoiled.all);
    call.options.mask = keep.as_mask();
    buffers.queue_gradient(call);
    return buffers.status.read();
  };
  EXPECT_EQ(queue(), QueuedStatus::ok);
  EXPECT_LT(buffers.gradient_error(spoiled.kept), 1e-13);
  spoiled.all.y(spoiled.chosen[5], 0) = NAN;
  EXPECT_EQ(queue(), QueuedStatus::bad_y);
}

TEST_P(NarrowLabels, GiveWhatWideOnesDo) {
  const Call call = prepare(random_problem(120, 2));
  const MatrixView x = call.x.view();
  const MatrixView y = call.y.view();
  constexpr std::int32_t kValues[] = {INT32_MAX, -1, INT32_MIN, 0, 7};
  std::vector<std::int32_t> values(120);
  for (Index i = 0; i < 120; ++i) values[i] = kValues[i % 5];
  const std::vector<Index> wide(values.begin(), values.end());
  const Integers narrow(values, GetParam().memory);

  const GroupFits groups = fit_groups(x, y, {.labels = narrow.as_labels()}, call.options);
  EXPECT_EQ(groups.labels, (std::vector<Index>{INT32_MIN, -1, 0, 7, INT32_MAX}));
  EXPECT_EQ(elements_of(groups.coefficients),
            elements_of(fit_groups(x, y, {.labels = labels(wide)}, call.options).coefficients));
  const Integers<std::int32_t> offsets({0, 50, 120}, GetParam().memory);
  EXPECT_EQ(elements_of(fit_groups(x, y, {.offsets = offsets.as_labels()}, call.options).rows),
            (std::vector{50.0, 70.0}));
  EXPECT_EQ(summarize(x, y, call.options, {Covariance::cluster, narrow.as_labels()}).std_errors.coefficients,
            summarize(x, y, call.options, {Covariance::cluster, labels(wide)}).std_errors.coefficients);
  EXPECT_EQ(fit_ridge(x, y, call.options, {{1}, Validation::k_fold, 5, narrow.as_labels()}).fold_scores,
            fit_ridge(x, y, call.options, {{1}, Validation::k_fold, 5, labels(wide)}).fold_scores);
}

}  // namespace
}  // namespace linreg::test::mask_suite
