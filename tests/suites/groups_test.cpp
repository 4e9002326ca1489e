// Each group's answer is what `fit` gives on its rows.
#include <Eigen/QR>
#include <map>
#include <numeric>

#include "support/place.hpp"
#include "support/precise.hpp"

namespace linreg::test::groups_suite {
namespace {

LINREG_SUITE(Groups, all_places());

/// One group's row of a view, wherever that lies.
std::vector<double> row_of(const MatrixView& view, Index group) {
  std::vector<double> values(view.cols);
  const auto* const from = static_cast<const double*>(view.slice_rows(group, 1).data);
  if (view.memory == Memory::device) copy_from_device(values.data(), from, values.size() * sizeof(double));
  if (view.memory == Memory::host) std::copy_n(from, view.cols, values.begin());
  return values;
}

Model model_of(const GroupFits& fits, Index group) {
  return {row_of(fits.coefficients, group), row_of(fits.intercepts, group)};
}

GroupStatus status_of(const GroupFits& fits, Index group) {
  return static_cast<GroupStatus>(row_of(fits.statuses, group)[0]);
}

void expect_same(const std::vector<double>& got, const std::vector<double>& wanted) {
  ASSERT_EQ(got.size(), wanted.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    EXPECT_TRUE(std::isnan(wanted[i]) ? std::isnan(got[i]) : std::abs(got[i] - wanted[i]) <= 1e-9 * wanted[i])
        << got[i] << " for " << wanted[i];
  }
}

/// Groups that are `easy`, and tall enough to be well conditioned, are also held to `oracle_fit`.
void expect_each_as_fit(const GroupFits& got, const Problem& problem, const std::vector<Index>& labels,
                        ElementType type, bool easy = true) {
  std::map<Index, std::vector<Index>> groups;
  for (Index i = 0; i < std::ssize(labels); ++i) groups[labels[i]].push_back(i);
  for (const auto& [label, rows] : groups) {
    SCOPED_TRACE(testing::Message() << "group " << label << " of " << rows.size() << " x " << problem.x.cols());
    const Index g = std::ranges::find(got.labels, label) - got.labels.begin();
    const Problem part = problem.rows(rows);
    const Stored x(part.x, {type}, Memory::host);
    Options options{part.ridge, part.intercept};
    if (part.weights.size() > 0) options.weights = column(part.weights);
    const Summary wanted = summarize(x.view(), col_major(part.y.data(), part.y.rows(), part.y.cols()), options);
    EXPECT_LT(contract_error(part, model_of(got, g), wanted), kContract);
    if (part.x.rows() > 3 * part.x.cols() && easy) {
      const Model exact = oracle_fit(part.stored_as(type, ElementType::f64));
      EXPECT_LT(contract_error(part, model_of(got, g), exact), kContract);
    }
    EXPECT_EQ(row_of(got.ranks, g)[0], wanted.rank);
    EXPECT_EQ(row_of(got.rows, g)[0], rows.size());
    EXPECT_EQ(status_of(got, g), wanted.rank < part.x.cols() ? GroupStatus::rank_deficient : GroupStatus::ok);
    if (got.r_squared.cols == 0) continue;
    expect_same(row_of(got.std_errors, g), wanted.std_errors.coefficients);
    expect_same(row_of(got.intercept_std_errors, g), wanted.std_errors.intercepts);
    expect_same(row_of(got.r_squared, g), wanted.r_squared);
  }
}

TEST_P(Groups, RaggedGroupsAtEveryWidthMatchFit) {
  int turn = 0;
  for (const Index d : {1, 4, 6, 7, 14, 15, 22, 23, 38, 39, 54, 55}) {
    std::vector<Index> offsets{0};
    std::vector<Index> sorted;
    for (const Index size : {3 * d + 5, Index{2}, d, d + 1, d + 2, Index{531}, 4 * d + 30, Index{d == 4 ? 9000 : 64}}) {
      sorted.insert(sorted.end(), size, std::ssize(offsets) - 1);
      offsets.push_back(offsets.back() + size);
    }
    Problem problem = random_problem(offsets.back(), d, d == 4 ? 2 : 1, turn % 2 == 1);
    problem.ridge = turn % 3 == 2 ? 0.7 : 0;
    problem.intercept = turn % 5 != 3;
    const Storage storage = kStorages[turn++ % 4];
    const Call call = prepare(problem, storage, Storage{});
    const StoredLabels held(offsets, GetParam().memory);
    const bool has_gpu = GetParam().kind == DeviceKind::cuda || GetParam().memory == Memory::device;
    const GroupOptions groups{{}, held.labels, d % 4 != 3, has_gpu && d % 2 == 0 ? Memory::device : Memory::host};
    const GroupFits got = fit_groups(call.x.view(), call.y.view(), groups, call.options);
    EXPECT_EQ(got.coefficients.memory, groups.memory);
    expect_each_as_fit(got, problem, sorted, storage.type);
  }
}

TEST_P(Groups, LabelsMayComeInAnyOrder) {
  const Problem problem = random_problem(12'000, 3, 1, true);
  std::vector<Index> mixed(12'000);
  for (Index i = 0; i < 12'000; ++i) mixed[i] = i % 2 == 0 ? INT64_MAX : i % 7 == 0 ? INT64_MIN : i * i % 101 - 50;
  const Call call = prepare(problem, kStorages[1]);
  const GroupFits got =
      fit_groups(call.x.view(), call.y.view(), {StoredLabels(mixed, GetParam().memory).labels}, call.options);
  EXPECT_TRUE(std::ranges::is_sorted(got.labels));
  expect_each_as_fit(got, problem, mixed, ElementType::f64);
}

/// The solution of least norm for three columns, of which the last repeats the first, or else the middle is constant.
Model fit_of_rank_two(const Problem& group, bool repeats) {
  const Model kept = precise_fit({group.x(Eigen::all, std::vector{0, repeats ? 1 : 2}), group.y});
  const std::vector<double>& w = kept.coefficients;
  return {repeats ? std::vector{w[0] / 2, w[1], w[0] / 2} : std::vector{w[0], 0.0, w[1]}, kept.intercepts};
}

TEST_P(Groups, HardGroupsKeepTheContract) {
  Problem problem = random_problem(40L * 48, 3);
  std::vector<Index> sorted;
  for (Index g = 0; g < 48; ++g) {
    sorted.insert(sorted.end(), 40, g);
    auto x = problem.x.middleRows(40 * g, 40);
    const double power = std::pow(10.0, g / 4);
    if (g % 4 == 0) x.col(2) = x.col(0) + x.col(2) / power / power;
    if (g % 4 == 1) x.col(1).array() += power * power / 3;
    if (g % 4 == 2) x.row(0) *= power;
    if (g % 4 == 3) x.col(0) *= std::pow(power, g % 8 == 3 ? 20 : -20);
  }
  const Call call = prepare(problem);
  const GroupFits got = fit_groups(call.x.view(), call.y.view(), {labels(sorted), {}, true}, call.options);
  expect_each_as_fit(got, problem, sorted, ElementType::f64, false);
  for (Index g = 0; g < 48; ++g) {
    SCOPED_TRACE(testing::Message() << "group " << g);
    const Problem group{problem.x.middleRows(40 * g, 40), problem.y.middleRows(40 * g, 40)};
    // In the first two kinds, a column keeps about 100^-level of its length to itself. That is lost in the rounding
    // from level 8 on. Level 7 is near the limit of what is resolved, so there the fit need only suit its rank.
    const Index level = g % 4 < 2 ? g / 4 : 0;
    const double rank = row_of(got.ranks, g)[0];
    EXPECT_TRUE(rank == (level < 7 ? 3 : 2) || (level == 7 && rank == 3)) << rank;
    const Model wanted = rank == 3 ? precise_fit(group) : fit_of_rank_two(group, g % 4 == 0);
    EXPECT_LT(contract_error(group, model_of(got, g), wanted), kContract);
  }
}

/// Groups of 12 points in space. `place(g, points)` moves each from the unit cube, in which y is smooth.
Problem stencils(Index count, bool weighted, bool intercept, const std::function<void(Index, Matrix&)>& place) {
  Problem problem = random_problem(12 * count, 3, 1, weighted);
  problem.intercept = intercept;
  std::mt19937_64 random(2);
  for (Index g = 0; g < count; ++g) {
    Matrix points = random_matrix(12, 3, random);
    problem.y.middleRows(12 * g, 12) = points * Eigen::Vector3d(1, 2, 3) + points.col(0).cwiseAbs2();
    place(g, points);
    problem.x.middleRows(12 * g, 12) = points;
  }
  return problem;
}

Matrix rotation(Index seed) {
  std::mt19937_64 random(seed);
  return random_matrix(3, 3, random).householderQr().householderQ();
}

std::vector<Index> in_twelves(const Problem& problem) {
  std::vector<Index> sorted(problem.x.rows());
  for (Index i = 0; i < std::ssize(sorted); ++i) sorted[i] = i / 12;
  return sorted;
}

Problem twelve_of(const Problem& problem, Index group) {
  std::vector<Index> rows(12);
  std::iota(rows.begin(), rows.end(), 12 * group);
  return problem.rows(rows);
}

TEST_P(Groups, SkewedStencilsKeepTheContract) {
  for (const int turn : {0, 1, 2, 3}) {
    const Problem problem = stencils(35, turn % 2 == 1, turn < 2, [&](Index g, Matrix& points) {
      points.col(2) *= std::pow(10, -(g % 7));
      points = points * rotation(g);
      points.rowwise() += std::pow(turn < 2 ? 30 : 3, g / 7) * Eigen::RowVector3d(0.3, -1, 0.7);
    });
    const Call call = prepare(problem, {ElementType::f64, kStorages[turn].layout});
    const GroupFits got = fit_groups(call.x.view(), call.y.view(), {labels(in_twelves(problem))}, call.options);
    for (Index g = 0; g < 35; ++g) {
      const Problem group = twelve_of(problem, g);
      EXPECT_EQ(row_of(got.ranks, g)[0], 3) << turn << ", group " << g;
      EXPECT_LT(contract_error(group, model_of(got, g), precise_fit(group)), kContract) << turn << ", group " << g;
    }
  }
}

// The solution of least norm lies in the plane, so it is the fit on coordinates along the plane, turned back.
TEST_P(Groups, FlatStencilsGetTheSolutionOfLeastNorm) {
  for (const int turn : {0, 1, 2, 3}) {
    const auto axes = [](Index g) { return g % 3 == 0 ? Matrix(Matrix::Identity(3, 3)) : rotation(g); };
    const Problem problem = stencils(21, turn % 2 == 1, turn < 2, [&](Index g, Matrix& points) {
      points.col(2).setConstant(turn < 2 && g % 2 == 0 ? 0.7 : 0);
      points = points * axes(g);
    });
    const Call call = prepare(problem);
    const GroupFits got = fit_groups(call.x.view(), call.y.view(), {labels(in_twelves(problem))}, call.options);
    for (Index g = 0; g < 21; ++g) {
      const Problem group = twelve_of(problem, g);
      Problem in_plane = group;
      in_plane.x = group.x * axes(g).topRows(2).transpose();
      Model wanted = precise_fit(in_plane);
      const Vector w = axes(g).topRows(2).transpose() * Vector::Map(wanted.coefficients.data(), 2);
      wanted.coefficients.assign(w.begin(), w.end());
      EXPECT_EQ(row_of(got.ranks, g)[0], 2) << turn << ", group " << g;
      EXPECT_EQ(status_of(got, g), GroupStatus::rank_deficient);
      EXPECT_LT(contract_error(group, model_of(got, g), wanted), kContract) << turn << ", group " << g;
    }
  }
}

TEST_P(Groups, StencilsNearTheLimitOfTheRankRuleMatchFit) {
  for (const bool intercept : {true, false}) {
    const Problem problem = stencils(96, false, intercept, [&](Index g, Matrix& points) {
      const double power = std::pow(10.0, g / 8);
      const Index kind = g % 8;
      points.col(2) *= kind == 0 ? 0.1 / power : 0;
      if (kind == 1) points = (3 * points).array().round();
      if (kind == 1) points.col(2) = power * points.col(0) - points.col(1);
      if (kind == 2) points.col(2) = 0.3 * points.col(0) + points.col(1) / power / power;
      if (kind == 3) points.col(1).setZero();
      if (kind != 1 && kind != 2) points = points * rotation(g);
      if (kind == 4 && intercept) points.array() += power / 100;
      if (kind == 5) points = points.cast<float>().cast<double>();
      if (kind == 6) points.col(g % 3) *= std::sqrt(power);
      if (kind == 7) points(5, 0) += 0.1 / power;  // One point leaves the plane.
    });
    const Call call = prepare(problem);
    const std::vector<Index> sorted = in_twelves(problem);
    const GroupFits got = fit_groups(call.x.view(), call.y.view(), {labels(sorted)}, call.options);
    expect_each_as_fit(got, problem, sorted, ElementType::f64, false);
  }
}

TEST_P(Groups, TinyGroupsOfAnySizeMatchFitWhateverTheirNeighbours) {
  for (const Index d : {2, 5, 13}) {
    std::vector<Index> sorted;
    for (Index g = 0; g < 27; ++g) sorted.insert(sorted.end(), g == 9 ? 128 : 1 + g * g % 29, g);
    const Problem problem =
        random_problem(std::ssize(sorted), d, 2, d == 2).stored_as(kStorages[d % 4].type, ElementType::f64);
    const Call call = prepare(problem, kStorages[d % 4], Storage{});
    const GroupFits got = fit_groups(call.x.view(), call.y.view(), {labels(sorted)}, call.options);
    expect_each_as_fit(got, problem, sorted, kStorages[d % 4].type, false);
    // Group 0 has one row. Joining it to the next moves all others to another lane.
    sorted[0] = 1;
    const GroupFits moved = fit_groups(call.x.view(), call.y.view(), {labels(sorted)}, call.options);
    for (Index g = 2; g < 27; ++g) EXPECT_EQ(row_of(moved.coefficients, g - 1), row_of(got.coefficients, g)) << g;
  }
}

TEST_P(Groups, RelationsThatF32HasRoundedMatchFit) {
  std::mt19937_64 random(3);
  for (const auto& [n, d, rank] : {std::array<Index, 3>{12, 3, 2}, {5, 10, 2}, {20, 7, 4}}) {
    Problem problem = random_problem(20 * n, d, 1, d == 7);
    std::vector<Index> sorted;
    for (Index g = 0; g < 20; ++g) {
      problem.x.middleRows(g * n, n) = random_matrix(n, rank, random) * random_matrix(rank, d, random);
      problem.x.middleRows(g * n, n).array() += static_cast<double>(g % 3);
      auto x = problem.x.middleRows(g * n, n);
      if (g % 4 == 1) x.col(0) = 3 - (x.col(1) + x.col(2)).array();
      if (g % 4 == 2) x.col(0) = 0.3 * x.col(1) + 0.7 * x.col(2);
      sorted.insert(sorted.end(), n, g);
    }
    problem = problem.stored_as(ElementType::f32, ElementType::f64);
    const Call call = prepare(problem, {ElementType::f32}, Storage{});
    const GroupFits got = fit_groups(call.x.view(), call.y.view(), {labels(sorted)}, call.options);
    expect_each_as_fit(got, problem, sorted, ElementType::f32, false);
    EXPECT_EQ(row_of(got.ranks, 0)[0], rank);
  }
}

TEST_P(Groups, ManyTargetsMatchFitAtAnyShapeAndRank) {
  int turn = 0;
  for (const auto& [d, k] : {std::pair<Index, Index>{1, 9}, {4, 300}, {4, 13}, {14, 3}, {15, 70}, {21, 100}}) {
    std::vector<Index> sorted;
    Index group = 0;
    for (const Index size : {Index{1}, Index{3}, d, d + 1, d + 2, d + 3, d + 9, Index{70}, Index{150}})
      sorted.insert(sorted.end(), size, group++);
    const Storage storage = kStorages[turn % 4];
    Problem problem = random_problem(std::ssize(sorted), d, k, turn % 2 == 1);
    const Index repeating = std::ranges::find(sorted, 6) - sorted.begin();
    problem.x.col(d - 1).segment(repeating, d + 9) = problem.x.col(0).segment(repeating, d + 9);
    problem.y.col(1).array() += 1e6;
    problem.y.col(2).setZero();
    if (turn % 2 == 1) problem.weights[repeating] = problem.weights[repeating + d + 9] = 0;
    problem.ridge = turn == 2 ? 0.7 : 0;
    problem.intercept = turn++ != 4;
    problem = problem.stored_as(storage.type);
    const Call call = prepare(problem, storage);
    const GroupFits got = fit_groups(call.x.view(), call.y.view(), {labels(sorted)}, call.options);
    expect_each_as_fit(got, problem, sorted, storage.type, false);
  }
}

TEST_P(Groups, ABadValueAmongManyTargetsSpoilsOnlyItsGroup) {
  for (const auto& [n, d] : {std::pair<Index, Index>{6, 3}, {50, 3}, {6, 20}}) {
    Problem problem = random_problem(3 * n, d, 40, true);
    problem.y(n - 1, 39) = NAN;
    problem.y(n, 0) = INFINITY;
    problem.weights[n] = 0;
    const std::vector<Index> offsets{0, n, 2 * n, 3 * n};
    const Call call = prepare(problem);
    const GroupFits got = fit_groups(call.x.view(), call.y.view(), {.offsets = labels(offsets)}, call.options);
    for (Index g = 0; g < 3; ++g) EXPECT_EQ(status_of(got, g) == GroupStatus::bad_data, g < 2) << n << ", " << g;
  }
}

TEST_P(Groups, ABadGroupAffectsNoOther) {
  Problem problem = random_problem(120, 2, 1, true);
  const std::vector<Index> offsets{0, 0, 20, 40, 60, 80, 100, 120, 120};
  const auto run = [&] {
    const Call call = prepare(problem);
    return fit_groups(call.x.view(), call.y.view(), {.offsets = labels(offsets)}, call.options);
  };
  const GroupFits clean = run();
  problem.x(39, 1) = NAN;
  problem.weights[59] = -1;
  problem.weights.segment(60, 20).setZero();
  problem.x.middleRows(80, 20) *= 1e-200;
  problem.y.middleRows(80, 20) *= 1e200;
  const GroupFits got = run();
  using enum GroupStatus;
  const std::vector wanted{empty, ok, bad_data, bad_data, empty, overflow, ok, empty};
  for (Index g = 0; g < 8; ++g) {
    EXPECT_EQ(status_of(got, g), wanted[g]) << g;
    EXPECT_EQ(row_of(got.coefficients, g) == row_of(clean.coefficients, g), wanted[g] == ok) << g;
    EXPECT_EQ(std::isnan(row_of(got.intercepts, g)[0]), wanted[g] != ok) << g;
  }
}

TEST_P(Groups, BadGroupingsAreRefused) {
  const Call call = prepare(random_problem(10, 1));
  const auto by_offsets = [&](const std::vector<Index>& offsets) {
    return [&, offsets] { (void)fit_groups(call.x.view(), call.y.view(), {.offsets = labels(offsets)}, call.options); };
  };
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "from 0 to 10", by_offsets({0, 5, 11})));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "offset 2 is below", by_offsets({0, 7, 5, 10})));
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "either", by_offsets({})));
  const std::vector<Index> few(9);
  EXPECT_TRUE(refuses(ErrorCode::invalid_argument, "9 labels",
                      [&] { (void)fit_groups(call.x.view(), call.y.view(), {labels(few)}); }));
}

}  // namespace
}  // namespace linreg::test::groups_suite
