#include "base/host_algebra.hpp"

#include <Eigen/Householder>
#include <numbers>
#include <numeric>

namespace linreg {

DoubleDoubles to_double_doubles(const Vector& values) {
  DoubleDoubles pairs(values.size());
  for (Index i = 0; i < values.size(); ++i) pairs[i].high = values[i];
  return pairs;
}

Vector rounded(const DoubleDoubles& values) {
  return Vector::NullaryExpr(std::ssize(values), [&](Index i) { return rounded(values[i]); });
}

Indices first_indices(Index count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), Index{0});
  return indices;
}

Indices spread_rows(Index n, Index count) {
  Indices rows = first_indices(std::min(n, count));
  if (n <= count) return rows;
  for (Index& row : rows) {
    const double turns = (static_cast<double>(row) + 0.5) * std::numbers::phi;
    row = static_cast<Index>((turns - std::floor(turns)) * static_cast<double>(n));
  }
  return rows;
}

Indices pick(const Indices& from, const Indices& positions) {
  Indices picked(positions.size());
  std::ranges::transform(positions, picked.begin(), [&](Index position) { return from[position]; });
  return picked;
}

// NOLINTBEGIN(performance-unnecessary-value-param): a Ref is written through.
void solve_upper(const Eigen::Ref<const Matrix>& u, Eigen::Ref<Vector> b) {
  if (b.size() > 0) u.triangularView<Eigen::Upper>().solveInPlace(b);
}

void solve_normal(const Eigen::Ref<const Matrix>& u, Eigen::Ref<Vector> b) {
  // Up to this order, Eigen's blocked solves spend more on setting up than on arithmetic.
  constexpr Index kMostUnblocked = 12;
  const Index order = b.size();
  if (order > kMostUnblocked) {
    u.transpose().triangularView<Eigen::Lower>().solveInPlace(b);
    return solve_upper(u, b);
  }
  for (Index j = 0; j < order; ++j) {
    double rest = b[j];
    for (Index i = 0; i < j; ++i) rest -= u(i, j) * b[i];
    b[j] = rest / u(j, j);
  }
  for (Index j = order; j-- > 0;) {
    const double value = b[j] /= u(j, j);
    for (Index i = 0; i < j; ++i) b[i] -= u(i, j) * value;
  }
}
// NOLINTEND(performance-unnecessary-value-param)

Vector row_squares(const Eigen::Ref<const Matrix>& matrix) {
  Vector squares = Vector::Zero(matrix.rows());
  for (const auto& column : matrix.colwise()) squares += column.cwiseAbs2();
  return squares;
}

std::map<double, Indices> places_of(std::span<const double> values) {
  std::map<double, Indices> places;
  for (Index i = 0; i < std::ssize(values); ++i) places[values[i]].push_back(i);
  return places;
}

Matrix column_triangle(const Eigen::Ref<const Matrix>& u, const Indices& columns) {
  const Index count = std::ssize(columns);
  Matrix a = u(Eigen::all, columns);
  Vector workspace(count);
  for (Index j = 0; j < count; ++j) {
    const Index height = columns[j] - j + 1;  // Column j is zero below row columns[j].
    if (height == 1) continue;
    auto below = a.col(j).segment(j, height);
    double tau = 0;
    double beta = 0;
    below.makeHouseholderInPlace(tau, beta);
    a.block(j, j + 1, height, count - j - 1).applyHouseholderOnTheLeft(below.tail(height - 1), tau, workspace.data());
    a(j, j) = beta;
  }
  return a.topRows(count).triangularView<Eigen::Upper>();
}

}  // namespace linreg
