// Rotating one pair at a time is accurate at any scales, but takes ten sweeps or so, far below the speed of a matrix
// product. So a sweep that finds many pairs to rotate applies an orthogonal matrix that does the work of many
// rotations. Such a matrix keeps Jacobi's accuracy as long as it adds no more of a long column to a short one than the
// short one's own length. Whichever step ran, the next sweep judges the result by the same test.
#include "cpu/jacobi.hpp"

#include <Eigen/Jacobi>

#include "base/parallel.hpp"
#include "cpu/eigenvectors.hpp"
#include "cpu/factorizations.hpp"

namespace linreg::cpu {
namespace {

/// Columns with a cosine up to this count as orthogonal. It is the promised 1e-13, less the rounding of the cosine.
constexpr double kOrthogonal = 9.5e-14;
/// Columns with a smaller square count as zero, since their products would be rounded to subnormal numbers.
constexpr double kLeastSquare = 1e-292;
/// Rotations whose cosine and tangent are both below this nearly commute, and can be applied all at once.
constexpr double kSmallAngle = 1e-3;
/// One eigenproblem takes columns whose squares span this ratio. Its errors mix in up to 1e-8 of the longest column,
/// the root of the roundoff, and that must stay well below the shortest.
constexpr double kWindow = 1e-12;
/// Eigenvalues down to this share of a window's largest square are final. It is the root of kWindow, which leaves the
/// angles between their columns and those below the window at kSmallAngle.
constexpr double kResolved = 1e-6;
/// An eigenvector whose eigenvalue is a share s of the largest leaks into others by roundoff / s. Below this share,
/// that is more than the ratio of the lengths in a window.
constexpr double kMixed = 1e-10;
/// Mixing columns whose squares lie within this ratio costs a digit at most.
constexpr double kAlike = 100;
/// Squares within this relative distance form a cluster, in which even a tiny cosine may call for a wide rotation.
constexpr double kCluster = 1e-2;
/// Single rotations are faster than an eigenproblem for fewer columns than this.
constexpr Index kFewestTogether = 32;
/// They are faster than matrix products while under this share of the pairs needs one.
constexpr double kManyPairs = 1.0 / 16;
/// Only the first sweeps use matrix products, which leaves the last word to the method that is proven to converge.
constexpr int kMostBlockedSweeps = 12;
constexpr int kMostSweeps = 60;
/// A column may differ from A v by this share of the terms of that product, which is well above their rounding.
constexpr double kDrift = 5e-14;
/// It cannot drift so far unless some column is shorter than its terms by this factor.
constexpr double kCancelled = 100;
/// Pairs that agree to 12 digits, at scales of 1e-100 to 1e100, took six rounds. Dependent columns need never settle.
constexpr int kMostRefinements = 8;

/// The smaller rotation that makes two columns orthogonal, from their squares and their product.
Eigen::JacobiRotation<double> rotation_for(double first, double second, double product) {
  // This is half the tangent of twice the angle. Unequal squares keep it under 1e17, so its square is finite.
  const double ratio = product / (second - first);
  if (ratio * ratio < kRoundoff / 4) return {1, ratio};
  const double tangent = first == second ? 1 : ratio / (0.5 + std::sqrt(0.25 + ratio * ratio));
  const double cosine = 1 / std::sqrt(1 + tangent * tangent);
  return {cosine, cosine * tangent};
}

/// 1 / length, which turns products into cosines, or 0 for a column that counts as zero.
double inverse_length(double square) { return square > kLeastSquare ? 1 / std::sqrt(square) : 0; }

/// A stacked on V, so that each transformation of the columns reaches both.
class Jacobi {
 public:
  Jacobi(const OutputView& a, const OutputView& v, int threads)
      : stack_(a.rows + v.rows, a.cols), rows_(a.rows), count_(a.cols), threads_(threads) {
    stack_ << map_of(a), map_of(v);
  }

  [[nodiscard]] const Matrix& stack() const { return stack_; }

  void converge() {
    int sweeps = 0;
    while (sweeps < kMostSweeps && sweep(sweeps < kMostBlockedSweeps)) ++sweeps;
  }

  /// Where columns cancel twice over, V keeps the rounding of entries that were far larger on the way, and A V drifts
  /// from the columns by up to the roundoff times the square of the condition. If so, this replaces the columns with A
  /// V, so that more sweeps correct V, as in iterative refinement. Returns whether it did.
  bool replace_drifted(const Eigen::Ref<const Matrix>& a) {
    const auto v = stack_.bottomRows(count_);
    auto columns = stack_.topRows(rows_);
    const Vector lengths = a.colwise().norm();
    const auto terms = [&](Index j) { return lengths.dot(v.col(j).cwiseAbs()); };
    const auto cancelled = [&](Index j) { return terms(j) * inverse_lengths_[j] > kCancelled; };
    if (std::ranges::none_of(first_indices(count_), cancelled)) return false;
    const Matrix fresh = product(a, v, threads_);
    const auto drifted = [&](Index j) { return (fresh.col(j) - columns.col(j)).norm() > kDrift * terms(j); };
    if (std::ranges::none_of(first_indices(count_), drifted)) return false;
    columns = fresh;
    return true;
  }

