// The loss and its gradient, in the caller's units.
#pragma once

#include <linreg/model.hpp>

#include "data/row_passes.hpp"
#include "solve/moments.hpp"

namespace linreg {

/// A model as the passes take it: one column for each target, with the intercept first.
Matrix to_coefficients(const Model& model, Index features, Range targets);
inline Matrix to_coefficients(const Model& model, Index features) {
  return to_coefficients(model, features, {0, std::ssize(model.intercepts)});
}
Model to_model(const Matrix& coefficients);

struct Evaluation {
  Matrix gradient;  ///< Laid out as the coefficients.
  double loss;

  [[nodiscard]] bool is_finite() const { return std::isfinite(loss) && gradient.allFinite(); }
};

/// By one pass of the gradient kernel.
Evaluation evaluate(RowPasses& passes, const Matrix& coefficients, double ridge, bool intercept);

/// From the centred Gram matrix, in O(d^2) for each target.
Evaluation evaluate(const Moments& moments, const Matrix& gram, const Matrix& coefficients, double ridge);

}  // namespace linreg
