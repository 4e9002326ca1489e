// Which gradient kernel serves which width and layout. One file for each element type includes this.
#pragma once

#include "cuda/gradient.cuh"

namespace linreg::cuda {

/// With more targets than this, matrix products on staged rows read less.
inline constexpr Index kMostTargets = 8;

template <class Shape>
Partials launch_gradient(Workspace& workspace, const Rows& rows, const double* coefficients, Index targets,
                         const Predictions& predictions) {
  const auto kernel = gradient_kernel<Shape>;
  const Index wanted = divide_up(rows.count(), Shape::kHeight) * targets;
  const Index size = targets * (rows.predictors() + 2);
  const Index blocks =
      workspace.resident_blocks(kernel, wanted, Shape::kSharedBytes, Shape::kRowSplits * size / targets);
  const Index groups = std::max(Index{1}, blocks / targets);
  double* const partials = workspace.reserve(Use::partials, groups * Shape::kRowSplits * size);
  workspace.launch(kernel, groups * targets, Shape::kSharedBytes, rows, coefficients, targets, predictions.out,
                   predictions.bad, partials);
  return {partials, groups * Shape::kRowSplits, size};
}

struct GradientChoice {
  Index width;
  Partials (*launch)(Workspace&, const Rows&, const double*, Index, const Predictions&);
};

/// `Depth` is for f64. A thread takes twice the rows of f32, to have as many bytes in flight.
template <class T, bool Dense, int Lanes, int Warps, int Columns, int Depth>
constexpr GradientChoice choice() {
  using Shape = GradientShape<T, Dense, Lanes, Warps, Columns, Depth * sizeof(double) / sizeof(T)>;
  return {Shape::kWidth, launch_gradient<Shape>};
}

template <class T>
std::optional<Partials> fused_gradient_of(Workspace& workspace, const Rows& rows, const double* coefficients,
                                          Index targets, const Predictions& predictions) {
  // Rows without gaps are spread over lanes. Other rows are spread over warps, so that a warp reads consecutive rows.
  // Shapes between the powers of two keep two thirds of the loads in use just past 32, 64 and 128 columns.
  static constexpr std::array kByRow{
      choice<T, true, 1, 1, 2, 4>(),  choice<T, true, 1, 1, 4, 2>(),  choice<T, true, 1, 1, 8, 2>(),
      choice<T, true, 2, 1, 8, 2>(),  choice<T, true, 4, 1, 8, 2>(),  choice<T, true, 8, 1, 6, 2>(),
      choice<T, true, 8, 1, 8, 2>(),  choice<T, true, 16, 1, 6, 2>(), choice<T, true, 16, 1, 8, 2>(),
      choice<T, true, 32, 1, 6, 2>(), choice<T, true, 32, 1, 8, 2>(), choice<T, true, 32, 2, 8, 2>(),
      choice<T, true, 32, 4, 8, 2>(), choice<T, true, 32, 8, 8, 2>(), choice<T, true, 32, 8, 16, 2>()};
  static constexpr std::array kByColumn{
      choice<T, false, 1, 1, 2, 4>(),  choice<T, false, 1, 1, 4, 2>(),  choice<T, false, 1, 1, 8, 2>(),
      choice<T, false, 1, 2, 8, 2>(),  choice<T, false, 1, 4, 8, 2>(),  choice<T, false, 1, 8, 6, 2>(),
      choice<T, false, 1, 8, 8, 2>(),  choice<T, false, 1, 8, 12, 2>(), choice<T, false, 1, 8, 16, 2>(),
      choice<T, false, 2, 8, 12, 2>(), choice<T, false, 2, 8, 16, 2>(), choice<T, false, 4, 8, 16, 2>(),
      choice<T, false, 8, 8, 16, 2>(), choice<T, false, 16, 8, 16, 2>()};
  if (targets > kMostTargets) return std::nullopt;
  for (const GradientChoice& shape : rows.x.col_stride == 1 ? std::span<const GradientChoice>(kByRow) : kByColumn) {
    if (rows.x.cols <= shape.width) return shape.launch(workspace, rows, coefficients, targets, predictions);
  }
  return std::nullopt;
}

}  // namespace linreg::cuda
