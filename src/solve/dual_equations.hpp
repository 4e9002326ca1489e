// The parts of a fit through the rows that serve any targets: see row_space.hpp.
#pragma once

#include <linreg/fit.hpp>

#include <functional>
#include <optional>

#include "backend/algebra.hpp"

namespace linreg {

/// Up to this condition of B, a step of refinement gains six digits or more, so a few steps are enough.
inline constexpr double kMostDualCondition = 3e4;

/// Estimates for a Cholesky factor U. If that failed, neither is finite.
struct FactorCondition {
  explicit FactorCondition(const DenseMatrix& u);

  double condition;     ///< ||U|| ||U^-1||.
  double inverse_norm;  ///< ||U^-1||.
};

/// The Cholesky factor of gram + penalty M. An empty M is I.
DenseMatrix penalised_factor(const DenseMatrix& gram, double penalty, const DenseMatrix& metric = {});

/// Fixed values that look random, with a mean square of 1.
Vector probe(Index size, Backend& host);

inline Vector inverses_or_zeros(const Vector& values) {
  return (values.array() > 0).select(values.cwiseInverse(), 0.0);
}

/// A target's mean, less the product of w with the first of the `means`.
double intercept_of(double target_mean, const Vector& means, const Eigen::Ref<const Vector>& w);

/// Whether these weights, none of which is zero, are in range and near enough to each other for the reflection below.
bool are_even_weights(const Vector& weights);
/// Writes the normal, of length sqrt(2), of the reflection that takes the roots of the weights to the first axis.
void set_reflector(const Vector& roots, Vector& reflector);

/// Of some columns, as in Moments.
struct ColumnSizes {
  Vector means, norms, typical;

  /// Whether nothing overflowed, and whatever underflowed was too small to matter.
  [[nodiscard]] bool are_in_range() const;
  template <class Chosen>
  [[nodiscard]] ColumnSizes operator()(const Chosen& chosen) const {
    return {means(chosen), norms(chosen), typical(chosen)};
  }
};

/// The rows that have weight.
struct RowWeights {
  Indices rows;
  Vector weights;
  Vector reflector{};  ///< With an intercept, the normal of a Householder reflection. Its length is sqrt(2).

  /// Prepares columns of those rows in place, as unified::CentreAndReflect says.
  [[nodiscard]] ColumnSizes centre(const DenseMatrix& columns) const;
};

struct DualFits : Model {
  Matrix dual;
  Vector largest;  ///< The largest term or target of each fit.
  Vector errors;   ///< An estimate of the largest error in any of its terms.

  /// Whether a fit meets Options::tolerance, or else the contract.
  [[nodiscard]] bool is_within(Index target, double tolerance) const;
};

/// Copies the fits of some `targets` to their places among all, whose intercepts give their number.
void place_fits(const Model& some, const Indices& targets, Model& all);

/// Calls `fit(penalty, targets)` for each distinct penalty, with the targets that have it. The result has only the
/// model and its estimated error. Nothing if any call gives nothing.
std::optional<Result> fit_each_penalty(std::span<const double> penalties, double tolerance,
                                       const std::function<std::optional<DualFits>(double, const Indices&)>& fit);

/// B^T A, with a rounding error that is only this `share` of that of a product in f64.
struct FineProduct {
  Matrix w;
  double share;
};

/// (B B^T + penalty M) a = y, and w = B^T a.
struct DualEquations {
  DenseMatrix b;
  DenseMatrix u;  ///< The Cholesky factor of that matrix.
  double penalty;
  double weight;  ///< The sum of the weights.
  ColumnSizes columns;
  DenseMatrix metric{};  ///< M. If it is empty, M is I.
  double tolerance = 0;  ///< As in Options, for `fit`.

  /// The estimated largest magnitude of each column of X.
  [[nodiscard]] Vector peaks() const;
  /// The most that this change of w, or a like one with other signs, moves any term.
  [[nodiscard]] double largest_change(const Vector& change) const;
  /// A step shows the error that was left, but for the rounding of B^T a. This is that rounding in any term, for an a
  /// of length 1. The steps take away whatever of it lies within the rows, and to allow for that `reads` B twice.
  [[nodiscard]] double hidden_error(bool reads, Backend& host) const;
  /// M A.
  [[nodiscard]] Matrix times_metric(const Matrix& a) const { return metric.empty() ? a : product_on_host(metric, a); }
  /// By iterative refinement in f64, for targets that were prepared as B was. Their `typical` sizes may be any lower
  /// bounds on their largest magnitudes. Where the rounding of B^T A is too large, it asks for the `fine_product`.
  [[nodiscard]] DualFits fit(const Matrix& y, const ColumnSizes& targets, Backend& host,
                             const std::function<FineProduct(const Matrix&)>& fine_product = {}) const;
};

}  // namespace linreg
