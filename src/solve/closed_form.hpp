// The closed-form fit: the ladder of docs/accuracy.md, of which it takes only the rungs that the data needs.
#pragma once

#include <linreg/fit.hpp>

#include "solve/basis.hpp"
#include "solve/cholesky_qr.hpp"

namespace linreg {

/// What takes solutions of the normal equations to a model.
struct Finishing {
  const TriangularFactor& solver;
  const MinimumNormMap& minimum_norm;
  bool is_truncated;     ///< As in Basis.
  bool refines_all;      ///< Even the solutions that meet the contract already.
  double tolerance = 0;  ///< As in Options.
};

/// Refines the `solutions` of some targets as far as the contract needs, and leaves them in `fits`. Throws Error if f64
/// cannot meet it.
Model finish_fits(Passes& passes, const Moments& moments, const Finishing& how, const Matrix& solutions,
                  const Indices& targets, std::vector<Regression>& fits);

/// What a fit finds before it knows the ridge. Any number of fits and statistics can then be had from it.
class ClosedForm {
 public:
  /// With `Use::result`, the only fit will be that of `result()`, whose ridge may then spare work on the rank. With
  /// `Use::model`, no statistics will be asked for either.
  enum class Use { any, result, model };

  ClosedForm(Passes& of, const Options& options, Use use = Use::any);
  ClosedForm(const ClosedForm&) = delete;
  ClosedForm& operator=(const ClosedForm&) = delete;

  /// The fit of some targets.
  Model solve(Penalty penalty, const Indices& targets);
  /// The factor with which that would solve.
  TriangularFactor solver_for(Penalty penalty);
  /// After `solver_for`, these are as in Basis, unless the penalty does without the links.
  [[nodiscard]] const std::vector<ColumnDependency>& links() const;
  [[nodiscard]] bool is_truncated() const { return basis.is_truncated && !has_dropped_links(); }
  /// A model with the rank and the rest: by default, the fit of all targets with the options' ridge.
  [[nodiscard]] Result result(Model model) const;
  Result result();

  /// Of the last fit: the weighted sum of squared residuals of each target, in the frame. It takes a pass if the
  /// Gram matrix cannot give ten digits of it.
  Vector residual_squares();
  /// A factor of the kept columns, with the last fit's penalty.
  [[nodiscard]] TriangularFactor with_penalty(const TriangularFactor& kept) const;
  /// From a matrix that multiplies these `columns`, centred, to one that multiplies [1 X] as the frame shifts it.
  /// It gains a first column, for the intercept, of unit length or else zero.
  [[nodiscard]] DenseMatrix on_rows(const DenseMatrix& matrix, const Indices& columns) const;

  Passes& passes;
  Moments moments;

 private:
  Use use_;
  double ridge_;
  bool has_own_rank_rule_;
  Indices varying_;
  /// The equations with the options' ridge, queued before the rank is known, so that one wait serves both.
  std::optional<NormalEquations> early_ridge_;
  /// Whether that is the only ridge, and will do without any links, so that they need few digits.
  bool needs_no_links_;

 public:
  Basis basis;
  /// Of the last fit, for each target. Valid as long as this is.
  std::vector<Regression> fits;
  /// As in Options. It is not taken from them, since statistics need all the digits of a fit.
  double tolerance = 0;

 private:
  /// Whether the penalty outweighs the rounding of any relation, so that its own equations give the exact fit.
  [[nodiscard]] bool outweighs_rounding(const Penalty& penalty) const;
  [[nodiscard]] bool drops_links(const Penalty& penalty) const;
  [[nodiscard]] bool has_dropped_links() const { return !basis.links.empty() && !minimum_norm_->is_linked(); }
  [[nodiscard]] BasisUse basis_use() const;
  [[nodiscard]] bool is_outweighed(const Penalty& penalty) const;
  /// Makes the map of least norm. Gives the penalised equations, solved, or nothing if `basis` has the solutions.
  std::optional<Solved> prepare(Penalty penalty);
  Solved solve_penalised(const Penalty& penalty);
  std::optional<Solved> solve_by_cholesky(const Penalty& penalty);
  /// Statistics take the fits on the kept columns, also where those were made without the links.
  void restate_on_kept_columns(const Penalty& penalty);
  void note_errors(const TriangularFactor& solver);

  std::optional<MinimumNormMap> minimum_norm_;
  std::optional<TriangularFactor> ridge_factor_{};  // Of the last fit, if that had the options' ridge and no links.
  std::optional<double> worst_error_{};             // Of all fits so far.
};

}  // namespace linreg
