// Absorbed categories, against the same model with a dummy for each level.
#include <linreg/linreg.h>

#include "support/place.hpp"

namespace linreg::test::absorb_suite {
namespace {

LINREG_SUITE(Absorb, main_places());
LINREG_SUITE(AbsorbKernels, all_places());

using Columns = std::vector<std::vector<Index>>;

/// Labels from 0 in no order. Each level has at least two rows.
std::vector<Index> shuffled_labels(Index n, Index levels, unsigned seed) {
  std::vector<Index> labels(n);
  for (Index i = 0; i < n; ++i) labels[i] = i % levels;
  std::ranges::shuffle(labels, std::mt19937_64(seed));
  return labels;
}

/// Each level but the first of each category gets a dummy, after the columns of X.
Problem with_dummies(Problem problem, const Columns& categories) {
  for (const std::vector<Index>& labels : categories) {
    const Index left = problem.x.cols() - 1;
    problem.x.conservativeResizeLike(Matrix::Zero(problem.x.rows(), left + 1 + std::ranges::max(labels)));
    for (Index i = 0; i < problem.x.rows(); ++i) {
      if (labels[i] > 0) problem.x(i, left + labels[i]) = 1;
    }
  }
  return problem;
}

/// The first d of each target's values.
std::vector<double> leading(const std::vector<double>& values, Index d, Index k) {
  const Matrix top = Matrix::Map(values.data(), std::ssize(values) / k, k).topRows(d);
  return {top.data(), top.data() + top.size()};
}

struct Panel {
  Panel(Call prepared, const Columns& categories, Memory memory) : call(std::move(prepared)) {
    for (const std::vector<Index>& labels : categories)
      call.options.absorb.push_back(held.emplace_back(labels, memory).labels);
  }
  [[nodiscard]] Result fitted() const { return fit(call.x.view(), call.y.view(), call.options); }
  [[nodiscard]] Summary summary(const SummaryOptions& wanted = {}) const {
    return summarize(call.x.view(), call.y.view(), call.options, wanted);
  }
  [[nodiscard]] Matrix predictions(const Model& model) const {
    const Stored out(Matrix::Zero(call.y.view().rows, call.y.view().cols), {}, call.x.view().memory);
    predict(call.x.view(), call.options.absorb, model, out.view(), call.options.device);
    return out.read();
  }

