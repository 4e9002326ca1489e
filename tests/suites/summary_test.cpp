// Statistics against their textbook formulas in extended precision, and against NIST.
#include <Eigen/LU>
#include <map>
#include <nlohmann/json.hpp>

#include "support/place.hpp"

namespace linreg::test::summary_suite {
namespace {

LINREG_SUITE(Statistics, all_places());

using Exact = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;

/// The predictors are [X 1], or X alone.
struct Textbook {
  explicit Textbook(const Problem& problem) : z(problem.x.rows(), problem.x.cols() + (problem.intercept ? 1 : 0)) {
    z.setOnes().leftCols(problem.x.cols()) = problem.x.cast<long double>();
    s = (problem.weights.size() > 0 ? problem.weights : Vector::Ones(z.rows())).cast<long double>();
    bread = (z.transpose() * s.asDiagonal() * z).inverse();
    r = problem.y.cast<long double>() - z * (bread * (z.transpose() * s.asDiagonal() * problem.y.cast<long double>()));
    leverage = (z * bread).cwiseProduct(z).rowwise().sum().cwiseProduct(s);
    n = static_cast<long double>((s.array() > 0).count());
    df = n - static_cast<long double>(z.cols());
  }

  [[nodiscard]] Exact covariance(Index t, Covariance kind, const std::vector<Index>& clusters) const {
    if (kind == Covariance::classical) return bread * s.dot(r.col(t).cwiseAbs2()) / df;
    const long double power = kind == Covariance::hc2 ? 0.5 : kind == Covariance::hc3 ? 1 : 0;
    std::map<Index, Exact> sums;
    for (Index i = 0; i < z.rows(); ++i) {
      if (s[i] == 0) continue;
      Exact& sum =
          sums.try_emplace(kind == Covariance::cluster ? clusters[i] : i, Exact::Zero(1, z.cols())).first->second;
      sum += z.row(i) * s[i] * r(i, t) / std::pow(1 - leverage[i], power);
    }
    Exact meat = Exact::Zero(z.cols(), z.cols());
    for (const auto& [label, sum] : sums) meat += sum.transpose() * sum;
    const auto g = static_cast<long double>(sums.size());
    return bread * meat * bread *
           (kind == Covariance::hc1       ? n / df
            : kind == Covariance::cluster ? g / (g - 1) * (n - 1) / df
                                          : 1);
  }

