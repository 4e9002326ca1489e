// Which panel kernel serves which width. One file for each element type includes this, to compile side by side.
#pragma once

#include "cuda/gram_panel.cuh"

namespace linreg::cuda {

template <class T, int Octets, int Parts, int Height, int Stages, int BlocksPerProcessor>
struct PanelKernel {
  /// Returns false, and does nothing, if this shape cannot serve the job on this GPU.
  template <bool ByRow>
  static bool launch(Workspace& workspace, const Rows& rows, const PanelJob& job, Triangles& sums) {
    using Shape = PanelShape<T, Octets, Parts, Height, ByRow>;
    const int stages = std::min(Stages, workspace.shared_limit() / Shape::kBytes);
    if (job.blocks.width + rows.y.cols + 1 > Shape::kSide || stages < 2) return false;
    if (job.copy != nullptr && !Shape::kCanCopy) return false;
    const auto kernel = gram_panel_kernel<Shape, BlocksPerProcessor>;
    if (sums.data == nullptr) {
      const Index blocks = workspace.resident_blocks(kernel, divide_up(rows.count(), Height) * job.blocks.count,
                                                     stages * Shape::kBytes, Shape::kRowSplits * Shape::kTriangle);
      const Index count = std::max(Index{1}, blocks / job.blocks.count) * Shape::kRowSplits;
      sums = {workspace.zeros<double>(Use::partials, count * job.blocks.count * Shape::kTriangle), count,
              Shape::kTriangle, Octets};
    }
    workspace.launch(kernel, sums.count / Shape::kRowSplits * job.blocks.count, stages * Shape::kBytes, rows, job,
                     stages, sums.data);
    return true;
  }

  static bool run(Workspace& workspace, const Rows& rows, const PanelJob& job, Triangles& sums) {
    return (runs_along_rows(rows.x) ? launch<true> : launch<false>)(workspace, rows, job, sums);
  }
};

template <class T>
void gram_panel(Workspace& workspace, const Rows& rows, const PanelJob& job, Triangles& sums) {
  constexpr bool kSingle = sizeof(T) == sizeof(float);
  constexpr int kTallest = kSingle ? 256 : 128;
  constexpr std::array kNarrowestFirst{PanelKernel<T, 2, 1, kTallest, (kSingle ? 4 : 3), 3>::run,
                                       PanelKernel<T, 3, 1, 128, 3, 2>::run,
                                       PanelKernel<T, 5, 1, 128, 4, (kSingle ? 2 : 1)>::run,
                                       PanelKernel<T, 7, 2, 64, 4, 1>::run,
                                       PanelKernel<T, 9, 2, 64, 4, 1>::run,
                                       PanelKernel<T, 13, 4, kCopiedRows, 4, 1>::run,
                                       PanelKernel<T, 17, 4, kCopiedRows, 4, 1>::run};
  for (const auto run : kNarrowestFirst) {
    if (run(workspace, rows, job, sums)) return;
  }
  fail(ErrorCode::device_failure, "the GPU has too little shared memory: ", workspace.shared_limit(), " bytes");
}

}  // namespace linreg::cuda
