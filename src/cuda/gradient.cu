// Which gradient kernel serves which width and layout.
#include "cuda/gradient.cuh"

namespace linreg::cuda {
namespace {

/// With more targets than this, matrix products on staged rows read less.
constexpr Index kMostTargets = 8;

using Launcher = Partials(Workspace&, const Rows&, const double*, Index, const Predictions&);

template <class Shape>
Partials launch(Workspace& workspace, const Rows& rows, const double* coefficients, Index targets,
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

struct Choice {
  Index width;
  Launcher* f64;
  Launcher* f32;
};

template <int Lanes, int Warps, int Columns, int Depth>
constexpr Choice choice() {
  using Double = GradientShape<double, Lanes, Warps, Columns, Depth>;
  using Single = GradientShape<float, Lanes, Warps, Columns, Depth>;
  return {Double::kWidth, launch<Double>, launch<Single>};
}

// Row-major spreads a row over lanes. Column-major spreads it over warps, so that a warp reads consecutive rows.
// The shapes for 2, 8, 32, 128, 512 and (row-major) 2,048 columns were the best of a prototype on an H100.
constexpr std::array kByRow{choice<1, 1, 2, 4>(),  choice<1, 1, 4, 2>(),  choice<1, 1, 8, 2>(),
                            choice<2, 1, 8, 2>(),  choice<4, 1, 8, 2>(),  choice<8, 1, 8, 2>(),
                            choice<32, 1, 4, 4>(), choice<32, 2, 4, 4>(), choice<32, 4, 4, 4>(),
                            choice<32, 8, 4, 4>(), choice<32, 8, 8, 2>(), choice<32, 8, 16, 2>()};
constexpr std::array kByColumn{choice<1, 1, 2, 4>(),  choice<1, 1, 4, 2>(),  choice<1, 1, 8, 2>(),
                               choice<1, 2, 8, 2>(),  choice<1, 4, 8, 2>(),  choice<1, 8, 8, 2>(),
                               choice<1, 8, 16, 2>(), choice<2, 8, 16, 2>(), choice<4, 8, 16, 2>(),
                               choice<8, 8, 16, 2>(), choice<16, 8, 16, 2>()};

}  // namespace

std::optional<Partials> fused_gradient(Workspace& workspace, const Rows& rows, const double* coefficients,
                                       Index targets, const Predictions& predictions) {
  if (targets > kMostTargets) return std::nullopt;
  for (const Choice& shape : runs_along_rows(rows.x) ? std::span<const Choice>(kByRow) : kByColumn) {
    if (rows.x.cols > shape.width) continue;
    return (rows.x.type == ElementType::f32 ? shape.f32 : shape.f64)(workspace, rows, coefficients, targets,
                                                                     predictions);
  }
  return std::nullopt;
}

}  // namespace linreg::cuda
