// Ways to get a factor of the centred X, each as accurate as the data calls for.
#pragma once

#include <optional>

#include "solve/triangular_factor.hpp"

namespace linreg {

/// The Cholesky factor of a Gram matrix, and the solutions that came with it.
struct Solved {
  TriangularFactor triangle;
  Matrix solutions;  ///< One column for each target.
};

/// Which targets to solve for.
enum class Solutions { all, none };

/// Solves the normal equations of some columns by Cholesky, on the backend that holds their Gram matrix. Making one
/// queues all the work: the scaling, the factorisation, the solve and the estimate of its error.
class NormalEquations {
 public:
  /// The squares of `penalty`, unless it is empty, are added to the diagonal.
  /// With `with_condition`, the factor's `condition` is found too, and so takes no wait of its own.
  NormalEquations(const Moments& moments, Indices columns, const Vector& penalty = {}, bool with_condition = false,
                  Solutions solutions = Solutions::all);

  [[nodiscard]] const Indices& columns() const { return columns_; }
  /// Waits. Gives nothing if the equations are too ill-conditioned for refinement to converge from that factor.
  std::optional<Solved> finish() &&;

 private:
  const Moments& moments_;
  Indices columns_;
  Vector norm_;
  DenseMatrix u_;
  std::optional<ConditionEstimate> estimate_;
};

/// A factor with the accuracy of Householder QR, by shifted CholeskyQR (Fukaya, Kannan, Nakatsukasa, Yamamoto and
/// Yanagisawa, 2020): up to three more passes, each on X R^-1 for the best R so far. The columns may be dependent.
TriangularFactor reorthogonalise(Passes& passes, const Moments& moments, const Indices& columns);

/// The weighted, centred rows themselves, with unit columns: a smaller factor than any triangle when n <= d.
/// Fills in `moments.cross`.
Matrix centred_rows(Passes& passes, Moments& moments, const Indices& columns);

}  // namespace linreg
