#include "cpu/jacobi.hpp"

#include <Eigen/Jacobi>
#include <utility>

#include "cpu/factorizations.hpp"

namespace linreg::cpu {

void gesvj(const OutputView& a, const OutputView& rotations, int threads) {
  auto columns = map_of(a);
  auto v = map_of(rotations);
  const Index count = columns.cols();
  Vector squares;
  bool rotated = true;
  for (int sweep = 0; sweep < 60 && std::exchange(rotated, false); ++sweep) {
    const Matrix products = gram_of(columns, threads);  // As the sweep starts, to pass over most pairs quickly.
    squares = products.diagonal();
    const Vector bounds = std::sqrt(1e-13) * squares.cwiseSqrt();
    for (Index i = 0; i < count; ++i) {
      for (Index j = i + 1; j < count; ++j) {
        if (std::abs(products(j, i)) <= bounds[i] * bounds[j]) continue;
        const double product = columns.col(i).dot(columns.col(j));
        if (!(std::abs(product) > 1e-13 * std::sqrt(squares[i]) * std::sqrt(squares[j]))) continue;
        const double half_gap = (squares[j] - squares[i]) / 2;
        const double tangent = product / (half_gap + std::copysign(std::hypot(half_gap, product), half_gap));
        const double cosine = 1 / std::sqrt(1 + tangent * tangent);
        const Eigen::JacobiRotation rotation(cosine, cosine * tangent);
        columns.applyOnTheRight(i, j, rotation);
        v.applyOnTheRight(i, j, rotation);
        for (const Index changed : {i, j}) squares[changed] = columns.col(changed).squaredNorm();
        rotated = true;
      }
    }
  }
}

}  // namespace linreg::cpu
