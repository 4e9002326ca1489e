// Which panel kernel serves which width. One file for each element type includes this, to compile side by side.
#pragma once

#include "cuda/gram_panel.cuh"
#include "cuda/kernels.hpp"

namespace linreg::cuda {

template <class T, int Blocks, int Parts, int Height, int Stages, int BlocksPerProcessor>
struct PanelKernel {
  template <bool ByRow>
  static std::optional<GramPartials> launch(Workspace& workspace, const Rows& rows, const double* shift, bool checked) {
    using Shape = PanelShape<T, Blocks, Parts, Height, ByRow>;
    constexpr int kPanelBytes = Shape::kSize * sizeof(T);
    const int stages = std::min(Stages, workspace.shared_limit() / kPanelBytes);
    if (stages < 2) return std::nullopt;
    const auto kernel = gram_panel_kernel<Shape, BlocksPerProcessor>;
    const Index size = Index{Shape::kSide} * Shape::kSide;
    const Index blocks = workspace.resident_blocks(kernel, divide_up(rows.count(), Height), stages * kPanelBytes,
                                                   Shape::kRowSplits * size);
    const Index count = blocks * Shape::kRowSplits;
    auto* const partials = workspace.zeros<double>(Use::partials, count * size);
    workspace.launch(kernel, blocks, stages * kPanelBytes, rows, shift, checked, stages, partials);
    return GramPartials{{partials, count, size}, Shape::kSide};
  }

  static std::optional<GramPartials> run(Workspace& workspace, const Rows& rows, const double* shift, bool checked) {
    return (runs_along_rows(rows.x) ? launch<true> : launch<false>)(workspace, rows, shift, checked);
  }
};

template <class T>
std::optional<GramPartials> gram_panel(Workspace& workspace, const Rows& rows, const double* shift, bool checked) {
  constexpr bool kSingle = sizeof(T) == sizeof(float);
  const Index blocks = divide_up(rows.columns(), 8);
  // The shapes for 2, 3, 5, 9 and 17 blocks were the best of a prototype on an H100. The others lie between them.
  const auto run = blocks <= 2 ? PanelKernel < T, 2, 1, kSingle ? 256 : 128, kSingle ? 4 : 3,
             3 > ::run
      : blocks <= 3 ? PanelKernel<T, 3, 1, 128, 3, 2>::run
                    : blocks <= 5
        ? PanelKernel < T,
             5, 1, 128, 4,
             kSingle ? 2 : 1 > ::run
      : blocks <= 7 ? PanelKernel<T, 7, 2, 64, 4, 1>::run
    : blocks <= 9   ? PanelKernel<T, 9, 2, 64, 4, 1>::run
    : blocks <= 13  ? PanelKernel<T, 13, 4, 32, 4, 1>::run
    : blocks <= 17  ? PanelKernel<T, 17, 4, 32, 4, 1>::run
                    : nullptr;
  return run == nullptr ? std::nullopt : run(workspace, rows, shift, checked);
}

}  // namespace linreg::cuda
