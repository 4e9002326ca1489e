// Generated problems of the kinds in NIST's Statistical Reference Datasets for linear least squares. They have the
// originals' shapes and difficulties and none of their measured values, so they run without the reference data.
#include <map>

#include "support/place.hpp"
#include "support/precise.hpp"

namespace linreg::test::nist_kinds_suite {
namespace {

LINREG_SUITE(NistKinds, all_places());

/// The columns t, t^2, ... up to `degree`.
Matrix powers(const Vector& t, Index degree) {
  Matrix x = t.replicate(1, degree);
  for (Index j = 1; j < degree; ++j) x.col(j) = x.col(j - 1).cwiseProduct(t);
  return x;
}

/// 1 + (rate t) + ... + (rate t)^5 at t = 0, ..., 20. The residuals are `size` times a sum of sixth differences, which
/// are orthogonal to every quintic, so they leave the solution as it is however large they are.
Problem wampler(double rate, double size) {
  const Vector t = Vector::LinSpaced(21, 0, 20);
  Problem problem{powers(t, 5), powers(rate * t, 5).rowwise().sum().array() + 1};
  const Vector sixth_difference{{1, -6, 15, -20, 15, -6, 1}};
  for (Index first = 0; first + 7 <= 21; ++first)
    problem.y.middleRows(first, 7) += size * static_cast<double>(first * first % 7 - 3) * sixth_difference;
  return problem;
}

/// A polynomial of degree 10 through a noisy step, on an interval far from 0. Its condition is above 1e9.
Problem filip(std::mt19937_64& random) {
  const Vector t = 2.85 * random_matrix(82, 1, random).array() - 5.95;
  return {powers(t, 10), 0.84 + 0.07 * (2 * (t.array() + 6.3)).tanh() + 0.005 * random_matrix(82, 1, random).array()};
}

/// Six yearly series in units far apart, which mostly follow the year, and the last of which is the year.
Problem longley(std::mt19937_64& random) {
  const Vector time = Vector::LinSpaced(16, -7.5, 7.5);
  const Vector level{{100, 390'000, 3200, 2600, 117'000, 1954.5}};
  const Vector trend{{2.2, 21'000, 130, 60, 1450, 1}};
  const Vector scatter{{2, 15'000, 1100, 1000, 1200, 0}};
  Matrix x = time * trend.transpose() + random_matrix(16, 6, random) * scatter.asDiagonal();
  x.rowwise() += level.transpose();
  const Vector w{{15, -0.04, -2, -1, -0.05, 1800}};
  return {x, (x * w + 400 * random_matrix(16, 1, random)).array() - 3.4e6};
}

/// The calibration of a load cell: each load twice, and a quadratic whose coefficients span eleven powers of ten.
Problem pontius(std::mt19937_64& random) {
  const Matrix x = powers(Vector::LinSpaced(20, 150'000, 3'000'000).replicate(2, 1), 2);
  return {x, (x * Vector{{7e-7, -3e-15}} + 3e-4 * random_matrix(40, 1, random)).array() + 7e-4};
}

/// A line close to y = x, so that its intercept is small beside the data.
Problem norris(std::mt19937_64& random) {
  const Matrix x = 500 * (random_matrix(36, 1, random).array() + 1);
  return {x, (1.002 * x + 1.5 * random_matrix(36, 1, random)).array() - 0.3};
}

/// A line that misses the origin, fitted through it.
Problem no_intercept() {
  const Vector x = Vector::LinSpaced(11, 60, 70);
  return {x, x.array() + 70, {}, 0, false};
}

std::map<std::string, Problem> problems() {
  std::mt19937_64 random(1);
  return {{"Filip", filip(random)},      {"Longley", longley(random)}, {"NoInt", no_intercept()},
          {"Norris", norris(random)},    {"Pontius", pontius(random)}, {"Wampler1", wampler(1, 0)},
          {"Wampler2", wampler(0.1, 0)}, {"Wampler3", wampler(1, 40)}, {"Wampler4", wampler(1, 4e3)},
          {"Wampler5", wampler(1, 4e5)}};
}

/// NIST judges each value against itself, so a small term cannot hide behind a large one. `floor` is added to the
/// tolerance, for values that are zero but for rounding.
void expect_each(const std::vector<double>& got, const std::vector<double>& wanted, double tolerance,
                 double floor = 0) {
  ASSERT_EQ(got.size(), wanted.size());
  for (std::size_t j = 0; j < got.size(); ++j)
    EXPECT_LE(std::abs(got[j] - wanted[j]), tolerance * std::abs(wanted[j]) + floor) << j << ": " << wanted[j];
}

TEST(PreciseOracle, FindsTheSolutionOfWamplersFormula) {
  for (const double size : {0.0, 4e5}) {
    const PreciseFit found = precise_fit(wampler(1, size));
    EXPECT_EQ(found.coefficients, std::vector(5, 1.0));
    EXPECT_EQ(found.intercepts, std::vector{1.0});
  }
}

TEST_P(NistKinds, EveryCoefficientHasFourteenDigits) {
  for (const auto& [name, problem] : problems()) {
    SCOPED_TRACE(name);
    const Result got = solve(problem);
    const Model wanted = precise_fit(problem);
    EXPECT_EQ(got.rank, problem.x.cols());
    expect_each(got.coefficients, wanted.coefficients, 1e-14);
    expect_each(got.intercepts, wanted.intercepts, 1e-14);
  }
}

// Small inputs are always refined. These are too large for that, and have the same solutions.
TEST_P(NistKinds, RepeatedRowsMeetTheContract) {
  for (const auto& [name, problem] : problems()) {
    const Result got = solve(problem.repeated(50'000 / problem.x.size()), kStorages[1]);
    EXPECT_EQ(got.rank, problem.x.cols()) << name;
    EXPECT_LT(contract_error(problem, got, precise_fit(problem)), kContract) << name;
  }
}

TEST_P(NistKinds, StandardErrorsAndFitStatisticsHold) {
  for (const auto& [name, problem] : problems()) {
    SCOPED_TRACE(name);
    const Call call = prepare(problem);
    const Summary got = summarize(call.x.view(), call.y.view(), call.options);
    const PreciseFit wanted = precise_fit(problem);
    // Standard errors come from a triangular factor, whose error is the roundoff times the condition.
    const double tolerance = name == "Filip" ? 1e-6 : 1e-10;
    const double floor = name == "Wampler1" || name == "Wampler2" ? 1e-14 : 0;
    expect_each(got.std_errors.coefficients, wanted.std_errors.coefficients, tolerance, floor);
    if (problem.intercept) expect_each(got.std_errors.intercepts, wanted.std_errors.intercepts, tolerance, floor);
    expect_each(got.residual_std, wanted.residual_std, 1e-10, floor);
    expect_each(got.r_squared, wanted.r_squared, 1e-10);
  }
}

}  // namespace
}  // namespace linreg::test::nist_kinds_suite
