// The host's eigenvectors and Jacobi SVD, on each instruction set, on the spectra and scales that are hard for them.
#include <gtest/gtest.h>

#include <Eigen/QR>
#include <functional>

#include "cpu/eigenvectors.hpp"
#include "cpu/factorizations.hpp"
#include "cpu/jacobi.hpp"
#include "support/instruction_sets.hpp"

namespace linreg::test {

using namespace cpu;  // NOLINT(google-build-using-namespace): it is what this file tests.

namespace {

using LongMatrix = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;

/// `at(i)` for each index, which it gets as a double.
Vector tabulate(Index count, const std::function<double(double)>& at) {
  return Vector::LinSpaced(count, 0, static_cast<double>(count - 1)).unaryExpr(at);
}

/// From 1 down to 10^-digits, evenly in the exponent.
Vector graded(Index count, double digits) {
  return tabulate(count, [&](double i) { return std::pow(10, -digits * i / std::max<double>(count - 1, 1)); });
}

double largest_of(const Matrix& m) { return m.cwiseAbs().maxCoeff<Eigen::PropagateNaN>(); }

double distance_from_orthonormal(const Matrix& v) {
  return largest_of(v.transpose() * v - Matrix::Identity(v.cols(), v.cols()));
}

struct Eigenpairs {
  Eigenpairs(Matrix h, int threads) : vectors(std::move(h)), values(vectors.cols()) {
    cpu::syevd(view_of_dense(vectors), span_of(values), threads);
  }
  Matrix vectors;
  Vector values;
};

void expect_eigenpairs(const Matrix& h) {
  const auto [vectors, values] = Eigenpairs(h, 2);
  EXPECT_TRUE(std::ranges::is_sorted(values));
  EXPECT_LT(distance_from_orthonormal(vectors), 2e-14);
  EXPECT_LE(largest_of(h * vectors - vectors * values.asDiagonal()), 2e-14 * largest_of(values));
}

struct Svd {
  Svd(Matrix a, int threads) : columns(std::move(a)), v(Matrix::Identity(columns.cols(), columns.cols())) {
    cpu::gesvj(view_of_dense(columns), view_of_dense(v), threads);
  }
  Matrix columns;
  Matrix v;
};

/// The columns are orthogonal, and each is A v to within the rounding of that very product.
void expect_svd(const Matrix& a, const Svd& svd) {
  EXPECT_LT(distance_from_orthonormal(svd.columns.colwise().normalized()), 1e-13);
  EXPECT_LT(distance_from_orthonormal(svd.v), 5e-14);
  const Matrix errors = (a * svd.v - svd.columns).colwise().norm();
  EXPECT_LT(largest_of(errors.cwiseQuotient(a.colwise().norm() * svd.v.cwiseAbs())), 1e-13);
}

class Spectra : public OnEachInstructionSet {
 protected:
  Matrix orthogonal(Index order) { return make(order, order).householderQr().householderQ(); }

  Matrix with_eigenvalues(const Vector& values) {
    const Matrix q = orthogonal(values.size());
    return Matrix(q * values.asDiagonal() * q.transpose()).selfadjointView<Eigen::Lower>();
  }

  Matrix with_singular_values(const Vector& values) {
    const Matrix left = orthogonal(values.size());
    return left * values.asDiagonal() * orthogonal(values.size());
  }

