// The host's cubic algebra against Eigen's own, on each instruction set, at the sizes where a block changes.
#include "cpu/factorizations.hpp"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <Eigen/QR>

#include "cpu/eigenvectors.hpp"
#include "support/problem.hpp"

namespace linreg::test {
namespace {

class Dense : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  Matrix make(Index rows, Index cols) { return random_matrix(rows, cols, random_) / 3; }

  std::mt19937_64 random_{1};
};
INSTANTIATE_TEST_SUITE_P(, Dense, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& test) { return hwy::TargetName(test.param); });

TEST_P(Dense, ProductsTakeAnyShapeAndDoNotDependOnThreads) {
  for (const auto& [rows, depth, cols] : {std::array<Index, 3>{1, 1, 1}, {7, 0, 3}, {65, 257, 33}, {131, 40, 98}}) {
    const Matrix a = make(rows, depth);
    const Matrix b = make(cols + 2, depth);
    const Matrix got = product(a, b.topRows(cols).transpose(), 3);
    EXPECT_LE((got - a * b.topRows(cols).transpose()).norm(), 1e-15 * a.norm() * b.norm());
    EXPECT_EQ(got, product(a, b.topRows(cols).transpose(), 1));
  }
}

TEST_P(Dense, CholeskyItsSolveAndItsInverseLeaveOnlyRounding) {
  for (const Index order : {1, 15, 32, 33, 65, 163}) {
    const Matrix h = gram_of(make(3 * order, order), 2);
    const Matrix right = make(order, 6);
    Matrix u = h;
    Matrix solutions = right;
    ASSERT_TRUE(cholesky_on_host(order, span_of(u), span_of(solutions), 3));
    u.triangularView<Eigen::StrictlyLower>().setZero();
    EXPECT_LT((u.transpose() * u - h).norm(), 1e-14 * h.norm()) << order;
    EXPECT_LT((h * solutions - right).norm(), 1e-14 * right.norm()) << order;
    EXPECT_TRUE((u * inverse_of_upper(u, 3)).isIdentity(1e-14)) << order;
    (u = h)(order - 1, order - 1) = 0;
    EXPECT_FALSE(cholesky_on_host(order, span_of(u), {}, 3));
  }
}

TEST_P(Dense, QrKeepsTheGramMatrixOfDenseAndStackedRows) {
  for (const Index cols : {1, 32, 33, 101}) {
    Matrix tall = make(2 * cols + 5, cols);
    for (const bool stacked : {false, true}) {
      if (stacked) {
        tall.topRows(cols).triangularView<Eigen::StrictlyLower>().setZero();
        tall.bottomRows(cols).triangularView<Eigen::StrictlyLower>().setZero();
        tall.col(cols / 3).setZero();
      }
      const Matrix r = qr_triangle(tall, 2);
      EXPECT_TRUE(r.isUpperTriangular(0));
      EXPECT_LE((r.transpose() * r - tall.transpose() * tall).norm(), 1e-15 * tall.squaredNorm()) << cols;
    }
  }
}

TEST_P(Dense, RoughEigenvectorsAreOrthogonalAndNearlyDiagonalise) {
  for (const Index order : {1, 47, 48, 131}) {
    const Matrix q = make(order, order).householderQr().householderQ();
    for (const double spacing : {0.0, 1e-15, 1e-14, 1e-12, 1e-6, 1.0}) {
      // Three clusters, or a spread over six digits.
      const Vector values = Vector::NullaryExpr(order, [&](Index i) {
        return spacing == 1 ? std::pow(1e-6, static_cast<double>(i) / 131)
                            : static_cast<double>(1 + i % 3) + spacing * static_cast<double>(i);
      });
      for (const Matrix& h : {Matrix(q * values.asDiagonal() * q.transpose()), Matrix(values.asDiagonal())}) {
        Matrix v = h;
        Vector found(order);
        cpu::syevd(view_of_dense(v), span_of(found), 2);
        EXPECT_TRUE((v.transpose() * v).isIdentity(1e-13)) << order << ", " << spacing;
        Matrix turned = v.transpose() * h * v;
        turned.diagonal().setZero();
        EXPECT_LT(turned.cwiseAbs().maxCoeff(), 1e-10) << order << ", " << spacing;
      }
    }
  }
}

}  // namespace
}  // namespace linreg::test
