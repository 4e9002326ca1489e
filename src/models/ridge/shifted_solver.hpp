// Solves (G + penalty I) x = b for many penalties, where G is a Gram matrix of columns or of rows. It stays on the
// backend.
#pragma once

#include <functional>
#include <optional>

#include "backend/algebra.hpp"

namespace linreg {

/// A route through a Gram matrix gives way to the SVD of a QR factor if a score's estimated error is above this share.
/// The estimates are bounds in all but name, and ordinary data keeps eleven digits or more.
inline constexpr double kMostScoreError = 1e-7;

/// G V, with the accuracy of whatever G was made from.
using GramProduct = std::function<DenseMatrix(const DenseMatrix&)>;

struct Eigenpairs {
  DenseMatrix vectors;
  Vector values;  ///< Ascending, and not negative.
  double noise;   ///< A value under this cannot be told from zero.

  /// 1 / (value + penalty), with a column for each penalty.
  [[nodiscard]] Matrix filters(std::span<const double> penalties) const;
};

/// `syevd` alone errs by the roundoff times the largest eigenvalue. So the eigenvectors of values that are far smaller,
/// even with `least_penalty` added, are corrected from their `times_gram` with G, and diagonalised again by themselves.
/// Gives nothing if those sums span more than this can resolve.
std::optional<Eigenpairs> eigenpairs_of(const DenseMatrix& gram, double least_penalty, const GramProduct& times_gram);

/// By eigenvectors, or by a Cholesky factor for each penalty. Where that fails, the solutions are NaN.
class ShiftedSolver {
 public:
  /// Whichever costs less for these penalties. Nothing if `eigenpairs_of` gives nothing.
  static std::optional<ShiftedSolver> of(const DenseMatrix& gram, std::span<const double> penalties,
                                         const GramProduct& times_gram = {});
  ShiftedSolver(DenseMatrix gram, std::optional<Eigenpairs> pairs) : gram_(std::move(gram)), pairs_(std::move(pairs)) {}

  [[nodiscard]] const std::optional<Eigenpairs>& eigenpairs() const { return pairs_; }

  /// Each column of B has a penalty of its own.
  DenseMatrix solve(const DenseMatrix& b, const Vector& penalties);
  /// The same, with an error that is no larger than Cholesky's in the scale of any column of G.
  DenseMatrix solve_stably(const DenseMatrix& b, const Vector& penalties);

  /// Calls `visit(first, models)` for some penalties at a time, from number `first` on. `models` is `left` times the
  /// solutions for all of B, for each of those penalties in turn. An empty `left` stands for the identity.
  void for_each_batch(const DenseMatrix& left, const DenseMatrix& b, std::span<const double> penalties,
                      const std::function<void(Index, const DenseMatrix&)>& visit);

 private:
  DenseMatrix solve_by_cholesky(const DenseMatrix& b, double penalty);

  DenseMatrix gram_;
  std::optional<Eigenpairs> pairs_;
  DenseMatrix factor_;  // For the last penalty.
  double factored_penalty_ = kUnknown;
};

/// A + B.
DenseMatrix sum_of(const DenseMatrix& a, const DenseMatrix& b);

}  // namespace linreg
