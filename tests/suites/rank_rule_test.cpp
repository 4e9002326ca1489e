// The rank rule keeps what the data determines, drops what only rounding broke, and refuses what f64 cannot decide.
#include <Eigen/Eigenvalues>
#include <iomanip>
#include <nlohmann/json.hpp>

#include "support/exact.hpp"
#include "support/place.hpp"
#include "support/precise.hpp"

namespace linreg::test::rank_rule_suite {
namespace {

/// The result of a call, or nothing if it was refused as too hard for f64, with a column named.
std::optional<Result> unless_refused(const std::function<Result()>& call) {
  try {
    return call();
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).starts_with("f64 cannot resolve this fit: column")) << error.what();
    return std::nullopt;
  }
}

class RankRule : public PlaceTest {
 protected:
  void add(Accumulator& stream, const Problem& problem, ElementType type) const {
    const Call call = prepare(problem, {type}, Storage{});
    stream.add(call.x.view(), call.y.view(), call.options.weights, device_);
  }

  [[nodiscard]] Result streamed(const Problem& problem, ElementType type) const {
    Accumulator stream(problem.x.cols());
    add(stream, problem, type);
    return Accumulator::load(stream.save()).solve({problem.ridge, problem.intercept});
  }

  [[nodiscard]] Result grouped(const Problem& problem, ElementType type) const {
    const Call call = prepare(problem, {type}, Storage{});
    const std::vector<Index> offsets{0, problem.x.rows()};
    const GroupFits fits = fit_groups(call.x.view(), call.y.view(), {.offsets = labels(offsets)}, call.options);
    const auto values = [](const MatrixView& view) { return static_cast<const double*>(view.data); };
    if (static_cast<GroupStatus>(*values(fits.statuses)) == GroupStatus::bad_data) {
      (void)solve(problem, {type}, Storage{});
      ADD_FAILURE() << "a group was refused that `fit` takes";
    }
    Result result;
    result.coefficients.assign(values(fits.coefficients), values(fits.coefficients) + problem.x.cols());
    result.intercepts = {*values(fits.intercepts)};
    result.rank = static_cast<Index>(*values(fits.ranks));
    return result;
  }
};
INSTANTIATE_TEST_SUITE_P(, RankRule, testing::ValuesIn(main_places()), testing::PrintToStringParamName());

TEST_P(RankRule, RealTermsAreKeptByEveryKindOfFit) {
  const nlohmann::json cases = read_json(own_data("rank-cases.json"));
  ASSERT_EQ(cases.size(), 9);
  for (const auto& item : cases.items()) {
    SCOPED_TRACE(item.key());
    const nlohmann::json& entry = item.value();
    const Problem problem = to_problem(entry);
    const ElementType type = type_of(entry);
    const auto check = [&](bool may_refuse, double tolerance, const std::function<Result()>& call) {
      const std::optional<Result> got = unless_refused(call);
      ASSERT_TRUE(got || may_refuse);
      if (!got) return;
      EXPECT_LT(contract_error(problem, *got, to_model(entry.at("expected"))), tolerance);
      EXPECT_EQ(got->rank, entry.at("expected").at("rank").get<Index>());
    };
    const bool may_refuse = entry.value("may_refuse", false);
    check(may_refuse, kContract, [&] { return solve(problem, {type}); });
    check(may_refuse, kContract, [&] { return solve(problem, {ElementType::f64, Layout::col_major}); });
    check(may_refuse, kContract, [&] { return grouped(problem, type); });
    check(may_refuse, kContract, [&]() -> Result {
      const Call call = prepare(problem, {type});
      return summarize(call.x.view(), call.y.view(), call.options);
    });
    const Index times = 40'000 / problem.x.size() + 1;  // Small inputs take a path of their own.
    Problem many = problem.repeated(times);
    many.ridge *= static_cast<double>(times);
    check(may_refuse, kContract, [&] { return solve(many, {type}); });
    // A stream has the accuracy of QR, whose error is the roundoff times a condition of up to 1e7 in f32, and 1e13 in
    // f64. It has no rows to test a relation in, so it may refuse where one row dwarfs the rest.
    const bool is_single = type == ElementType::f32;
    check(!is_single, is_single ? 1e-9 : 1e-3, [&] { return streamed(problem, type); });
  }
}

/// Matrices with one relation that holds but for the rounding of arithmetic in this type.
template <class T>
std::map<std::string, Matrix> rounded_relations() {
  using Values = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic>;
  std::mt19937_64 random(5);
  const auto uniform = [&](Index columns) -> Values { return random_matrix(700, columns, random).cast<T>(); };
  const auto standardised = [](const Values& values) -> Values {
    const Values centred = values.rowwise() - values.colwise().mean();
    return centred.rowwise() / centred.square().colwise().mean().sqrt();
  };
  const Values parts = uniform(6).abs();
  Values degrees = 20 + 30 * uniform(2);
  degrees.col(1) = degrees.col(0) * static_cast<T>(1.8) + 32;
  Values sums = 1 + uniform(3);
  sums.col(2) = sums.col(0) + sums.col(1);
  const std::map<std::string, Values> found{
      {"shares", parts.colwise() / parts.rowwise().sum()},
      {"Celsius and Fahrenheit", degrees},
      {"layer normalisation", standardised(uniform(24).transpose()).transpose()},
      {"standardised sums", standardised(sums)},
  };
  std::map<std::string, Matrix> widened;
  for (const auto& [name, values] : found) widened[name] = values.template cast<double>();
  return widened;
}