  Call call;
  std::vector<StoredLabels> held;
};

TEST_P(AbsorbKernels, CoefficientsAndPredictionsAreThoseOfDummies) {
  constexpr Index kRows = 301;
  const Columns all{shuffled_labels(kRows, 2, 1), shuffled_labels(kRows, 17, 2), shuffled_labels(kRows, 5, 3)};
  Index turn = 0;
  for (const Storage storage : kStorages) {
    const Index d = std::array{15, 3, 8, 1}[turn];
    const Index k = 1 + turn % 2;
    const Columns categories(all.begin(), all.begin() + 1 + turn % 3);
    const Problem problem = random_problem(kRows, d, k, turn++ < 2).stored_as(storage.type);
    const Problem dummies = with_dummies(problem, categories);
    const Model wanted = oracle_fit(dummies);
    const Panel panel(prepare(problem, storage), categories, GetParam().memory);
    const Result got = panel.fitted();
    EXPECT_EQ(got.device, GetParam().kind);
    EXPECT_LT(relative_error(got.coefficients, leading(wanted.coefficients, d, k)), 1e-12) << storage;
    EXPECT_TRUE(panel.predictions(got).isApprox(oracle_predict(dummies.x, wanted), 1e-12)) << storage;
  }
}

TEST_P(Absorb, StatisticsAreThoseOfDummies) {
  constexpr Index kRows = 200;
  const Columns categories{shuffled_labels(kRows, 12, 1), shuffled_labels(kRows, 4, 2)};
  const std::vector<Index> clusters = shuffled_labels(kRows, 30, 3);
  const std::vector<Index> others = shuffled_labels(kRows, 50, 4);
  const Problem problem = random_problem(kRows, 3, 2, true);
  const Problem dummies = with_dummies(problem, categories);
  const Panel panel(prepare(problem), categories, GetParam().memory);
  const auto summary_of = [&](const Matrix& x, const SummaryOptions& wanted) {
    return summarize(col_major(x.data(), kRows, x.cols()), col_major(problem.y.data(), kRows, 2),
                     {.weights = column(problem.weights), .device = Device::cpu()}, wanted);
  };
  const Summary effects_alone = summary_of(dummies.x.rightCols(14), {});
  for (const SummaryOptions& wanted :
       std::vector<SummaryOptions>{{},
                                   {Covariance::hc1},
                                   {Covariance::cluster, labels(clusters)},
                                   {Covariance::cluster, labels(clusters), 0.95, labels(others)},
                                   {Covariance::hac}}) {
    const Summary got = panel.summary(wanted);
    const Summary full = summary_of(dummies.x, wanted);
    EXPECT_EQ(got.df_residual, full.df_residual);
    EXPECT_EQ(got.df_test, full.df_test);
    EXPECT_LT(relative_error(got.std_errors.coefficients, leading(full.std_errors.coefficients, 3, 2)), 1e-10);
    for (const auto member : {&Summary::r_squared, &Summary::adjusted_r_squared, &Summary::aic})
      EXPECT_LT(relative_error(got.*member, full.*member), 1e-11);
    EXPECT_NEAR(got.within_r_squared[1], 1 - full.residual_squares[1] / effects_alone.residual_squares[1], 1e-11);
    EXPECT_NEAR(covariance(got, 1)[0], std::pow(got.std_errors.coefficients[3], 2), 1e-12 * covariance(got, 1)[0]);
    EXPECT_NE(table(got).find("within"), std::string::npos);
  }
}

TEST_P(Absorb, SingletonsAndMaskedRowsDoNotCount) {
  constexpr Index kCore = 60;
  Columns categories{shuffled_labels(kCore, 6, 1), shuffled_labels(kCore, 3, 2)};
  Problem problem = random_problem(kCore + 5, 2);
  const Summary wanted = Panel(prepare({problem.x.topRows(kCore), problem.y.topRows(kCore)}), categories, Memory::host)
                             .summary({Covariance::hc1});
  // A chain of three that unravels from its end, a row alone in both, and one that the mask leaves out.
  categories[0].insert(categories[0].end(), {6, 6, Index{1} << 60, -7, 99});
  categories[1].insert(categories[1].end(), {0, 3, 3, 4, 99});
  const Matrix y = problem.y;
  problem.x(kCore + 4, 0) = NAN;
  std::vector<std::uint8_t> keep(kCore + 5, 1);
  keep.back() = 0;
  Panel panel(prepare(problem), categories, GetParam().memory);
  panel.call.options.mask = mask(keep);
  const Summary got = panel.summary({Covariance::hc1});
  EXPECT_EQ(std::tuple(got.rows, got.singletons, got.rows_of_weight_zero), std::tuple(kCore, 4, 1));
  EXPECT_LT(relative_error(got.std_errors.coefficients, wanted.std_errors.coefficients), 1e-12);
  EXPECT_LT(relative_error(got.r_squared, wanted.r_squared), 1e-12);
  EXPECT_EQ(got.effects[1].levels, (std::vector<Index>{0, 1, 2, 3, 4}));

  for (std::vector<Index>& labels : categories) labels = {labels.begin() + kCore, labels.end() - 1};
  const Panel singletons(prepare({problem.x.middleRows(kCore, 4), y.middleRows(kCore, 4)}), categories, Memory::host);
  EXPECT_TRUE(singletons.predictions(got).isApprox(y.middleRows(kCore, 4), 1e-13));
}

TEST_P(Absorb, OffsetsOfLevelsAndExtremeUnitsCostNoDigits) {
  constexpr Index kRows = 400;
  const Columns categories{shuffled_labels(kRows, 20, 1), shuffled_labels(kRows, 7, 2)};
  Problem problem = random_problem(kRows, 2);
  problem.x = on_grid(problem.x, 12);
  problem.y = on_grid(problem.y, 12);
  const std::vector<double> wanted = leading(oracle_fit(with_dummies(problem, categories)).coefficients, 2, 1);
  for (Index i = 0; i < kRows; ++i) {
    problem.x(i, 0) += 1.7e9 + 3e7 * static_cast<double>(categories[1][i]);
    problem.y(i, 0) += 1e9 * static_cast<double>(categories[0][i]) - 1e8 * static_cast<double>(categories[1][i]);
  }
  for (const double unit : {1.0, 0x1p600, 0x1p-600}) {
    const Panel panel(prepare({problem.x * unit, problem.y * unit}), categories, GetParam().memory);
    EXPECT_LT(relative_error(panel.fitted().coefficients, wanted), 1e-13) << unit;
  }
}

TEST_P(Absorb, APoorlyConnectedPanelConvergesAndShowsWhatItExplains) {
  // Firms lie on a line, and only one worker links each to the next.
  constexpr Index kFirms = 40;
  constexpr Index kRows = 8 * kFirms;
  Columns categories(2);
  for (Index i = 0; i < kRows; ++i) {
    categories[0].push_back(i / 4);
    categories[1].push_back(std::min(kFirms - 1, (i + 1) / 8));
  }
  std::mt19937_64 random(1);
  const Matrix effects = 1000 * random_matrix(kRows, 2, random);
  for (const Storage storage : {Storage{}, Storage{ElementType::f32}}) {
    Problem problem = random_problem(kRows, 4);
    for (Index i = 0; i < kRows; ++i) {
      problem.x(i, 2) = effects(categories[0][i], 0) + effects(categories[1][i], 1);
      problem.x(i, 3) = problem.x(i, 1) + effects(categories[1][i], 0) / 100;
    }
    problem = problem.stored_as(storage.type);
    const Model wanted = oracle_fit(with_dummies({problem.x.leftCols(2), problem.y}, categories));
    const Result got = Panel(prepare(problem, storage), categories, GetParam().memory).fitted();
    EXPECT_EQ(got.rank, 2) << storage;
    ASSERT_EQ(got.dependencies.size(), 2U);
    EXPECT_EQ(got.dependencies[0].columns, std::vector<Index>{2});
    EXPECT_EQ(got.dependencies[1].columns, (std::vector<Index>{1, 3}));
    EXPECT_EQ(got.coefficients[2], 0);
    EXPECT_LT(relative_error({got.coefficients[0], got.coefficients[1] + got.coefficients[3]},
                             leading(wanted.coefficients, 2, 1)),
              storage.type == ElementType::f32 ? 1e-5 : 1e-11);
  }
}

TEST_P(Absorb, OneHugeLevelDoesNotHideTheRest) {
  constexpr Index kRows = 200;
  const Columns categories{shuffled_labels(kRows, 50, 1), shuffled_labels(kRows, 3, 2)};
  const auto fit_with = [&](double value) {
    Problem problem = random_problem(kRows, 2);
    for (Index i = 0; i < kRows; ++i) problem.x(i, 0) = categories[0][i] == 3 ? value : problem.x(i, 0);
    return Panel(prepare(problem, {ElementType::f32}), categories, GetParam().memory).fitted().coefficients;
  };
  EXPECT_LT(relative_error(fit_with(1e15), fit_with(0)), 1e-12);
}

TEST_P(Absorb, ARidgeSparesTheEffects) {
  constexpr Index kRows = 90;
  const Columns categories{shuffled_labels(kRows, 9, 1)};
  Problem problem = random_problem(kRows, 3);
  problem.ridge = 5;
  problem.intercept = false;
  Problem within = problem;
  const Problem dummies = with_dummies({Matrix(kRows, 0), problem.x}, categories);
  within.x -= oracle_predict(dummies.x, oracle_fit(dummies));
  const Panel panel(prepare(problem), categories, GetParam().memory);
  const Result got = panel.fitted();
  EXPECT_LT(relative_error(got.coefficients, oracle_fit(within).coefficients), 1e-12);
  EXPECT_EQ(got.intercepts[0], 0);
  EXPECT_NEAR(panel.predictions(got).mean(), problem.y.mean(), 1e-12 * problem.y.norm());
}

TEST_P(Absorb, RowsInSeveralBlocksGiveTheSameFit) {
  constexpr Index kRows = 500;
  const Index times = GetParam().kind == DeviceKind::cpu ? 60 : 20;
  Columns categories{shuffled_labels(kRows, 50, 1), shuffled_labels(kRows, 3, 2)};
  const Problem problem = random_problem(kRows, 12, 1, true);
  const Summary wanted =
      Panel(prepare(problem), categories, Memory::host).summary({Covariance::cluster, labels(categories[0])});
  std::vector<Index> rows(kRows * times);
  for (Index i = 0; i < kRows * times; ++i) rows[i] = i % kRows;
  for (std::vector<Index>& labels : categories) {
    for (Index i = kRows; i < kRows * times; ++i) labels.push_back(labels[rows[i]]);
  }
  Panel panel(prepare(problem.rows(rows)), categories, GetParam().memory);
  panel.call.x = Stored(problem.rows(rows).x, {}, Memory::host);  // A GPU then streams it.
  if (GetParam().kind == DeviceKind::cuda) panel.call.options.device = Device::cuda(0, nullptr, 1 << 20);
  const Summary got = panel.summary({Covariance::cluster, panel.call.options.absorb[0]});
  EXPECT_LT(relative_error(got.coefficients, wanted.coefficients), 1e-12);
  // The units are nested in the clusters, which leaves 12 coefficients and 3 effects.
  const auto correction = [](const Summary& of) {
    return static_cast<double>(of.rows - 1) / static_cast<double>(of.rows - 15);
  };
  EXPECT_NEAR(std::pow(got.std_errors.coefficients[0] / wanted.std_errors.coefficients[0], 2),
              correction(got) / correction(wanted), 1e-10);
  const Matrix predictions = panel.predictions(got);
  EXPECT_TRUE(predictions.bottomRows(kRows).isApprox(predictions.topRows(kRows), 1e-14));
}

TEST_P(Absorb, WhatCannotBeDoneIsRefused) {
  constexpr auto kArgument = ErrorCode::invalid_argument;
  const Columns categories{shuffled_labels(20, 4, 1)};
  Problem problem = random_problem(20, 2);
  const Panel panel(prepare(problem), categories, GetParam().memory);
  const Summary got = panel.summary();
  const Stored out(Matrix::Zero(20, 2), {}, Memory::host);
  EXPECT_TRUE(refuses(kArgument, "HC3", [&] { (void)panel.summary({Covariance::hc3}); }));
  EXPECT_TRUE(refuses(kArgument, "cannot absorb",
                      [&] { (void)fit_ridge(panel.call.x.view(), panel.call.y.view(), panel.call.options); }));
  EXPECT_TRUE(
      refuses(kArgument, "cannot absorb", [&] { (void)Factorization(panel.call.x.view(), panel.call.options); }));
  EXPECT_TRUE(
      refuses(kArgument, "absorbed effects", [&] { predict(panel.call.x.view(), got, out.view().slice_cols(0, 1)); }));
  EXPECT_TRUE(refuses(kArgument, "absorbed effects",
                      [&] { intervals(panel.call.x.view(), got, Interval::confidence, 0.9, out.view()); }));
  Columns others = categories;
  others[0][7] = 4;
  EXPECT_TRUE(refuses(ErrorCode::invalid_data, "row 7 has the label 4",
                      [&] { (void)Panel(prepare(problem), others, GetParam().memory).predictions(got); }));
  problem.x(7, 1) = INFINITY;
  for (const Columns& columns : {categories, others}) {  // In the second, that row is a singleton.
    EXPECT_TRUE(refuses(ErrorCode::invalid_data, "infinite at row 7, column 1",
                        [&] { (void)Panel(prepare(problem), columns, GetParam().memory).fitted(); }));
  }
  others[0].pop_back();
  EXPECT_TRUE(refuses(kArgument, "19 labels", [&] { (void)Panel(prepare(problem), others, Memory::host).fitted(); }));
}

TEST(AbsorbInC, TheEffectsCanBeReadAndPredictWith) {
  const double x[] = {1, 2, 4, 1, 3, 7};
  const double y[] = {12, 14, 18, -3, 1, 9};  // 2 x + 10, and then 2 x - 5.
  const std::int32_t units[] = {8, 8, 8, -1, -1, -1};
  const linreg_labels absorb = linreg_labels32(units, 6, LINREG_HOST);
  linreg_options options{};
  options.size = sizeof options;
  options.absorb = &absorb;
  options.absorb_count = 1;
  linreg_result* result = nullptr;
  ASSERT_EQ(linreg_fit(linreg_col_major(x, 6, 1), linreg_col_major(y, 6, 1), &options, &result), LINREG_OK);
  linreg_model model{};
  linreg_effects effects{};
  EXPECT_EQ(linreg_get_model(result, &model), LINREG_INVALID_ARGUMENT);
  ASSERT_EQ(linreg_get_absorbed_model(result, &model, &effects, 1), LINREG_OK);
  EXPECT_EQ(std::vector(effects.levels, effects.levels + effects.count), (std::vector<Index>{-1, 8}));
  EXPECT_LT(relative_error({model.coefficients[0], model.intercepts[0], effects.values[0], effects.values[1]},
                           {2, 2.5, -7.5, 7.5}),
            1e-14);
  std::vector<double> out(6);
  EXPECT_EQ(
      linreg_predict_absorbed(linreg_col_major(x, 6, 1), model, &effects, linreg_col_major(out.data(), 6, 1), &options),
      LINREG_OK);
  EXPECT_LT(relative_error(out, {y, y + 6}), 1e-14);
  linreg_result_free(result);
}

}  // namespace
}  // namespace linreg::test::absorb_suite
