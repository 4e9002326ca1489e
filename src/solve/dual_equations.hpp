// The parts of a fit through the rows that serve any targets: see row_space.hpp.
#pragma once

#include <linreg/model.hpp>

#include <optional>

#include "backend/algebra.hpp"

namespace linreg {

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

/// (B B^T + penalty I) a = y, and w = B^T a.
struct DualEquations {
  DenseMatrix b;
  DenseMatrix u;  ///< The Cholesky factor of that matrix.
  double penalty;
  double weight;  ///< The sum of the weights.
  ColumnSizes columns;

  /// The estimated largest magnitude of each column of X.
  [[nodiscard]] Vector peaks() const;
  /// A step shows the error that was left, but for the rounding of B^T a. This is that rounding in any term, for an a
  /// of length 1. The steps take away whatever of it lies within the rows, and to allow for that `reads` B twice.
  [[nodiscard]] double hidden_error(bool reads, Backend& host) const;
  /// By iterative refinement in f64, for targets that were prepared as B was. Nothing if the error might be too large.
  [[nodiscard]] std::optional<Model> solve(const Matrix& y, const ColumnSizes& targets, Backend& host) const;
};

}  // namespace linreg