/// The coefficients by the pseudo-inverse of the centred Gram matrix, with its least eigenvalue taken as zero.
Vector without_the_least_direction(const Problem& problem) {
  const Matrix centred = problem.x.rowwise() - problem.x.colwise().mean();
  const Eigen::SelfAdjointEigenSolver<Matrix> eigen(centred.transpose().lazyProduct(centred));
  const Index rank = centred.cols() - 1;
  const Matrix kept = eigen.eigenvectors().rightCols(rank);
  const Vector cross = centred.transpose().lazyProduct(problem.y);
  return kept * (kept.transpose() * cross).cwiseQuotient(eigen.eigenvalues().tail(rank));
}

TEST_P(RankRule, RelationsThatOnlyRoundingBrokeGiveTheFitOfLeastNorm) {
  const auto check = [&](const std::map<std::string, Matrix>& relations, ElementType type) {
    for (const auto& [name, x] : relations) {
      const Problem problem{x, random_problem(x.rows(), 1).y};
      const std::vector<Result> results{solve(problem, {type}, Storage{}), grouped(problem, type),
                                        streamed(problem, type)};
      const Vector wanted = without_the_least_direction(problem);
      for (const Result& got : results) {
        EXPECT_EQ(got.rank, x.cols() - 1) << name;
        EXPECT_LT(relative_error(got.coefficients, {wanted.begin(), wanted.end()}), 1e-4) << name;
      }
    }
  };
  check(rounded_relations<float>(), ElementType::f32);
  check(rounded_relations<float>(), ElementType::f64);
  check(rounded_relations<double>(), ElementType::f64);
}

TEST_P(RankRule, ARidgeThatOutweighsRoundingFitsTheGivenValuesAtEverySize) {
  for (const auto& [n, d] : {std::pair<Index, Index>{40, 6}, {9000, 6}, {12, 12}, {10, 30}}) {
    SCOPED_TRACE(testing::Message() << n << " x " << d);
    Problem problem = random_problem(n, 3);
    const Matrix mixed = (problem.x * random_problem(3, d).x).rowwise().normalized();
    problem.x = mixed.cast<float>().cast<double>();
    problem.ridge = 1e-4 * static_cast<double>(n);
    const std::vector<double> wanted = precise_fit(problem).coefficients;
    const auto check = [&](const char* kind, const Result& got) {
      EXPECT_EQ(got.rank, 3) << kind;
      EXPECT_LT(relative_error(got.coefficients, wanted), 1e-9) << kind;
    };
    Call call = prepare(problem, {ElementType::f32}, Storage{});
    check("fit", fit(call.x.view(), call.y.view(), call.options));
    check("summary", summarize(call.x.view(), call.y.view(), call.options));
    check("kept factor", Factorization(call.x.view(), call.options).solve(call.y.view()));
    check("group", grouped(problem, ElementType::f32));
    check("stream", streamed(problem, ElementType::f32));
    const DescentResult descended = descend(call.x.view(), call.y.view(), call.options);
    EXPECT_EQ(descended.rank, 3);
    EXPECT_LT(relative_error(descended.coefficients, wanted), 1e-9);
    call.options.ridge = 0;
    check("search", fit_ridge(call.x.view(), call.y.view(), call.options, {.penalties = {problem.ridge}}));
  }
}

TEST_P(RankRule, OneRowOfF32DoesNotCoarsenAStream) {
  Problem times = random_problem(200, 2);
  times.x.col(0) = 1.7e9 + 1e5 * times.x.col(0).array();
  times.x.col(1) = times.x.col(0) + times.x.col(1).cwiseAbs();
  times.y = times.x.col(1) - times.x.col(0);
  Accumulator stream(2);
  add(stream, times, ElementType::f64);
  add(stream, {Eigen::RowVector2d(1.7e9, 1.7e9 + 128), Matrix::Constant(1, 1, 128)}, ElementType::f32);
  EXPECT_LT(relative_error(stream.solve().coefficients, {-1, 1}), 1e-8);
}

// Whitening turns the second column's rounding errors into a copy of the first.
TEST_P(RankRule, ARelationAmongDummiesSpoilsNoLaterColumn) {
  for (const double heavy : {1e6, 1e7, 1e8, 1e9}) {
    for (unsigned seed = 1; seed <= 4; ++seed) {
      Problem problem = random_problem(17, 3, 1, false, seed);
      problem.x.col(1) = (problem.x.col(1).array() > problem.x.col(1).mean()).cast<double>();
      problem.x.col(0) = problem.x.col(1).array() + 1;
      (problem.weights = Vector::Ones(17))[3] = heavy;
      EXPECT_LT(contract_error(problem, solve(problem.repeated(kEmulated ? 100 : 1000)), exact_fit(problem)), kContract)
          << heavy << ", seed " << seed;
    }
  }
}

