// The error of a sum must not grow with the number of rows. Random data cannot show that at the size of a test, since
// its rounding errors cancel. Here they all have one sign: the first term is 1, and the others are each too small to
// change it. A plain running sum loses them all, and so do short sums that join their total without compensation.
#include <limits>

#include "support/place.hpp"

namespace linreg::test::summation_suite {
namespace {

LINREG_SUITE(Summation, main_places());

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
/// A large GPU has so many threads that the running sum with the first term still grows, by at most this many terms.
constexpr double kLongestRun = 1024;
/// For the few roundings that come after the sum.
constexpr double kRoundings = 4 * kEpsilon;

/// X is a column of ones, so that each coefficient is its target's mean. A run of small terms is lost if it adds up to
/// just under epsilon / 2, so the targets' small terms range from 2^-8 to 2^-16 epsilon, to suit runs of any length.
Problem one_large_term(Index n, Index k) {
  Problem problem{Matrix::Ones(n, 1), Matrix(n, k), {}, 0, false};
  for (Index t = 0; t < k; ++t)
    problem.y.col(t).setConstant(std::ldexp(0.875 * kEpsilon, static_cast<int>(-8 - 8 * t / (k - 1))));
  problem.y.row(0).setOnes();
  return problem;
}

TEST_P(Summation, FourTimesTheRowsAddNoError) {
  if (GetParam().kind == DeviceKind::cpu) device_ = Device::cpu(1);  // One thread has the longest sums.
  // The GPU has one kernel for a few columns and another for more.
  for (const auto& [n, k] : {std::pair{1 << 22, 5}, {1 << 20, 9}}) {
    const Problem problem = one_large_term(n, k);
    const Call call = prepare(problem, {ElementType::f32, Layout::col_major});
    const auto errors_of_sums = [&](Index rows) {
      const Result got = fit(call.x.view().slice_rows(0, rows), call.y.view().slice_rows(0, rows), call.options);
      EXPECT_EQ(got.passes, 1);  // Refinement would hide the loss.
      const Vector sums = static_cast<double>(rows) * Vector::Map(got.coefficients.data(), problem.y.cols());
      return (sums.array() - 1 - static_cast<double>(rows - 1) * problem.y.row(1).transpose().array()).abs().eval();
    };
    const Eigen::ArrayXd growth = errors_of_sums(n) - errors_of_sums(n / 4);
    for (Index t = 0; t < k; ++t)
      EXPECT_LT(growth[t], kRoundings + kLongestRun * problem.y(1, t)) << "target " << t << " of " << k;
  }
}

TEST_P(Summation, FourTimesTheRowsAddNoErrorToAGradient) {
  if (GetParam().kind == DeviceKind::cpu) device_ = Device::cpu(1);
  constexpr Index kRows = 1 << 22;
  Problem problem = one_large_term(kRows, 2);
  problem.y = problem.y.leftCols(1).eval();
  const Call call = prepare(problem, {ElementType::f32, Layout::col_major});
  // At zero, the gradient is -2 times the mean of y.
  const auto error_of_sum = [&](Index rows) {
    const Gradient got =
        gradient(call.x.view().slice_rows(0, rows), call.y.view().slice_rows(0, rows), {{0}, {0}}, call.options);
    const auto n = static_cast<double>(rows);
    return std::abs(-n / 2 * got.coefficients[0] - 1 - (n - 1) * problem.y(1, 0));
  };
  EXPECT_LT(error_of_sum(kRows) - error_of_sum(kRows / 4), kRoundings + kLongestRun * problem.y(1, 0));
}

}  // namespace
}  // namespace linreg::test::summation_suite