 private:
  /// Returns false if the columns were orthogonal already.
  bool sweep(bool blocked) {
    products_ = gram_of(stack_.topRows(rows_), threads_);
    squares_ = products_.diagonal();
    inverse_lengths_ = squares_.unaryExpr(&inverse_length);
    if (!blocked || count_ < kFewestTogether) return rotate_pairs();

    double oblique = 0;
    double slight = 0;
    for_each_open_pair([&](Index i, Index j) { ++(cosine(i, j) > kSmallAngle ? oblique : slight); });
    const auto pairs = static_cast<double>(count_ * (count_ - 1)) / 2;
    // Wide rotations spread to the other pairs, so one for each column is many.
    if (oblique > static_cast<double>(count_)) {
      diagonalise_by_windows();
      return true;
    }
    return diagonalise_clusters() || (slight > kManyPairs * pairs && rotate_all_at_once()) || rotate_pairs();
  }

  /// Its absolute value, as the sweep started.
  [[nodiscard]] double cosine(Index i, Index j) const {
    return std::abs(products_(j, i)) * inverse_lengths_[i] * inverse_lengths_[j];
  }

  template <class F>
  void for_each_open_pair(F visit) const {
    for (Index i = 0; i < count_; ++i) {
      for (Index j = i + 1; j < count_; ++j) {
        if (cosine(i, j) > kOrthogonal) visit(i, j);
      }
    }
  }

  /// A cyclic sweep, over the pairs that were not orthogonal as it started.
  bool rotate_pairs() {
    const auto column = [&](Index j) { return stack_.col(j).head(rows_); };
    bool rotated = false;
    for (Index i = 0; i < count_; ++i) {
      // A part for each column keeps the stretches between parts short, since a whole sweep can be long.
      for_each_part(1, [&](int /*part*/) {
        for (Index j = i + 1; j < count_; ++j) {
          if (!(cosine(i, j) > kOrthogonal)) continue;
          const double product = column(i).dot(column(j));
          if (!(std::abs(product) > kOrthogonal * std::sqrt(squares_[i]) * std::sqrt(squares_[j]))) continue;
          stack_.applyOnTheRight(i, j, rotation_for(squares_[i], squares_[j], product));
          for (const Index changed : {i, j}) squares_[changed] = column(changed).squaredNorm();
          rotated = true;
        }
      });
    }
    return rotated;
  }

  /// Applies all the small rotations as I + K, where the skew-symmetric K holds their tangents. That converges
  /// quadratically (Ogita and Aishima, 2018). CholeskyQR makes it orthogonal, and keeps its tiny entries accurate.
  bool rotate_all_at_once() {
    Matrix k = Matrix::Zero(count_, count_);
    for_each_open_pair([&](Index i, Index j) {
      const double tangent = products_(j, i) / (squares_[j] - squares_[i]);
      if (std::max(cosine(i, j), std::abs(tangent)) <= kSmallAngle) k(j, i) = -tangent;
    });
    if (k.isZero(0)) return false;
    k.triangularView<Eigen::StrictlyUpper>() = -k.transpose();
    const Matrix root = root_of_one_plus_gram(k);
    k.diagonal().setOnes();
    trsm(view_of_dense(k), view_of_dense(root), Part::all, threads_);
    stack_ = product(stack_, k, threads_);
    return true;
  }

  /// The Cholesky factor of I + K^T K, which is positive definite for any K.
  [[nodiscard]] Matrix root_of_one_plus_gram(const Matrix& k) const {
    Matrix root = gram_of(k, threads_);
    root.diagonal().array() += 1;
    cholesky_on_host(root.cols(), span_of(root), {}, threads_);
    return root;
  }

  /// The eigenvectors of B^T B, in ascending order of their eigenvalues.
  [[nodiscard]] std::pair<Matrix, Vector> eigenpairs_of_gram(const Eigen::Ref<const Matrix>& b) const {
    Matrix vectors = gram_of(b, threads_);
    Vector values(vectors.cols());
    syevd(view_of_dense(vectors), span_of(values), threads_);
    return {std::move(vectors), std::move(values)};
  }

  /// Solves an eigenproblem for each large cluster in which many pairs need wide rotations.
  bool diagonalise_clusters() {
    std::vector<bool> taken(count_);
    for (Index i = 0; i < count_; ++i) {
      if (taken[i]) continue;
      Indices cluster;
      Index wide = 0;
      for (Index j = 0; j < count_; ++j) {
        const double gap = std::abs(squares_[j] - squares_[i]);
        if (taken[j] || !(gap < kCluster * squares_[i])) continue;
        cluster.push_back(j);
        if (cosine(i, j) > kOrthogonal && std::abs(products_(j, i)) > kSmallAngle * gap) ++wide;
      }
      if (wide < kFewestTogether) continue;
      const Matrix columns = stack_(Eigen::all, cluster);
      stack_(Eigen::all, cluster) = product(columns, eigenpairs_of_gram(columns.topRows(rows_)).first, threads_);
      for (const Index j : cluster) taken[j] = true;
    }
    return std::ranges::find(taken, true) != taken.end();
  }

