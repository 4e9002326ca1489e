// Eigenvectors of a symmetric tridiagonal matrix by divide and conquer (Cuppen, 1981). The matrix is two halves plus a
// term of rank one. In the halves' eigenvectors it is D + rho z z^T, whose eigenvalues are the roots of the secular
// equation 1 / rho + sum z_i^2 / (d_i - x) = 0, and whose eigenvectors are (D - x I)^-1 z.
#include <Eigen/Eigenvalues>
#include <array>

#include "base/parallel.hpp"
#include "cpu/factorizations.hpp"
#include "cpu/tridiagonal.hpp"

namespace linreg::cpu {
namespace {

using Array = Eigen::ArrayXd;

/// Up to this order the QR algorithm is faster than another division.
constexpr Index kLeafOrder = 16;
/// An error of this relative size is no more than the rounding of a sum. LAPACK's dlaed2 deflates at the same.
constexpr double kNegligible = 8 * kRoundoff;
/// A root takes about five steps. The limit only bounds the work where rounding keeps it from settling.
constexpr int kMostSteps = 100;
/// So many roots repay waking a thread.
constexpr Index kRootsPerThread = 64;

/// Returns the root that follows pole j, for ascending poles and the weights rho z_i^2. It is found as an offset from
/// the nearer pole, so that `gaps`, the poles less the root, are accurate relative to themselves. Each step matches the
/// sums on either side with one pole each (the "middle way" of Li, 1993), and bisects if that leaves the bracket.
double secular_root(const Array& poles, const Array& weights, Index j, Eigen::Ref<Array> gaps) {
  const Index after = poles.size() - j - 1;
  const double width = after > 0 ? poles[j + 1] - poles[j] : 2 * weights.sum();
  double origin = poles[j];
  double low = 0;
  double high = width;
  double x = width / 2;
  for (int step = 0; step < kMostSteps; ++step) {
    gaps = ((poles - origin) - x).inverse();
    const double left = (weights * gaps).head(j + 1).sum();
    const double right = (weights * gaps).tail(after).sum();
    const double value = 1 + left + right;
    if (std::abs(value) <= kNegligible * (1 - left + right)) break;
    if (step == 0 && value < 0 && after > 0) {
      origin = poles[j + 1];
      x = -x;
      high = 0;
    }
    (value < 0 ? low : high) = x;

    // The model is c + s / (p - x) + t / (q - x), where one of p and q is zero.
    const double p = poles[j] - origin;
    const double q = p + width;
    const double left_slope = (weights * gaps.square()).head(j + 1).sum();
    const double right_slope = (weights * gaps.square()).tail(after).sum();
    const double s = left_slope * (p - x) * (p - x);
    const double t = right_slope * (q - x) * (q - x);
    const double c = value - left_slope * (p - x) - right_slope * (q - x);
    const double a = c * (p + q) + s + t;
    const double b = s * q + t * p;
    const double radical = std::sqrt(std::abs(a * a - 4 * b * c));
    const double next = a > 0 ? 2 * b / (a + radical) : (a - radical) / (2 * c);
    if (std::abs(next - x) <= 2 * kRoundoff * std::abs(x)) break;
    x = low < next && next < high ? next : (low + high) / 2;
  }
  gaps = (poles - origin) - x;
  return origin + x;
}

/// Returns the eigenvectors of D + rho z z^T, and overwrites the poles, D, with the eigenvalues. The vectors are built
/// from the z for which the computed roots are exact, which makes them orthogonal (Gu and Eisenstat, 1995).
Matrix solve_rank_one(Array& poles, double rho, const Array& z, int threads) {
  const Index n = poles.size();
  const Array weights = rho * z.square();
  Array roots(n);
  Matrix vectors(n, n);
  const int parts = static_cast<int>(std::clamp<Index>(n / kRootsPerThread, 1, threads));
  for_each_part(parts, [&](int part) {
    for (Index j = part; j < n; j += parts) roots[j] = secular_root(poles, weights, j, vectors.col(j).array());
  });
  Array exact = vectors.diagonal();
  for (Index j = 0; j < n; ++j) {
    const auto ratios = vectors.col(j).array() / (poles - poles[j]);
    exact.head(j) *= ratios.head(j);
    exact.tail(n - j - 1) *= ratios.tail(n - j - 1);
  }
  exact = exact.abs().sqrt() * z.sign();
  for_each_part(parts, [&](int part) {
    for (Index j = part; j < n; j += parts) {
      vectors.col(j) = exact / vectors.col(j).array();
      vectors.col(j) *= 1 / vectors.col(j).norm();
    }
  });
  poles = roots;
  return vectors;
}

/// Turns the eigenvalues and the block diagonal eigenvectors of two halves into those of the whole.
void merge(Eigen::Ref<Vector> d, Eigen::Ref<Matrix> q, Index half, double coupling, int threads) {
  const Index n = d.size();
  const double rho = 2 * std::abs(coupling);
  Vector z = std::sqrt(0.5) * (q.row(half - 1) + std::copysign(1.0, coupling) * q.row(half));
  Indices ascending = first_indices(n);
  std::ranges::sort(ascending, {}, [&](Index i) { return d[i]; });

  // Deflation: a column is an eigenvector already if its z is negligible, or once a rotation has moved its z to a
  // column of nearly the same eigenvalue.
  const double tolerance = kNegligible * std::max(1.0, d.cwiseAbs().maxCoeff());
  Indices kept;
  std::vector<std::array<bool, 2>> fills_half(n);
  for (const Index j : ascending) {
    if (rho * std::abs(z[j]) <= tolerance) continue;
    fills_half[j] = {j < half, j >= half};
    if (!kept.empty()) {
      const Index i = kept.back();
      const double length = std::sqrt(z[i] * z[i] + z[j] * z[j]);
      const double cosine = z[j] / length;
      const double sine = z[i] / length;
      const double gap = d[j] - d[i];
      if (std::abs(gap * cosine * sine) <= tolerance) {
        q.applyOnTheRight(i, j, Eigen::JacobiRotation(cosine, sine));
        d[i] += gap * sine * sine;
        d[j] -= gap * sine * sine;
        z[j] = length;
        for (const int side : {0, 1}) fills_half[j][side] |= fills_half[i][side];
        kept.pop_back();
      }
    }
    kept.push_back(j);
  }

  Array poles = d(kept);
  const Matrix vectors = solve_rank_one(poles, rho, z(kept), threads);
  d(kept) = poles;
  for (const int side : {0, 1}) {
    auto rows = side == 0 ? q.topRows(half) : q.bottomRows(n - half);
    Indices places, columns;
    for (Index k = 0; k < std::ssize(kept); ++k) {
      if (!fills_half[kept[k]][side]) continue;
      places.push_back(k);
      columns.push_back(kept[k]);
    }
    rows(Eigen::all, kept) = product(Matrix(rows(Eigen::all, columns)), Matrix(vectors(places, Eigen::all)), threads);
  }
}

// NOLINTNEXTLINE(misc-no-recursion): it halves the order.
void divide(Eigen::Ref<Vector> d, const Eigen::Ref<const Vector>& subdiagonal, Eigen::Ref<Matrix> q, int threads) {
  const Index n = d.size();
  if (n <= kLeafOrder) {
    Eigen::SelfAdjointEigenSolver<Matrix> solver;
    solver.computeFromTridiagonal(d, subdiagonal);
    d = solver.eigenvalues();
    q = solver.eigenvectors();
    return;
  }
  const Index half = n / 2;
  const Index rest = n - half;
  const double coupling = subdiagonal[half - 1];
  d.segment(half - 1, 2).array() -= std::abs(coupling);
  divide(d.head(half), subdiagonal.head(half - 1), q.topLeftCorner(half, half), threads);
  divide(d.tail(rest), subdiagonal.tail(rest - 1), q.bottomRightCorner(rest, rest), threads);
  merge(d, q, half, coupling, threads);
}

}  // namespace

Matrix stedc(Tridiagonal& t, int threads) {
  Matrix q = Matrix::Zero(t.diagonal.size(), t.diagonal.size());
  divide(t.diagonal, t.subdiagonal, q, threads);
  return q;
}

}  // namespace linreg::cpu