  Exact z, bread, r;
  Eigen::Matrix<long double, Eigen::Dynamic, 1> s, leverage;
  long double n, df;
};

Summary summary_of(const Call& call, const SummaryOptions& wanted = {}) {
  return summarize(call.x.view(), call.y.view(), call.options, wanted);
}

TEST_P(Statistics, EveryKindOfCovarianceMatchesItsFormula) {
  int turn = 0;
  for (const Index d : {1, 6, 21}) {
    Problem problem = random_problem(d == 6 ? 6001 : 403, d, 2, d != 1);
    problem.intercept = d != 21;
    std::vector<Index> clusters(problem.x.rows());
    for (Index i = 0; i < problem.x.rows(); ++i) clusters[i] = d == 1 ? i / 9 : i < 3000 ? i * i % 61 * -1'000'003 : 5;
    for (const Covariance kind : {Covariance::classical, Covariance::hc0, Covariance::hc1, Covariance::hc2,
                                  Covariance::hc3, Covariance::cluster}) {
      SCOPED_TRACE(testing::Message() << d << " columns, kind " << static_cast<int>(kind));
      const StoredLabels held(clusters, GetParam().memory);
      const Storage storage = kStorages[turn++ % 4];
      const Textbook book(problem.stored_as(storage.type));
      const Summary got =
          summary_of(prepare(problem, storage), {kind, kind == Covariance::cluster ? held.labels : Labels{}});
      if (d == 6) {
        EXPECT_EQ(got.passes, kind == Covariance::classical ? 1 : 2);
      }
      for (Index t = 0; t < 2; ++t) {
        const Matrix wanted = book.covariance(t, kind, clusters).cast<double>();
        const std::vector<double> matrix = covariance(got, t);
        const Vector errors = wanted.diagonal().cwiseSqrt();
        const Matrix apart =
            Matrix::Map(matrix.data(), d + 1, d + 1).topLeftCorner(wanted.rows(), wanted.cols()) - wanted;
        EXPECT_LT(apart.cwiseQuotient(errors * errors.transpose()).norm(), 1e-11);
        for (Index j = 0; j < wanted.rows(); ++j) {
          EXPECT_NEAR(j < d ? got.std_errors.coefficients[t * d + j] : got.std_errors.intercepts[t], errors[j],
                      1e-12 * errors[j]);
        }
        const auto w = Vector::Map(&got.coefficients[t * d], d);
        const double wald = w.dot(wanted.topLeftCorner(d, d).inverse() * w) / static_cast<double>(d);
        EXPECT_NEAR(got.f_statistic[t], wald, 1e-9 * wald);
      }
    }
  }
}

// The wanted values are those of statsmodels 0.15.0: WLS(y, add_constant(x), weights=s).fit(), and with cov_type="HC1"
// and use_t=True.
TEST_P(Statistics, ConventionsAreThoseOfStatsmodels) {
  Problem problem{Matrix(8, 2), Matrix(8, 1), Vector(8)};
  problem.x << 1, 3, 2, 1, 3, 4, 4, 1, 5, 9, 6, 2, 7, 6, 0, 0;
  problem.y << 2, 7, 1, 8, 2, 8, 9, 1e6;
  problem.weights << 1, 2, 1, 0.5, 3, 1, 2, 0;
  const Summary got = summary_of(prepare(problem), {.confidence = 0.9});
  const Summary robust = summary_of(prepare(problem), {Covariance::hc1});
  const std::vector<double> values{got.noise_variance[0],
                                   got.log_likelihood[0],
                                   got.aic[0],
                                   got.bic[0],
                                   got.r_squared[0],
                                   got.adjusted_r_squared[0],
                                   got.f_statistic[0],
                                   got.f_p_value[0],
                                   got.t_values.coefficients[1],
                                   got.p_values.coefficients[1],
                                   got.p_values.intercepts[0],
                                   got.lower.coefficients[0],
                                   got.upper.intercepts[0],
                                   robust.p_values.coefficients[0],
                                   robust.lower.coefficients[0],
                                   robust.f_p_value[0]};
  const std::vector<double> wanted{5.4085688842487,  -12.9859805821,    31.9719611642,    31.809691611366,
                                   0.79488948700818, 0.69233423051227,  7.7508410018931,  0.042070322539769,
                                   -3.545193062338,  0.023901567172475, 0.10777198917148, 0.51855655966993,
                                   7.2419237647033,  0.024941331970669, 0.29389702523349, 0.02104530219712};
  for (std::size_t i = 0; i < wanted.size(); ++i)
    EXPECT_NEAR(values.at(i), wanted[i], 1e-11 * std::abs(wanted[i])) << i;
  EXPECT_EQ(got.rows, 7);
  EXPECT_EQ(got.rows_of_weight_zero, 1);
  const Summary one_on_other = summary_of(prepare({problem.x.leftCols(1), problem.x.rightCols(1), problem.weights}));
  EXPECT_NEAR(got.variance_inflation[0], 1 / (1 - one_on_other.r_squared[0]), 1e-13);
}

// With two degrees of freedom, the tail of Student's t has a closed form.
TEST_P(Statistics, ClustersLessOneAreTheDegreesOfFreedom) {
  std::vector<Index> clusters(90);
  for (Index i = 0; i < 90; ++i) clusters[i] = i % 3;
  const StoredLabels held(clusters, GetParam().memory);
  const Summary got = summary_of(prepare(random_problem(90, 1)), {Covariance::cluster, held.labels});
  const double t = std::abs(got.t_values.coefficients[0]);
  EXPECT_EQ(got.df_test, 2);
  EXPECT_NEAR(got.p_values.coefficients[0], 1 - t / std::sqrt(2 + t * t), 1e-14);
  EXPECT_NEAR(got.f_p_value[0], got.p_values.coefficients[0], 1e-14);
  EXPECT_NEAR((got.upper.coefficients[0] - got.coefficients[0]) / got.std_errors.coefficients[0],
              0.95 * std::sqrt(2 / (1 - 0.95 * 0.95)), 1e-11);
}

TEST_P(Statistics, AConstantAmongTheColumnsCountsAsAnIntercept) {
  Problem plain = random_problem(90, 3, 2, true);
  plain.y.array() += 1000;
  for (Index i = 0; i < 90; ++i) plain.x.row(i).tail(2) << (i % 3 == 1 ? 1 : 0), (i % 3 == 2 ? 1 : 0);
  const Vector ones = Vector::Ones(90);
  const std::vector<Index> one_group(90, 0);
  // A constant column, or the last of a set of dummies.
  for (const Vector& last : {Vector(0.3 * ones), Vector(ones - plain.x.col(1) - plain.x.col(2))}) {
    Problem problem{Matrix(90, 4), plain.y, plain.weights, 0, false};
    problem.x << plain.x, last;
    const Call call = prepare(problem);
    Accumulator stream(4, 2);
    stream.add(call.x.view(), call.y.view(), call.options.weights, device_);
    for (const Summary& got :
         {summary_of(call), summary_of(call, {Covariance::hc3}), stream.summarize({.intercept = false})}) {
      const Summary wanted = summary_of(prepare(plain), {got.covariance});
      EXPECT_TRUE(got.has_constant);
      for (const auto member :
           {&Summary::r_squared, &Summary::adjusted_r_squared, &Summary::f_statistic, &Summary::aic})
        EXPECT_LT(relative_error(got.*member, wanted.*member), 1e-9);
      EXPECT_NEAR(got.variance_inflation[0], wanted.variance_inflation[0], 1e-11);
    }
    const GroupFits fits =
        fit_groups(call.x.view(), call.y.view(), {.labels = labels(one_group), .statistics = true}, call.options);
    EXPECT_NEAR(*static_cast<const double*>(fits.r_squared.data), summary_of(call).r_squared[0], 1e-11);
    EXPECT_EQ(*static_cast<const double*>(fits.reasons.data), static_cast<double>(Reason::no_intercept));

    problem.ridge = 1e-3;
    const Summary penalised = summary_of(prepare(problem));
    const Summary centred = summary_of(prepare(plain));
    EXPECT_NEAR((1 - penalised.r_squared[0]) / (1 - centred.r_squared[0]),
                penalised.residual_squares[0] / centred.residual_squares[0], 1e-9);
    problem.ridge = 0;
    problem.x(1, 3) += 1e-6;
    problem.x(2, 3) += 1e-6;
    EXPECT_FALSE(summary_of(prepare(problem)).has_constant);
  }
}

TEST_P(Statistics, PredictionIntervalsFollowTheWeightsAndNotTheirUnit) {
  Problem problem = random_problem(50, 2, 1, true);
  const Stored fresh(problem.x.topRows(3), {}, GetParam().memory);
  const Stored out(Matrix::Zero(3, 2), {}, GetParam().memory);
  const auto half_widths = [&](const Summary& summary, Interval kind, const Vector& weights = {}) -> Vector {
    const auto held =
        weights.size() > 0 ? std::unique_ptr<Stored>(new Stored(weights, {}, GetParam().memory)) : nullptr;
    intervals(fresh.view(), summary, kind, 0.95, out.view(), device_,
              held ? std::optional<MatrixView>(held->view()) : std::nullopt);
    return (out.read().col(1) - out.read().col(0)) / 2;
  };
  const Summary got = summary_of(prepare(problem));
  const Vector weights = Eigen::Vector3d(0.1, 1, 30);
  const double steps = (got.upper.intercepts[0] - got.intercepts[0]) / got.std_errors.intercepts[0];
  const Vector of_noise =
      half_widths(got, Interval::prediction, weights).cwiseAbs2() - half_widths(got, Interval::confidence).cwiseAbs2();
  EXPECT_TRUE(of_noise.isApprox(steps * steps * got.noise_variance[0] * weights.cwiseInverse(), 1e-11));
  problem.weights *= 1e6;
  EXPECT_TRUE(half_widths(summary_of(prepare(problem)), Interval::prediction)
                  .isApprox(half_widths(got, Interval::prediction), 1e-12));
  for (const auto& [bad, text] :
       {std::pair(0.0, "positive weight"), {-1.0, "row 1 is negative"}, {NAN, "row 1 is NaN"}}) {
    EXPECT_TRUE(refuses(ErrorCode::invalid_data, text,
                        [&, bad = bad] { half_widths(got, Interval::prediction, Eigen::Vector3d(1, bad, 1)); }));
  }
}

TEST_P(Statistics, EachNanHasItsReason) {
  const auto expect = [&](const Problem& problem, std::initializer_list<Reason> wanted,
                          const SummaryOptions& how = {}) {
    Index bits = 0;
    for (const Reason reason : wanted) bits |= static_cast<Index>(reason);
    const Index got = summary_of(prepare(problem), how).reasons;
    EXPECT_EQ(got, bits) << testing::PrintToString(explain(got));
    EXPECT_EQ(explain(got).size(), wanted.size());
  };
  const Problem sound = random_problem(30, 3);
  expect(sound, {});
  expect({sound.x, sound.y, {}, 1}, {Reason::penalised});
  expect({sound.x, sound.y, {}, 0, false}, {Reason::no_intercept});
  expect(random_problem(4, 3), {Reason::no_residual_df});
  expect({sound.x, Matrix::Ones(30, 1)}, {Reason::constant_target, Reason::exact_fit});
  Problem odd = sound;
  odd.x.col(2) = Vector::Unit(30, 4);
  expect(odd, {Reason::full_leverage}, {Covariance::hc2});
  odd.x.col(2) = odd.x.col(1);
  expect(odd, {Reason::dependent_columns});
  std::vector<Index> clusters(30, 0);
  expect(sound, {Reason::one_cluster}, {Covariance::cluster, labels(clusters)});
  std::fill_n(clusters.begin(), 12, 1);
  expect(sound, {Reason::few_clusters}, {Covariance::cluster, labels(clusters)});
  odd.x.col(1) = Vector::Unit(30, 4);
  odd.x.col(2) = Vector::Unit(30, 5);
  expect(odd, {Reason::singular_covariance}, {Covariance::hc0});
}

TEST_P(Statistics, FaintNoiseKeepsTenDigitsOfItsSize) {
  std::mt19937_64 random(3);
  const auto [loud, model] = problem_with_known_solution(on_grid(random_matrix(3001, 7, random), 32).array() + 5, 2);
  const Matrix fitted = oracle_predict(loud.x, model);
  for (const int exponent : {-4, -11, -14, -16, -20, -30}) {
    Problem problem = loud;
    problem.y.col(1) = fitted.col(1) + std::ldexp(1.0, exponent) * (loud.y - fitted).col(1);
    const Summary got = summary_of(prepare(problem, kStorages[-exponent % 2]));
    EXPECT_NEAR(got.residual_squares[1] / (problem.y - fitted).col(1).squaredNorm(), 1, 1e-10) << exponent;
    EXPECT_EQ(got.passes, exponent == -4 ? 1 : 2);
  }
}

TEST_P(Statistics, NistsCertifiedValuesHold) {
  LINREG_NEEDS_FILE(reference_data("nist/certified.json"));
  const nlohmann::json problems = read_json(reference_data("nist/certified.json"));
  for (const auto& [name, certified] : problems.items()) {
    Problem problem = read_problem(reference_data("nist/" + name + ".csv"));
    problem.intercept = certified.at("intercept");
    const Summary got = summary_of(prepare(problem));
    const auto expect = [&, &name = name](double value, const std::string& text) {
      const double wanted = std::stod(text);
      EXPECT_NEAR(value, wanted, wanted == 0 ? 1e-14 : (name == "Filip" ? 1e-6 : 1e-10) * wanted) << name;
    };
    for (Index j = 0; j < problem.x.cols(); ++j) expect(got.std_errors.coefficients[j], certified.at("coef_se").at(j));
    if (problem.intercept) expect(got.std_errors.intercepts[0], certified.at("intercept_se"));
    expect(got.residual_std[0], certified.at("residual_sd"));
    expect(got.r_squared[0], certified.at("r_squared"));
  }
}

TEST_P(Statistics, ResidualsLeveragesAndIntervalsMatchTheirFormulas) {
  const Problem problem = random_problem(701, 5, 2, true);
  const Textbook book(problem);
  const Call call = prepare(problem, kStorages[1]);
  const Stored diagnostics(Matrix::Zero(701, 3), {}, GetParam().memory);
  diagnose(call.x.view(), call.y.view(), summary_of(call), diagnostics.view(), call.options);
  EXPECT_LT((diagnostics.read().leftCols(2) - book.r.cast<double>()).norm(), 1e-12);
  EXPECT_LT((diagnostics.read().col(2) - book.leverage.cast<double>()).norm(), 1e-14);

  const Stored out(Matrix::Zero(701, 4), kStorages[1], GetParam().memory);
  for (const Covariance kind : {Covariance::classical, Covariance::hc3}) {
    const Summary summary = summary_of(call, {kind, {}, 0.8});
    const double steps = (summary.upper.intercepts[0] - summary.intercepts[0]) / summary.std_errors.intercepts[0];
    for (const Interval interval : {Interval::confidence, Interval::prediction}) {
      intervals(call.x.view(), summary, interval, 0.8, out.view(), device_);
      for (Index t = 0; t < 2; ++t) {
        Vector variance = (book.z * book.covariance(t, kind, {})).cwiseProduct(book.z).rowwise().sum().cast<double>();
        if (interval == Interval::prediction)
          variance.array() += summary.noise_variance[t] * static_cast<double>(book.n / book.s.sum());
        const Vector fitted = oracle_predict(problem.x, summary).col(t);
        EXPECT_LT((out.read().col(2 * t) - (fitted - steps * variance.cwiseSqrt())).norm(), 1e-11);
        EXPECT_LT((out.read().col(2 * t + 1) - (fitted + steps * variance.cwiseSqrt())).norm(), 1e-11);
      }
    }
  }
}

TEST_P(Statistics, RescalingOrShiftingAColumnChangesNoPValue) {
  Problem problem = random_problem(60, 3, 1, true);
  problem.y = problem.y.reverse().eval();
  problem.x.col(1) = on_grid(problem.x.col(1), 22);  // So that the shift rounds nothing.
  for (const Covariance kind : {Covariance::classical, Covariance::hc3}) {
    const Summary wanted = summary_of(prepare(problem), {kind});
    for (const double scale : {1e-200, 1e-9, 1e200}) {
      Problem moved = problem;
      moved.x.col(0) *= scale;
      moved.x.col(1).array() += 1.7e9;
      moved.y *= std::sqrt(scale);
      moved.weights *= std::sqrt(scale);
      EXPECT_LT(relative_error(summary_of(prepare(moved), {kind}).p_values.coefficients, wanted.p_values.coefficients),
                1e-11)
          << scale;
    }
  }
}

TEST_P(Statistics, WhatCannotBeEstimatedIsNan) {
  Problem problem = random_problem(80, 4);
  const Summary reduced = summary_of(prepare({problem.x.leftCols(3), problem.y}));
  problem.x.col(3) = problem.x.col(1) - 2 * problem.x.col(2);
  const Summary got = summary_of(prepare(problem));
  EXPECT_NEAR(got.std_errors.coefficients[0], reduced.std_errors.coefficients[0], 1e-13);
  EXPECT_NEAR(got.std_errors.intercepts[0], reduced.std_errors.intercepts[0], 1e-13);
  EXPECT_NEAR(got.f_statistic[0], reduced.f_statistic[0], 1e-10);
  for (const Index j : {1, 2, 3})
    EXPECT_TRUE(std::isnan(got.p_values.coefficients[j]) && std::isnan(got.variance_inflation[j]));

  // A new row that breaks the dependency has no interval.
  Matrix fresh = problem.x.topRows(2);
  fresh(1, 3) += 0.001;
  const Stored out(Matrix::Zero(2, 2), {}, Memory::host);
  intervals(Stored(fresh, {}, GetParam().memory).view(), got, Interval::prediction, 0.95, out.view(), device_);
  EXPECT_TRUE(out.read().row(0).allFinite() && out.read().row(1).array().isNaN().all());

  problem.x.col(3).array() += 1;
  EXPECT_TRUE(std::isnan(summary_of(prepare(problem)).std_errors.intercepts[0]));
  problem.x.col(3) = Vector::Unit(80, 7);
  EXPECT_TRUE(std::isnan(summary_of(prepare(problem), {Covariance::hc3}).std_errors.coefficients[3]));
  problem.ridge = 1;
  const Summary penalised = summary_of(prepare(problem));
  EXPECT_TRUE(std::isnan(penalised.p_values.coefficients[0]) && std::isnan(penalised.aic[0]));
  EXPECT_NEAR(penalised.residual_squares[0], 80 * oracle_gradient(problem, penalised).mean_squared_errors[0], 1e-12);
  const Summary saturated = summary_of(prepare(random_problem(5, 4)), {Covariance::hc0});
  EXPECT_EQ(saturated.df_residual, 0);
  EXPECT_TRUE(std::isnan(saturated.std_errors.coefficients[0]) && std::isnan(saturated.log_likelihood[0]));
}

}  // namespace
}  // namespace linreg::test::summary_suite
