// The normal equations D^T S D a = D^T S z of the dummies D of some categories, for many columns z at once.
//
// The category with the most levels, the "major" one, has a diagonal block and is eliminated exactly. What is left for
// the minor ones is a Schur complement, which for two categories is the Laplacian of the graph whose edges are the
// major levels that move between minor ones (Abowd, Creecy and Kramarz, 2002). Conjugate gradients with Jacobi's
// preconditioner solve it in about the root of the steps that alternating projections take. Where that is still many,
// a sparse factor takes over if it is cheap. Neither reads X.
#pragma once

#include <optional>

#include "data/categories.hpp"
#include "data/level_factor.hpp"

namespace linreg {

class LevelEquations {
 public:
  /// The weights are on the host, and count times `weight_scale`.
  LevelEquations(std::span<const Category> categories, Index rows, const MatrixView& weights, double weight_scale,
                 const Lease& lease);

  /// Of each level, one category after another.
  [[nodiscard]] const Vector& level_weights() const { return level_weights_; }

  struct Solution {
    Eigen::ArrayXd explained;  ///< For each z, the weighted sum of the squares of D a.
    Eigen::ArrayXd residual;   ///< What is left of its equations, as a share of its length.
  };
  /// Overwrites `sums`, which has a row for each z and a column for each level, with a solution. `squares` are those
  /// of each z. Throws Error if it does not converge.
  Solution solve(const MatrixRef& sums, const Eigen::ArrayXd& squares);

 private:
  void list_cells(std::span<const Category> categories, Index rows, const MatrixView& weights, double weight_scale,
                  Backend& host);
  void merge_cells(bool has_weights, double weight_scale);
  template <class Visit>
  Matrix sweep(const Indices& groups, Index height, Visit visit) const;
  template <int Width>
  Eigen::Array<double, Width, 1> gather(Index group, const Matrix& minor, Index top) const;
  [[nodiscard]] Matrix times_complement(const Matrix& minor) const;
  [[nodiscard]] Matrix conjugate_residuals(const Matrix& right_side) const;
  std::optional<Matrix> solve_by_factor(const Matrix& right_side, Eigen::ArrayXd& left);
  Matrix conjugate_gradients(const Matrix& right_side, Eigen::ArrayXd& left);

  int threads_;
  Vector level_weights_;
  Range major_;           // Its place among all levels.
  Indices minor_levels_;  // The places of the others.
  Cells cells_;
  Vector preconditioner_;
  std::optional<ComplementSolver> factor_;  // Once it has been tried.
};

}  // namespace linreg
