// Robust errors, leave-one-out and mini-batches, at the sizes where the GPU changes its kernel, its panels or its grid.
#include <Eigen/Cholesky>
#include <numeric>

#include "support/place.hpp"

namespace linreg::test::fused_suite {
namespace {

LINREG_SUITE(Fused, main_places());

using Exact = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;
using ExactVector = Eigen::Matrix<long double, Eigen::Dynamic, 1>;

/// A problem as one case stores it. The cases go through all layouts, and mix the types.
struct Case {
  Case(Index n, Index d, Index k, int turn)
      : x{turn % 3 == 1 ? ElementType::f32 : ElementType::f64, static_cast<Layout>(turn % 6)},
        rest{turn % 4 == 3 ? ElementType::f32 : ElementType::f64, static_cast<Layout>(turn / 2 % 6)},
        problem(random_problem(n, d, k, turn % 2 == 0).stored_as(x.type, rest.type)) {
    problem.intercept = turn % 5 != 4;
  }

  Storage x, rest;
  Problem problem;
};

/// The fit on [X 1], or X alone, by the normal equations in extended precision.
struct Hat {
  Hat(const Problem& problem, double ridge) : z(problem.x.rows(), problem.x.cols() + (problem.intercept ? 1 : 0)) {
    z.setOnes().leftCols(problem.x.cols()) = problem.x.cast<long double>();
    s = (problem.weights.size() > 0 ? problem.weights : Vector::Ones(z.rows())).cast<long double>();
    Exact gram = z.transpose() * s.asDiagonal() * z;
    gram.diagonal().head(problem.x.cols()).array() += ridge;
    influence = gram.llt().solve(z.transpose() * s.asDiagonal());
    const Exact y = problem.y.cast<long double>();
    r = y - z * (influence * y);
    gaps = 1 - z.cwiseProduct(influence.transpose()).rowwise().sum().array();
  }