  /// Makes the columns nearly orthogonal from any start. It takes a window of the longest columns that are left, turns
  /// them away from the finished ones, and diagonalises them. Those that stay long are finished, and the others join
  /// the next window, so the longest square that is left falls by kResolved each time.
  void diagonalise_by_windows() {
    Matrix finished(stack_.rows(), count_);
    Index done = 0;
    Vector sources = squares_;  // What each column's square would be if nothing had cancelled in it.
    Indices left = first_indices(count_);
    const auto longer_than = [&](double square) {
      Indices places;
      std::ranges::copy_if(left, std::back_inserter(places), [&](Index j) { return squares_[j] > square; });
      return places;
    };
    const auto store = [&](const Indices& places, const Matrix& columns) {
      stack_(Eigen::all, places) = columns;
      squares_(places) = columns.topRows(rows_).colwise().squaredNorm().transpose();
    };
    while (true) {
      double top = kLeastSquare;
      for (const Index j : left) top = std::max(top, squares_[j]);
      const double bottom = std::max(kWindow * top, kLeastSquare);
      Indices window = longer_than(bottom);
      if (window.empty()) break;
      if (done > 0) store(window, separated(stack_(Eigen::all, window), finished.leftCols(done)));
      window = longer_than(bottom);  // Without those that have just cancelled.
      if (window.empty()) continue;
      const Matrix columns = stack_(Eigen::all, window);
      const Matrix vectors = basis_for(columns, sources(window));
      sources(window) = Vector(vectors.cwiseAbs2().transpose() * Vector(sources(window)));
      store(window, product(columns, vectors, threads_));
      for (const Index j : longer_than(kResolved * top)) {
        finished.col(done++) = stack_.col(j);
        std::erase(left, j);
      }
    }
    finished.rightCols(count_ - done) = stack_(Eigen::all, left);
    stack_ = std::move(finished);
  }

  /// The eigenvectors of the window's Gram matrix. Those of the smallest eigenvalues come out as arbitrary mixtures,
  /// which would spread the rounding of long columns that cancel to short ones. So they are replaced with the basis of
  /// their span that keeps `sources` of different sizes apart: the eigenvectors of diag(sources) in that span.
  [[nodiscard]] Matrix basis_for(const Matrix& window, const Vector& sources) const {
    auto [vectors, values] = eigenpairs_of_gram(window.topRows(rows_));
    auto mixed = vectors.leftCols((values.array() < kMixed * values.maxCoeff()).count());
    if (mixed.cols() > 1 && sources.maxCoeff() > kAlike * sources.minCoeff())
      mixed = product(mixed, eigenpairs_of_gram(sources.cwiseSqrt().asDiagonal() * mixed).first, threads_);
    return std::move(vectors);
  }

  /// Takes from the `window` its projection on the orthogonal `longer` columns, whose coefficients -2 S are small. The
  /// block reflection I - 2 Y (Y^T Y)^-1 Y^T with Y = [S; I] does so to third order, and is exactly orthogonal.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): a Ref is written through.
  [[nodiscard]] Matrix separated(Matrix window, Eigen::Ref<Matrix> longer) const {
    const Vector scales = -0.5 * longer.topRows(rows_).colwise().squaredNorm().cwiseInverse();
    const Matrix s = scales.asDiagonal() * product(longer.topRows(rows_).transpose(), window.topRows(rows_), threads_);
    Matrix along = window;
    gemm(1, view_of_dense(longer), view_of_dense(s), view_of_dense(along), Part::all, threads_);
    const Matrix inverse_root = inverse_of_upper(root_of_one_plus_gram(s), threads_);
    along = product(along, Matrix(2 * gram_of(inverse_root.transpose(), threads_)), threads_);
    window -= along;
    gemm(-1, view_of_dense(along), view_of_dense(s.transpose()), view_of_dense(longer), Part::all, threads_);
    return window;
  }

  Matrix stack_;
  Index rows_;  ///< Of A.
  Index count_;
  int threads_;
  Matrix products_;  ///< A^T A as the sweep started.
  Vector inverse_lengths_;
  Vector squares_;
};

}  // namespace

void gesvj(const OutputView& a, const OutputView& rotations, int threads) {
  if (a.cols < 2) return;
  Jacobi jacobi(a, rotations, threads);
  jacobi.converge();
  if (rotations.rows == a.cols && map_of(rotations).isIdentity(0)) {
    for (int round = 0; round < kMostRefinements && jacobi.replace_drifted(map_of(a)); ++round) jacobi.converge();
  }
  map_of(a) = jacobi.stack().topRows(a.rows);
  map_of(rotations) = jacobi.stack().bottomRows(rotations.rows);
}

}  // namespace linreg::cpu
