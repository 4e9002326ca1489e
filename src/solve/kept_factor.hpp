// What the two ways to fit find from X alone, kept from one call to the next. Each later call brings the same X with
// new targets, and hardware of the same kind.
#pragma once

#include "data/kept_matrix.hpp"
#include "data/row_passes.hpp"
#include "solve/closed_form.hpp"
#include "solve/row_space.hpp"

namespace linreg {

/// The passes that ranks must be told of, for the solves below.
std::span<const Responder> kept_factor_passes();

/// The factor of a ClosedForm, for a fixed ridge.
class KeptClosedForm {
 public:
  /// Throws Error if f64 cannot resolve a fit on this X.
  KeptClosedForm(ClosedForm& form, double ridge, const Lease& lease);
  KeptClosedForm(const KeptClosedForm&) = delete;
  KeptClosedForm& operator=(const KeptClosedForm&) = delete;

  /// One pass and one wait, unless the error estimate calls for refinement or a target's squares leave the range of
  /// f64. It gives `result` the model and its estimated error.
  void solve(RowPasses& passes, Result& result) const;

  // A queued solve starts in the same way.

  /// The solution of the normal equations, and what it came from, on the backend.
  struct FirstSolution {
    DenseMatrix frame, sums;  ///< Of Backend::cross_products.
    DenseMatrix scaled;       ///< The coefficients of the kept columns, each times the factor's `norm`.
  };

  /// `sample` and `largest` are as in unified::TargetFrames.
  [[nodiscard]] FirstSolution queue_first(Backend& backend, const MatrixRef& sample, const MatrixRef& largest,
                                          const std::function<DenseMatrix(const CrossRequest&)>& pass) const;

  [[nodiscard]] const Moments& moments() const { return moments_; }
  [[nodiscard]] const TriangularFactor& solver() const { return solver_; }
  [[nodiscard]] const MinimumNormMap& minimum_norm() const { return minimum_norm_; }
  /// The positions of the kept columns that others depend on.
  [[nodiscard]] const Indices& linked() const { return linked_; }
  [[nodiscard]] const MatrixRef& u() const { return u_.elements(); }
  [[nodiscard]] const MatrixRef& frame() const { return frame_.elements(); }
  /// The kept columns, each over the factor's `norm`.
  [[nodiscard]] unified::Selection unit_columns() const {
    return {columns_.elements().col(0), columns_.elements().col(1)};
  }

 private:
  /// Adds the targets to `moments`, and returns their solutions.
  Matrix measure_and_solve(RowPasses& passes, Moments& moments) const;

  Moments moments_;          // Of X alone, without their sums.
  TriangularFactor solver_;  // Without U.
  MinimumNormMap minimum_norm_;
  bool is_truncated_;
  double tolerance_;
  Indices linked_;
  KeptMatrix u_;
  KeptMatrix frame_;    // Of [1 X], as in CrossRequest.
  KeptMatrix columns_;  // For each kept column: its number, the inverse of the factor's `norm`, and its offset.
};

/// The dual equations of a RowSpace, with its copy of X.
class KeptRowSpace {
 public:
  KeptRowSpace(const RowSpace& space, DualEquations equations, const Options& options, const Lease& lease);
  /// For equations on all rows.
  KeptRowSpace(RowWeights weights, DualEquations equations, const Options& options, const Lease& lease);

  /// Where steps in f64 cannot meet the contract, this costs a whole fit.
  [[nodiscard]] Model solve(RowPasses& passes) const;

  [[nodiscard]] const RowWeights& weights() const { return weights_; }
  [[nodiscard]] DualEquations equations(Backend& backend) const;
  /// As in RowSpace.
  [[nodiscard]] const MatrixRef& compression() const { return compression_.elements(); }

 private:
  Options options_;
  RowWeights weights_;
  bool is_truncated_ = false;
  DualEquations equations_;  // Without its matrices.
  KeptMatrix b_, u_, metric_, compression_;
};

class KeptFactor {
 public:
  /// The passes must have a target, whose values make no difference.
  KeptFactor(RowPasses& passes, const Options& options);

  /// The members of Result that X decides.
  [[nodiscard]] const Result& findings() const { return findings_; }
  /// Some of its memory, which tells where it lies.
  [[nodiscard]] const MatrixView& place() const { return place_; }
  [[nodiscard]] Result solve(RowPasses& passes) const;
  /// One of them is null.
  [[nodiscard]] const KeptRowSpace* row_space() const { return row_space_ ? &*row_space_ : nullptr; }
  [[nodiscard]] const KeptClosedForm* closed_form() const { return closed_form_ ? &*closed_form_ : nullptr; }

 private:
  Options options_;
  Result findings_;
  /// Whether the closed form would impose rounded relations on a ridge, which a plain fit of wide data does not.
  bool differs_from_fit_ = false;
  MatrixView place_;
  std::optional<KeptRowSpace> row_space_;
  std::optional<KeptClosedForm> closed_form_;
};

}  // namespace linreg
