// The host's cubic algebra against Eigen's own, on each instruction set, at the sizes where a block changes.
#include "cpu/factorizations.hpp"

#include <gtest/gtest.h>

#include <Eigen/QR>

#include "support/instruction_sets.hpp"

namespace linreg::test {

using namespace cpu;  // NOLINT(google-build-using-namespace): it is what this file tests.

namespace {

using Dense = OnEachInstructionSet;
INSTANTIATE_TEST_SUITE_P(, Dense, Dense::all(), Dense::name_of);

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

}  // namespace
}  // namespace linreg::test
