// The statistics of a stream that decays: against their formulas, and by how often they reject a true hypothesis.
#include <Eigen/LU>

#include "support/place.hpp"

namespace linreg::test::decay_suite {
namespace {

LINREG_SUITE(Decay, main_places());

void add(Accumulator& to, const Matrix& x, const Vector& y) {
  to.add(col_major(x.data(), x.rows(), x.cols()), col_major(y.data(), y.rows(), 1));
}

/// With the n x n matrices that the library never forms. The predictors are [X 1], or X alone.
struct DecayedTextbook {
  DecayedTextbook(const Problem& problem, const Vector& decays) {
    Matrix z = Matrix::Ones(problem.x.rows(), problem.x.cols() + (problem.intercept ? 1 : 0));
    z.leftCols(problem.x.cols()) = problem.x;
    z = problem.weights.cwiseSqrt().asDiagonal() * z;
    const Vector y = problem.weights.cwiseSqrt().cwiseProduct(problem.y.col(0));
    const Vector counted = (problem.weights.array() > 0).select(decays, 0.0);
    const Matrix weighted = counted.asDiagonal() * z;
    const Matrix estimator = (z.transpose() * weighted).inverse() * weighted.transpose();
    const Matrix form = Matrix(counted.asDiagonal()) - weighted * estimator;
    variance = y.dot(form * y) / form.trace();
    df = std::pow(form.trace(), 2) / form.squaredNorm();
    covariance = variance * estimator * estimator.transpose();
    mean_weight = problem.weights.dot(counted) / counted.sum();
  }

