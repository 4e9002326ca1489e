// Unified kernels of the search for a ridge penalty.
#pragma once

#include "backend/matrix_ref.hpp"

namespace linreg::unified {

/// Solves in the eigenvectors of a Gram matrix, in place, where each column has a penalty of its own.
struct DivideByShifted {
  MatrixRef values, eigenvalues, penalties;

  [[nodiscard]] constexpr MatrixRef domain() const { return values; }
  constexpr void operator()(Index i, Index j) const { values(i, j) /= eigenvalues[i] + penalties[j]; }
};

/// c^T G c - 2 c^T b for each column c of `models`, from their `products` G c. Model j has column j mod k of `cross` as
/// its b. A second column of `out` gets the squared length of c times `units`.
struct QuadraticForms {
  MatrixRef models, products, cross, units, out;

  [[nodiscard]] constexpr MatrixRef domain() const { return models; }
  template <class Lanes>
  LINREG_HOST_DEVICE void operator()(Index j, Lanes lanes) const {
    const MatrixRef b = cross.col(j % cross.cols);
    const double form = lanes.sum(models.rows, [&](Index i) { return models(i, j) * (products(i, j) - 2 * b[i]); });
    const double squares = lanes.sum(models.rows, [&](Index i) {
      const double term = models(i, j) * units[i];
      return term * term;
    });
    lanes.each(1, [&](Index /*i*/) {
      out(j, 0) = form;
      out(j, 1) = squares;
    });
  }
};

}  // namespace linreg::unified
