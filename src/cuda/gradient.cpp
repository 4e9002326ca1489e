// Sends a gradient to the kernels of its element type, which are compiled side by side.
#include "base/views.hpp"
#include "cuda/kernels.hpp"

namespace linreg::cuda {

std::optional<Partials> fused_gradient(Workspace& workspace, const Rows& rows, const double* coefficients,
                                       Index targets, const Predictions& predictions) {
  if (has_small_type(rows)) return std::nullopt;
  const auto of_type = rows.x.type == ElementType::f32 ? fused_gradient_of<float> : fused_gradient_of<double>;
  const auto& first = workspace.tuning().gradient;
  Partials sums{};
  if (first && first(workspace, rows, coefficients, targets, predictions, sums)) return sums;
  if (of_type(workspace, rows, coefficients, targets, predictions, sums)) return sums;
  return std::nullopt;
}

}  // namespace linreg::cuda
