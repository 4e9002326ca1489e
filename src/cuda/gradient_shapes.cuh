// Which gradient kernel serves which width and layout. One file for each element type includes this.
#pragma once

#include "cuda/gradient.cuh"

namespace linreg::cuda {

/// With more targets than this, matrix products on staged rows read less.
inline constexpr Index kMostTargets = 8;

/// The parameters of a GradientShape.
struct GradientChoice {
  bool dense;
  int lanes, warps, columns, depth;
};

/// The first that fits is taken. A thread takes twice the rows of f32, to have as many bytes in flight.
///
/// Rows without gaps are spread over lanes. Other rows are spread over warps, so that a warp reads consecutive rows.
/// Shapes between the powers of two keep two thirds of the loads in use just past 32, 64 and 128 columns.
template <class T, int Depth = 16 / sizeof(T)>
inline constexpr std::array<GradientChoice, 29> kGradientChoices{{
    {true, 1, 1, 2, 2 * Depth},  {true, 1, 1, 4, Depth},    {true, 1, 1, 8, Depth},   {true, 2, 1, 8, Depth},
    {true, 4, 1, 8, Depth},      {true, 8, 1, 6, Depth},    {true, 8, 1, 8, Depth},   {true, 16, 1, 6, Depth},
    {true, 16, 1, 8, Depth},     {true, 32, 1, 6, Depth},   {true, 32, 1, 8, Depth},  {true, 32, 2, 8, Depth},
    {true, 32, 4, 8, Depth},     {true, 32, 8, 8, Depth},   {true, 32, 8, 16, Depth},

    {false, 1, 1, 2, 2 * Depth}, {false, 1, 1, 4, Depth},   {false, 1, 1, 8, Depth},  {false, 1, 2, 8, Depth},
    {false, 1, 4, 8, Depth},     {false, 1, 8, 6, Depth},   {false, 1, 8, 8, Depth},  {false, 1, 8, 12, Depth},
    {false, 1, 8, 16, Depth},    {false, 2, 8, 12, Depth},  {false, 2, 8, 16, Depth}, {false, 4, 8, 16, Depth},
    {false, 8, 8, 16, Depth},    {false, 16, 8, 16, Depth},
}};

/// A GradientLauncher, for X of the shape's type.
template <class Shape>
bool launch_gradient(Workspace& workspace, const Rows& rows, const double* coefficients, Index targets,
                     const Predictions& predictions, Partials& sums) {
  if (targets > kMostTargets || rows.x.cols > Shape::kWidth || (Shape::kDense && rows.x.col_stride != 1)) return false;
  const auto kernel = gradient_kernel<Shape>;
  const Index wanted = divide_up(rows.count(), Shape::kHeight) * targets;
  const Index size = targets * (rows.predictors() + 2);
  const Index blocks =
      workspace.resident_blocks(kernel, wanted, Shape::kSharedBytes, Shape::kRowSplits * size / targets);
  const Index groups = std::max(Index{1}, blocks / targets);
  double* const partials = workspace.reserve(Use::partials, groups * Shape::kRowSplits * size);
  workspace.launch(kernel, groups * targets, Shape::kSharedBytes, rows, coefficients, targets, predictions.out,
                   predictions.bad, partials);
  sums = {partials, groups * Shape::kRowSplits, size};
  return true;
}

template <class T>
bool fused_gradient_of(Workspace& workspace, const Rows& rows, const double* coefficients, Index targets,
                       const Predictions& predictions, Partials& sums) {
  return any_index<kGradientChoices<T>.size()>([&](auto index) {
    constexpr GradientChoice kIs = kGradientChoices<T>[decltype(index)::value];
    using Shape = GradientShape<T, kIs.dense, kIs.lanes, kIs.warps, kIs.columns, kIs.depth>;
    return launch_gradient<Shape>(workspace, rows, coefficients, targets, predictions, sums);
  });
}

}  // namespace linreg::cuda
