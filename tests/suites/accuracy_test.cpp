// Hard data under default options.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "support/place.hpp"

namespace linreg::test::accuracy_suite {
namespace {

LINREG_SUITE(Accuracy, all_places());
LINREG_SUITE(Rank, main_places());

TEST_P(Accuracy, HardCasesMeetTheContract) {
  const nlohmann::json cases = read_json(own_data("cases.json"));
  ASSERT_EQ(cases.size(), 22);
  for (const auto& [name, entry] : cases.items()) {
    const Problem problem = to_problem(entry);
    const ElementType type = type_of(entry);
    for (const Layout layout : {Layout::row_major, Layout::col_major}) {
      const Result got = solve(problem, {type, layout});
      EXPECT_LT(contract_error(problem, got, to_model(entry.at("expected"))), 1e-11) << name;
      EXPECT_EQ(got.rank, entry.at("expected").at("rank").get<Index>()) << name;
    }
  }
}

/// The digits of the least accurate coefficient, at most the 15 that NIST certifies.
double digits(const Model& got, const nlohmann::json& certified) {
  long double error = 1e-15L;
  const auto compare = [&](double value, const std::string& wanted) {
    error = std::max(std::abs(value / std::stold(wanted) - 1), error);
  };
  for (std::size_t j = 0; j < got.coefficients.size(); ++j) compare(got.coefficients[j], certified.at("coef").at(j));
  if (certified.at("intercept")) compare(got.intercepts[0], certified.at("intercept_value"));
  return static_cast<double>(-std::log10(error));
}

// Prints the table of docs/accuracy.md.
TEST_P(Accuracy, NistKeepsTheDigitsThatItsInputsAllow) {
  LINREG_NEEDS_FILE(reference_data("nist/certified.json"));
  const nlohmann::json problems = read_json(reference_data("nist/certified.json"));
  ASSERT_EQ(problems.size(), 11);
  const nlohmann::json possible{{"Norris", 14.1}, {"Pontius", 13.5}, {"NoInt1", 14.7},
                                {"Filip", 7.7},   {"Longley", 14.6}, {"Wampler2", 13.2}};
  fmt::print("| Problem | Possible | Digits | Passes | Digits at 400,000 rows | Passes |\n");
  for (const auto& [name, certified] : problems.items()) {
    Problem problem = read_problem(reference_data("nist/" + name + ".csv"));
    problem.intercept = certified.at("intercept");
    const Result once = solve(problem);
    const Result many = solve(problem.repeated(400'000 / problem.x.rows() + 1));
    EXPECT_GE(digits(once, certified), possible.value(name, 15.0) - 0.3) << name;
    EXPECT_GE(digits(many, certified), name == "Filip" ? 7.2 : 10.5) << name;
    EXPECT_EQ(many.rank, problem.x.cols()) << name;
    fmt::print("| {} | {:.1f} | {:.1f} | {} | {:.1f} | {} |\n", name, possible.value(name, 15.0),
               digits(once, certified), once.passes, digits(many, certified), many.passes);
  }
}

TEST_P(Accuracy, ExtremeUnitsChangeNothing) {
  for (const Index d : {3, 12}) {
    const Problem plain = random_problem(501, d, 1, true);
    const Model model = oracle_fit(plain);
    for (const int exponent : {-900, -520, 520, 900}) {
      Problem problem = plain;
      Model wanted = model;
      problem.x.col(1) *= std::ldexp(1.0, exponent);
      wanted.coefficients[1] = std::ldexp(wanted.coefficients[1], -exponent);
      problem.weights *= std::ldexp(1.0, exponent);
      EXPECT_LT(contract_error(problem, solve(problem), wanted), 1e-14) << d << " columns, 2^" << exponent;
    }
  }
}

TEST_P(Accuracy, RowsOfWeightZeroMayHoldAnyFiniteValue) {
  for (const Index d : {2, 12, 140}) {
    const Problem clean = random_problem(901, d, 1, true);
    Problem marked = clean;
    marked.x.row(3).setConstant(1.7e308);
    marked.y(20) = -1.7e308;
    EXPECT_LT(contract_error(clean, solve(marked), oracle_fit(clean)), 1e-12) << d;
    const Model model{std::vector<double>(d, 3.0), {1.0}};
    EXPECT_LT(relative_error(slope(marked, model).coefficients, oracle_gradient(clean, model).coefficients), 1e-13)
        << d;
  }
}

// Where columns take few values, rounding errors add up rather than cancel. The fits here straddle the point at
// which one pass stops being enough.
TEST_P(Accuracy, LongRunsOfRepeatedValuesMeetTheContract) {
  std::mt19937_64 random(3);
  for (const Index d : {2, 7, 136}) {
    for (const double gap : {0.3, 0.1, 0.03, 0.01}) {
      Matrix x = (random_matrix(d + 2 + d / 4, d, random).array() > 0).cast<double>() * 0.7;
      x.topRows(d).diagonal().array() += 2.1;
      x.col(1) = x.col(0) + gap * x.col(1);
      const Problem problem{x, x * random_matrix(d, 1, random) + random_matrix(x.rows(), 1, random) / 10};
      const Result got = solve(problem.repeated((d > 100 ? 8'000 : 50'000) / x.rows()));
      EXPECT_LT(contract_error(problem, got, oracle_fit(problem)), 1e-11) << d << " columns, gap " << gap;
    }
  }
}

using Groups = std::vector<std::vector<Index>>;

Groups groups(const Result& result, bool exact) {
  Groups found;
  for (const Dependency& dependency : result.dependencies) {
    if (dependency.exact == exact) found.push_back(dependency.columns);
  }
  return found;
}

TEST_P(Rank, NamesTheColumnsThatDependOnEachOther) {
  for (const Index n : {60, 9001}) {
    Problem problem = random_problem(n, 9);
    problem.x.col(2).setConstant(7.25);
    problem.x.col(5) = problem.x.col(0) + 2 * problem.x.col(3);
    problem.x.col(8) = 1 - problem.x.col(6).array();
    const Result got = solve(problem);
    EXPECT_EQ(got.rank, 6);
    EXPECT_EQ(groups(got, true), (Groups{{2}, {0, 3, 5}, {6, 8}}));
    // The solution of least norm is orthogonal to each relation.
    const std::vector<double>& w = got.coefficients;
    EXPECT_EQ(w[2], 0);
    EXPECT_NEAR(w[5], w[0] + 2 * w[3], 1e-12);
    EXPECT_NEAR(w[8], -w[6], 1e-12);
    EXPECT_LT(std::abs(oracle_gradient(problem, got).coefficients[5]), 1e-12);
  }
}

TEST_P(Rank, RoundedSharesAreNearlyDependentUntilTheToleranceSaysOtherwise) {
  Problem problem = random_problem(400, 4);
  const Matrix parts = problem.x.rightCols(3).cwiseAbs().array() + 0.1;
  problem.x.rightCols(3) = (parts.array().colwise() / parts.rowwise().sum().array() * 1e6).round() / 1e6;
  const Result strict = solve(problem);
  EXPECT_EQ(strict.rank, 4);
  EXPECT_EQ(groups(strict, false), (Groups{{1, 2, 3}}));
  EXPECT_GT(strict.condition, 1e5);
  EXPECT_LT(strict.condition, 1e7);

  Call call = prepare(problem);
  call.options.rank_tolerance = 1e-5;
  const Result loose = fit(call.x.view(), call.y.view(), call.options);
  EXPECT_EQ(loose.rank, 3);
  EXPECT_EQ(groups(loose, true), (Groups{{1, 2, 3}}));
}

TEST_P(Rank, DependenceIsJudgedByTheRoundingOfTheValuesWhateverTheirType) {
  Problem problem = random_problem(300, 3).stored_as(ElementType::f32);
  problem.x.col(2) = (problem.x.col(0) / 3 + problem.x.col(1) / 7).cast<float>().cast<double>();
  EXPECT_EQ(solve(problem, {ElementType::f32}).rank, 2);
  EXPECT_EQ(solve(problem, {ElementType::f64}).rank, 2);
  problem.x.col(2) += 1e-9 * random_problem(300, 1, 1, false, 2).x;  // Now its digits are real.
  problem.x.leftCols(2) *= 1 + 0x1p-27 / 3;
  EXPECT_EQ(solve(problem, {ElementType::f64}).rank, 3);
}

TEST_P(Rank, ScalingAColumnOrRepeatingTheRowsKeepsTheRank) {
  Problem problem = random_problem(50, 5);
  problem.x.col(4) = problem.x.col(0) / 3 - problem.x.col(1) * 0.7;
  for (const double scale : {1e-150, 1e-9, 1.0, 3e11, 1e150}) {
    for (const Index column : {0, 2, 4}) {
      Problem scaled = problem;
      scaled.x.col(column) *= scale;
      EXPECT_EQ(solve(scaled).rank, 4) << "column " << column << " times " << scale;
    }
  }
  EXPECT_EQ(solve(problem.repeated(2000)).rank, 4);
}

// A d x d matrix would take 720 GB here.
TEST_P(Rank, FarMoreColumnsThanRowsGiveTheSolutionOfLeastNorm) {
  std::mt19937_64 random(2);
  const Index d = kEmulated ? 3000 : 300'000;
  Problem problem{random_matrix(6, d, random), {}, {}, 0, false};
  const Vector w = problem.x.transpose() * (4 * random_matrix(6, 1, random)).array().round().matrix();
  problem.y = problem.x * w;
  const Result got = solve(problem);
  EXPECT_EQ(got.rank, 6);
  EXPECT_LT(relative_error(got.coefficients, {w.begin(), w.end()}), 1e-13);
}

}  // namespace
}  // namespace linreg::test::accuracy_suite