// The heavy row fixes one coefficient, and the huge cell the other, whose error then counts at that cell's size.
TEST_P(RankRule, AHugeCellInALightRowKeepsTheContract) {
  for (const double huge : {1e5, 1e7, 1e10}) {
    Problem problem = random_problem(14, 2);
    problem.intercept = false;
    problem.x(2, 0) = huge;
    (problem.weights = Vector::Ones(14))[1] = huge * huge;
    const Model wanted = exact_fit(problem);
    EXPECT_LT(contract_error(problem, solve(problem.repeated(1000)), wanted), kContract) << huge;
    for (const Index times : {1, 20})
      EXPECT_LT(contract_error(problem, grouped(problem.repeated(times), ElementType::f64), wanted), kContract) << huge;
  }
}

/// Small problems in whole numbers, so that their relations are exact, with dummies, offsets, a huge row or cell, and
/// uneven weights.
class HardProblem {
 public:
  explicit HardProblem(unsigned seed) : random_(seed) {
    const Index d = 2 + below(5);
    const Index n = chance(0.3) ? 2 + below(d) : d + 2 + below(15);
    Matrix& x = problem.x = (random_matrix(n, d, random_) * power_of_ten(1, 4)).array().round();
    for (auto column : x.colwise()) {
      if (chance(0.15)) column = (column.array() > 0).cast<double>();
      if (chance(0.15)) column.array() += whole(2, 9);
    }
    if (chance(0.3)) x.row(below(n)).setConstant(whole(2, 14));
    if (chance(0.15)) x(below(n), below(d)) = whole(2, 14);
    for (int relation = 0; relation < 2 && chance(0.6); ++relation) {
      const Index j = below(d);
      x.col(j) = x.col((j + 1) % d).array() - 2 * x.col((j + 1 + below(d - 1)) % d).array() + (chance(0.3) ? 7 : 0);
    }
    // Large even numbers that fit f32 may have been rounded, and then the exact answer is not the one that is wanted.
    for (auto column : x.colwise()) {
      const bool fits_single = column == column.cast<float>().cast<double>();
      if (fits_single && column.cwiseAbs().maxCoeff() > 0x1p24) column *= 1025;
    }
    if (chance(0.4)) problem.weights = Vector::Ones(n);
    const bool has_one_heavy_row = chance(0.5);
    for (double& weight : problem.weights) weight = has_one_heavy_row ? 1 : power_of_ten(0, 12);
    if (has_one_heavy_row && problem.weights.size() > 0) problem.weights[below(n)] = power_of_ten(2, 30);
    problem.y = random_matrix(n, 1, random_);
    problem.intercept = chance(0.8);
    problem.ridge = chance(0.2) ? 0.5 : 0;
  }

  Problem problem;

 private:
  Index below(Index count) { return static_cast<Index>(random_() % count); }
  double share() { return (random_matrix(1, 1, random_)(0) + 1) / 2; }
  bool chance(double probability) { return share() < probability; }
  double power_of_ten(double least, double most) { return std::pow(10.0, least + (most - least) * share()); }
  double whole(double least, double most) { return std::round(power_of_ten(least, most)); }

  std::mt19937_64 random_;
};

// LINREG_TEST_SWEEP sets the number of problems.
TEST_P(RankRule, RandomHardProblemsAreRightOrRefused) {
  const char* const asked = std::getenv("LINREG_TEST_SWEEP");  // NOLINT(concurrency-mt-unsafe)
  const int count = asked != nullptr ? std::stoi(asked) : kEmulated ? 60 : 300;
  int refused = 0;
  for (int seed = 0; seed < count; ++seed) {
    SCOPED_TRACE(seed);
    const Problem problem = HardProblem(seed).problem;
    const std::optional<Result> got =
        unless_refused([&] { return seed % 4 == 0 ? grouped(problem, ElementType::f64) : solve(problem); });
    if (got) {
      EXPECT_LT(contract_error(problem, *got, exact_fit(problem)), kContract)
          << std::setprecision(17) << "X:\n"
          << problem.x << "\ny: " << problem.y.transpose() << "\nweights: " << problem.weights.transpose()
          << "\nintercept " << problem.intercept << ", ridge " << problem.ridge;
      continue;
    }
    ++refused;
    // It takes a condition past 1e12, for which values times the roots of weights must lie far apart.
    const double weights = problem.weights.size() > 0 ? problem.weights.maxCoeff() / problem.weights.minCoeff() : 1;
    EXPECT_GT(problem.x.cwiseAbs().maxCoeff() * std::sqrt(weights), 1e6);
  }
  std::cout << refused << " of " << count << " were refused\n";
  EXPECT_LT(refused, count / 10);
}

}  // namespace
}  // namespace linreg::test::rank_rule_suite