  /// Scales from 10^-digits to 10^digits, in no order.
  Vector scales(Index count, double digits) {
    Vector all = std::pow(10, digits) * graded(count, 2 * digits);
    std::ranges::shuffle(span_of(all), random_);
    return all;
  }
};
INSTANTIATE_TEST_SUITE_P(, Spectra, Spectra::all(), Spectra::name_of);

TEST_P(Spectra, EigenvectorsOfTightClustersAreOrthogonal) {
  for (const Index order : {1, 2, 27, 28, 65, 131}) {
    for (const double spacing : {0.0, 1e-15, 1e-14, 1e-12, 1e-6, 1.0}) {
      SCOPED_TRACE(testing::Message() << order << ", " << spacing);
      const Vector values = tabulate(order, [&](double i) { return std::fmod(i, 3) - 1 + spacing * i; });
      expect_eigenpairs(with_eigenvalues(values));
      expect_eigenpairs(values.asDiagonal());
    }
  }
}

TEST_P(Spectra, EigenvectorsOfSingularAndGradedMatricesAtAnyScale) {
  for (const Index order : {3, 27, 40, 97}) {
    for (const double scale : {0.0, 1e-290, 1.0, -1.0, 1e290}) {
      SCOPED_TRACE(testing::Message() << order << ", " << scale);
      expect_eigenpairs(Matrix::Constant(order, order, scale));
      expect_eigenpairs(scale * gram_of(make(order / 3, order), 1));
      expect_eigenpairs(scale * with_eigenvalues(graded(order, 20)));
      expect_eigenpairs(scale * gram_of(make(order, order) * graded(order, 160).asDiagonal(), 1));
    }
  }
}

// Wilkinson's matrices have pairs of eigenvalues that agree to many digits, and gluing copies of them makes clusters.
TEST_P(Spectra, EigenvectorsOfHardTridiagonalMatrices) {
  for (const Index order : {21, 105}) {
    for (const double glue : {0.0, 1e-200, 1e-14, 1e-8, 1.0}) {
      for (const double diagonal : {0.0, 1.0}) {
        SCOPED_TRACE(testing::Message() << order << ", " << glue << ", " << diagonal);
        Matrix h = tabulate(order, [&](double i) { return diagonal * std::abs(std::fmod(i, 21) - 10); }).asDiagonal();
        for (Index i = 1; i < order; ++i) h(i, i - 1) = h(i - 1, i) = i % 21 == 0 ? glue : -1;
        expect_eigenpairs(h);
      }
    }
  }
}

TEST_P(Spectra, ValuesThatAreNotFiniteGiveNanAndNoHang) {
  for (const Index order : {5, 70}) {
    for (const double bad : {std::nan(""), HUGE_VAL}) {
      Matrix h = gram_of(make(order, order), 1);
      h(3, 1) = h(1, 3) = bad;
      EXPECT_TRUE(Eigenpairs(h, 1).values.array().isNaN().all());
      EXPECT_FALSE(Svd(h, 1).columns.allFinite());
    }
  }
}

TEST_P(Spectra, ResultsDoNotDependOnThreads) {
  const Matrix h = gram_of(make(650, 650), 2);  // Large enough for three shares of the reduction.
  EXPECT_EQ(Eigenpairs(h, 1).vectors, Eigenpairs(h, 2).vectors);
  expect_eigenpairs(h);
  const Matrix a = make(150, 150) * scales(150, 5).asDiagonal();
  EXPECT_EQ(Svd(a, 1).v, Svd(a, 3).v);
}

TEST_P(Spectra, JacobiMakesColumnsOrthogonalAtAnyScalesAndCondition) {
  for (const Index order : {1, 2, 31, 32, 101}) {
    for (const double condition_digits : {0, 4, 12}) {
      for (const double scale_digits : {0, 1, 3, 10, 100}) {
        SCOPED_TRACE(testing::Message() << order << ", " << condition_digits << ", " << scale_digits);
        const Matrix unscaled = with_singular_values(graded(order, condition_digits));
        const Matrix a = unscaled * scales(order, scale_digits).asDiagonal();
        expect_svd(a, Svd(a, 2));
      }
    }
  }
}

// The Gram matrix cannot tell the differences of these pairs apart, and each carries the rounding of its own scale.
TEST_P(Spectra, JacobiKeepsNearlyEqualPairsOfOtherScalesApart) {
  for (const Index pairs : {8, 30}) {
    for (const double difference : {1e-4, 1e-6, 1e-9, 1e-12}) {
      for (const double scale_digits : {1, 3, 10, 100}) {
        SCOPED_TRACE(testing::Message() << pairs << ", " << difference << ", " << scale_digits);
        Matrix a = orthogonal(2 * pairs) + 0.1 * make(2 * pairs, 2 * pairs);
        a.rightCols(pairs) = a.leftCols(pairs) + difference * a.rightCols(pairs);
        a *= Vector(scales(pairs, scale_digits).replicate(2, 1)).asDiagonal();
        expect_svd(a, Svd(a, 2));
      }
    }
  }
}

TEST_P(Spectra, JacobiFinishesFromTheEigenvectorsOfTheGramMatrix) {
  const Index order = 120;
  for (const Vector& values : {graded(order, 5), tabulate(order, [](double i) { return i < 50 ? 1 : 1e-4; })}) {
    const Matrix a = with_singular_values(values);
    Svd svd(a, 2);
    svd.v = Eigenpairs(gram_of(a, 2), 2).vectors;
    svd.columns = a * svd.v;
    cpu::gesvj(view_of_dense(svd.columns), view_of_dense(svd.v), 2);
    expect_svd(a, svd);
    Vector found = svd.columns.colwise().norm();
    std::ranges::sort(span_of(found), std::greater());
    EXPECT_LT(largest_of(found - values), 2e-14);
  }
}

TEST_P(Spectra, JacobiKeepsTheMatrixWhenColumnsAreZeroOrDependent) {
  for (const Index rows : {10, 60, 200}) {
    Matrix a = make(rows, 60);
    a.col(7).setZero();
    a.rightCols(20) = a.leftCols(20);
    const Svd svd(a, 2);
    EXPECT_LT(distance_from_orthonormal(svd.v), 5e-14);
    EXPECT_LT(largest_of(svd.columns * svd.v.transpose() - a), 1e-13 * largest_of(a));
    EXPECT_EQ((svd.columns.colwise().norm().array() > 1e-13 * a.norm()).count(), std::min<Index>(rows, 39));
  }
}

// This is what ridge searches need. The error may grow with the condition of the scaled columns, and not with the
// scales.
TEST_P(Spectra, JacobiGivesTheRidgePathAtAnyScales) {
  const Index order = 80;
  for (const double condition_digits : {1, 4}) {
    for (const double scale_digits : {3, 10, 100}) {
      const Matrix unscaled = with_singular_values(graded(order, condition_digits));
      const Matrix a = unscaled * scales(order, scale_digits).asDiagonal();
      const Vector y = make(order, 1);
      const Svd svd(a, 2);
      for (const double root_penalty : scales(5, scale_digits)) {
        LongMatrix stacked(2 * order, order);
        stacked << a.cast<long double>(), root_penalty * LongMatrix::Identity(order, order);
        const Vector exact = stacked.householderQr()
                                 .solve(LongMatrix::Identity(2 * order, order) * y.cast<long double>())
                                 .cast<double>();
        const Vector squares = svd.columns.colwise().squaredNorm().array() + root_penalty * root_penalty;
        const Vector found = svd.v * (svd.columns.transpose() * y).cwiseQuotient(squares);
        const Vector lengths = stacked.colwise().norm().cast<double>();
        EXPECT_LT((found - exact).cwiseProduct(lengths).norm(),
                  1e-13 * std::pow(10, condition_digits) * exact.cwiseProduct(lengths).norm())
            << condition_digits << ", " << scale_digits << ", " << root_penalty;
      }
    }
  }
}

}  // namespace
}  // namespace linreg::test