  Exact z, influence, r;  // The fit is `influence` times y.
  ExactVector s, gaps;    // A gap is 1 - leverage.
};

TEST_P(Fused, RobustErrorsAtEveryWidth) {
  int turn = 0;
  for (const Index d : {2, 15, 16, 39, 40, 71, 72, 103, 104, 128, 135, 136}) {
    // The narrowest has enough rows that each block takes several panels, and carries its sums.
    const Case of(d == 2 ? 14'001 : d == 104 ? 1701 : 2 * d + 199, d, d == 15 ? 4 : d == 40 ? 2 : 1, turn);
    const bool is_hc3 = turn++ % 3 != 2;
    SCOPED_TRACE(testing::Message() << d << " columns, " << of.x << ", with " << of.rest);
    const Call call = prepare(of.problem, of.x, of.rest);
    const auto run = [&] {
      return summarize(call.x.view(), call.y.view(), call.options, {is_hc3 ? Covariance::hc3 : Covariance::hc0});
    };
    const Summary got = run();
    const Hat hat(of.problem, 0);
    for (Index t = 0; t < of.problem.y.cols(); ++t) {
      const Exact root = hat.influence.topRows(d) *
                         (is_hc3 ? hat.r.col(t).cwiseQuotient(hat.gaps) : ExactVector(hat.r.col(t))).asDiagonal();
      const Matrix wanted = (root * root.transpose()).cast<double>();
      const Vector errors = wanted.diagonal().cwiseSqrt();
      const Matrix apart = Matrix::Map(covariance(got, t).data(), d + 1, d + 1).topLeftCorner(d, d) - wanted;
      EXPECT_LT(apart.cwiseQuotient(errors * errors.transpose()).norm(), 1e-10);
    }
    if (d < 40) {
      EXPECT_EQ(run().std_errors.coefficients, got.std_errors.coefficients);
    }
  }
}

TEST_P(Fused, LeaveOneOutAtEveryWidth) {
  int turn = 0;
  for (const auto& [n, d, k, count] : {std::array<Index, 4>{3301, 2, 1, 3},
                                       {700, 7, 3, 50},
                                       {901, 32, 1, 40},
                                       {300, 47, 2, 5},
                                       {421, 128, 1, 2},
                                       {120, 4, 700, 2}}) {
    const Case of(n, d, k, turn++);
    SCOPED_TRACE(testing::Message() << d << " columns, " << of.x << ", with " << of.rest);
    RidgeOptions ridge{.validation = Validation::leave_one_out};
    for (Index l = 0; l < count; ++l) ridge.penalties.push_back(0.5 * std::pow(1.2, l));
    const Call call = prepare(of.problem, of.x, of.rest);
    const auto run = [&] { return fit_ridge(call.x.view(), call.y.view(), call.options, ridge).scores; };
    const std::vector<double> got = run();
    ASSERT_EQ(std::ssize(got), count * k);
    for (Index l = 0; l < count; ++l) {
      const Hat hat(of.problem, ridge.penalties[l]);
      for (Index t = 0; t < k; ++t) {
        const auto wanted =
            static_cast<double>(hat.s.dot(hat.r.col(t).cwiseQuotient(hat.gaps).cwiseAbs2()) / hat.s.sum());
        EXPECT_NEAR(got[l * k + t], wanted, kContract * wanted) << "penalty " << l << ", target " << t;
      }
    }
    if (d < 10) {
      EXPECT_EQ(run(), got);
    }
  }
}

TEST_P(Fused, RowsOfWeightZeroCountForNothingHoweverLarge) {
  Problem problem = random_problem(300, 5, 1, true);
  problem.weights({7, 299}).setZero();
  const auto run = [&] {
    const Call call = prepare(problem);
    std::vector<double> all =
        summarize(call.x.view(), call.y.view(), call.options, {Covariance::hc3}).std_errors.coefficients;
    all.push_back(fit_ridge(call.x.view(), call.y.view(), call.options, {{2}, Validation::leave_one_out}).scores[0]);
    return all;
  };
  const std::vector<double> wanted = run();
  problem.x({7, 299}, Eigen::all).setConstant(1e308);
  EXPECT_LT(relative_error(run(), wanted), 1e-12);
}

/// The least error of `got` against an epoch of three batches, in any order.
double error_of_epoch(const Problem& problem, Index batch_size, double rate, const Model& got) {
  const Index n = problem.x.rows();
  const Vector weights = problem.weights.size() > 0 ? problem.weights : Vector::Ones(n);
  double closest = INFINITY;
  std::vector<Index> order{0, batch_size, 2 * batch_size};
  do {
    Model model{std::vector<double>(got.coefficients.size()), std::vector<double>(got.intercepts.size())};
    for (const Index first : order) {
      std::vector<Index> rows(std::min(batch_size, n - first));
      std::iota(rows.begin(), rows.end(), first);
      Problem batch = problem.rows(rows);
      batch.ridge *= static_cast<double>(rows.size()) / static_cast<double>(n);
      // A batch's sums stand for the whole data's, so its step grows with its share of the weights.
      const double step =
          rate * weights(rows).sum() / weights.sum() * static_cast<double>(n) / static_cast<double>(batch_size);
      const Gradient slope = oracle_gradient(batch, model);
      for (std::size_t j = 0; j < model.coefficients.size(); ++j) model.coefficients[j] -= step * slope.coefficients[j];
      for (std::size_t t = 0; t < model.intercepts.size(); ++t) model.intercepts[t] -= step * slope.intercepts[t];
    }
    closest = std::min(closest, std::max(relative_error(got.coefficients, model.coefficients),
                                         relative_error(got.intercepts, model.intercepts)));
  } while (std::ranges::next_permutation(order).found);
  return closest;
}

// Small batches go to one block, and large ones to several, in one panel each or in more.
TEST_P(Fused, MiniBatchesOfEverySizeAndWidth) {
  int turn = 0;
  for (const auto& [size, d, k] : {std::array<Index, 3>{7001, 1, 1},
                                   {5, 3, 2},
                                   {1024, 32, 1},
                                   {500, 128, 1},
                                   {900, 20, 4},
                                   {31, 700, 1},
                                   {4, 2000, 1}}) {
    Case of(2 * size + size / 4, d, k, turn++);
    of.problem.ridge = 3;
    SCOPED_TRACE(testing::Message() << d << " columns, " << of.x << ", with " << of.rest);
    const Call call = prepare(of.problem, of.x, of.rest);
    const double rate = 0.1 / (1 + of.problem.x.rowwise().squaredNorm().mean());
    const auto run = [&, batch_size = size] {
      return descend(call.x.view(), call.y.view(), call.options,
                     {.learning_rate = rate, .epochs = 1, .batch_size = batch_size});
    };
    const DescentResult got = run();
    EXPECT_LT(error_of_epoch(of.problem, size, rate, got), 1e-13);
    EXPECT_EQ(run().coefficients, got.coefficients);
  }
}

}  // namespace
}  // namespace linreg::test::fused_suite