  double variance, df, mean_weight;
  Matrix covariance;
};

TEST_P(Decay, ErrorsMatchTheirFormulasThroughChunksMergesAndCheckpoints) {
  Problem problem = random_problem(150, 3, 1, true);
  const Call call = prepare(problem);
  // Two streams decay at different rates, and a third never does.
  std::vector<Accumulator> streams(3, Accumulator(3));
  const double factors[] = {0.7, 0.9, 1};
  Vector decays = Vector::Ones(150);
  Index first = 0;
  for (int s = 0; s < 3; ++s) {
    for (const Index count : {9, 1, 37, 3}) {
      streams[s].add(call.x.view().slice_rows(first, count), call.y.view().slice_rows(first, count),
                     call.weights->view().slice_rows(first, count), device_);
      first += count;
      streams[s].decay(factors[s]);
      decays.segment(Index{50} * s, first - Index{50} * s) *= factors[s];
      streams[s] = Accumulator::load(streams[s].save());
    }
  }
  streams[1].merge(streams[0]);
  streams[2].merge(streams[1]);
  streams[2].decay(0.5);
  for (const bool intercept : {true, false}) {
    problem.intercept = intercept;
    const DecayedTextbook book(problem, decays / 2);
    const Summary got = streams[2].summarize({.intercept = intercept});
    EXPECT_NEAR(got.noise_variance[0], book.variance, 1e-10 * book.variance);
    EXPECT_NEAR(got.df_residual, book.df, 1e-9);
    EXPECT_EQ(got.df_test, got.df_residual);
    EXPECT_NEAR(got.mean_weight, book.mean_weight, 1e-13);
    EXPECT_EQ(got.rows_of_weight_zero, (problem.weights.array() == 0).count());
    const std::vector<double> matrix = covariance(got);
    const Index p = book.covariance.rows();
    EXPECT_TRUE(Matrix::Map(matrix.data(), 4, 4).topLeftCorner(p, p).isApprox(book.covariance, 1e-9));
    EXPECT_NEAR(got.std_errors.coefficients[1] / std::sqrt(book.covariance(1, 1)), 1, 1e-9);
    const auto w = Vector::Map(got.coefficients.data(), 3);
    EXPECT_NEAR(got.f_statistic[0] / w.dot(book.covariance.topLeftCorner(3, 3).inverse() * w), 1.0 / 3, 1e-9);
    EXPECT_TRUE(std::isnan(got.aic[0]) && has_reason(got.reasons, Reason::decayed));
  }
}

TEST(DecayedStream, TestsAndIntervalsHoldTheirLevel) {
  constexpr int kTrials = 1500;
  struct Schedule {
    double factor;
    int steps;
    Index rows;
  };
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  const auto noise = [&](Index rows, Index cols) {
    return Matrix(Matrix::NullaryExpr(rows, cols, [&] { return normal(random); }));
  };
  for (const auto& [factor, steps, rows] : {Schedule{0.9, 60, 1}, {0.5, 12, 8}, {0.01, 4, 12}}) {
    Eigen::Array4d misses = Eigen::Array4d::Zero();
    double variance = 0;
    for (int trial = 0; trial < kTrials; ++trial) {
      Accumulator stream(2);
      for (int step = 0; step < steps; ++step) {
        add(stream, noise(rows, 2), noise(rows, 1));
        stream.decay(factor);
      }
      const Summary got = stream.summarize();
      const Matrix fresh = noise(1, 3);
      double bounds[2];
      intervals(row_major(fresh.data(), 1, 2), got, Interval::prediction, 0.95, row_major(bounds, 1, 2));
      misses += Eigen::Array<bool, 4, 1>(got.p_values.coefficients[0] < 0.05, got.p_values.intercepts[0] < 0.05,
                                         got.f_p_value[0] < 0.05, fresh(2) < bounds[0] || fresh(2) > bounds[1])
                    .cast<double>();
      variance += got.noise_variance[0] / kTrials;
    }
    // A share of 5% in so many trials has a standard error of 0.56%, and these bounds are 3.5 of those.
    EXPECT_LT((misses / kTrials - 0.05).abs().maxCoeff(), 0.02) << factor << ": " << misses.transpose() / kTrials;
    EXPECT_NEAR(variance, 1, 0.04) << factor;
  }
}

TEST(DecayedStream, DecayOfAllRowsAlikeChangesNoError) {
  const Problem problem = random_problem(40, 3);
  Accumulator stream(3);
  add(stream, problem.x, problem.y);
  const Summary wanted = stream.summarize();
  const std::size_t size = stream.save().size();
  stream.decay(1);
  EXPECT_EQ(stream.save().size(), size);
  for (const double factor : {0.3, 1e-200}) {
    stream.decay(factor);
    const Summary got = stream.summarize();
    EXPECT_LT(relative_error(got.lower.coefficients, wanted.lower.coefficients), 1e-12) << factor;
    EXPECT_LT(relative_error(got.noise_variance, wanted.noise_variance), 1e-12) << factor;
    EXPECT_LT(relative_error(got.adjusted_r_squared, wanted.adjusted_r_squared), 1e-12) << factor;
    EXPECT_NEAR(got.df_residual, 36, 1e-11) << factor;
  }
}

// A column that has long been zero is known from the old rows alone, and as well as it ever was.
TEST(DecayedStream, AColumnOfOldRowsKeepsItsErrorOrSaysWhyNot) {
  const Problem old = random_problem(40, 2, 1, false, 1);
  Problem recent = random_problem(40, 2, 1, false, 2);
  recent.x.col(0).setZero();
  const auto after = [&](std::initializer_list<double> factors) {
    Accumulator stream(2);
    add(stream, old.x, old.y);
    for (const double factor : factors) {
      stream.decay(factor);
      add(stream, recent.x, recent.y);
    }
    return stream.summarize();
  };
  const Summary wanted = after({1e-12, 1e-12, 1e-12});
  const Summary faint = after({1e-60, 1e-60, 1e-60});
  EXPECT_LT(relative_error(faint.std_errors.coefficients, wanted.std_errors.coefficients), 1e-9);
  EXPECT_LT(relative_error(faint.f_statistic, wanted.f_statistic), 1e-9);
  const Summary gone = after({1e-110, 1e-110, 1e-110});
  EXPECT_TRUE(std::isnan(gone.std_errors.coefficients[0]) && has_reason(gone.reasons, Reason::faded_column));
  EXPECT_NEAR(gone.std_errors.coefficients[1] / wanted.std_errors.coefficients[1], 1, 1e-9);
}

}  // namespace
}  // namespace linreg::test::decay_suite
