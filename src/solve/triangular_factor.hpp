#pragma once

#include "backend/accuracy.hpp"
#include "solve/condition.hpp"
#include "solve/moments.hpp"

namespace linreg {

/// `FactorError::sensitivity` for the equations of some columns, from the `responses` H^-1 z to random probes z. H is
/// their matrix, with each column divided by its `norm`.
double sensitivity_of(const Moments& moments, const Indices& columns, const Vector& norm,
                      const Eigen::Ref<const Matrix>& responses);

/// The solver for some independent columns of X, which also knows how far to trust itself.
///
/// It holds an upper triangular U with unit columns and a diagonal N, where N U^T U N is the columns' centred Gram
/// matrix, with or without a penalty. H = U^T U is that matrix scaled to a unit diagonal.
class TriangularFactor {
 public:
  static constexpr double kFromGram = FactorError::kFromGram;

  /// `gram_condition` is the condition of the last Gram matrix that was factored to get U. It is 1 for a QR factor.
  /// Without an `estimate` that was queued for U, it makes one.
  TriangularFactor(const Moments& moments, Indices columns, DenseMatrix u, Vector norm, double gram_condition,
                   const ConditionEstimate* estimate = nullptr);

  [[nodiscard]] const Indices& columns() const { return columns_; }
  [[nodiscard]] const DenseMatrix& u() const { return u_; }
  /// For a factor that outlives its backend: the same values as another's matrix, or none between calls.
  void replace_u(DenseMatrix same) { u_ = std::move(same); }
  [[nodiscard]] const Vector& norm() const { return norm_; }
  [[nodiscard]] double gram_condition() const { return gram_condition_; }
  /// Estimates of ||U^-1|| and of ||U|| ||U^-1||.
  [[nodiscard]] double inverse_norm() const { return inverse_norm_; }
  [[nodiscard]] double condition() const;
  [[nodiscard]] FactorError error() const { return {sensitivity_, peak_excess_, inverse_norm_, gram_condition_}; }

  /// The column that has the least of its length to itself, beside those before it.
  [[nodiscard]] Index weakest_column() const;

  /// The solutions of the normal equations with these right-hand sides.
  [[nodiscard]] Matrix solve(Matrix right) const;
  /// U N W, whose columns are as long as those of X W.
  [[nodiscard]] Matrix times(const Matrix& w) const { return product_on_host(u_, norm_.asDiagonal() * w); }

  /// An estimate of the largest error in a term w_j x_j or the intercept, after `solve` gave `solution` ...
  /// ... for a right-hand side that is exact,
  [[nodiscard]] double error_of_step(const Vector& solution, const Vector& right) const;
  /// ... for one summed in f64 against a target of this length,
  [[nodiscard]] double error_of_fit(const Vector& solution, double target_norm) const;
  /// ... or after `solution` was read off the factor that U came from, and leaves a residual of this length.
  [[nodiscard]] double error_of_relation(const Vector& solution, double residual_norm) const;

  /// The solver for the columns at these ascending positions.
  [[nodiscard]] TriangularFactor subset(const Moments& moments, const Indices& positions) const;

 private:
  Indices columns_;
  DenseMatrix u_;
  Vector norm_;
  double gram_condition_;
  double peak_excess_;
  double inverse_norm_ = 1;
  std::optional<double> norm_of_u_;
  /// The most that rounding in the scaled equations moves a term: the roundoff times
  /// max_j max|x_j| ||row j of J N^-1 H^-1||, where J appends the intercept.
  double sensitivity_ = 0;
};

}  // namespace linreg
