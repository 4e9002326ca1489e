// Which panel kernel serves which width. One file for each element type includes this, to compile side by side.
#pragma once

#include "cuda/gram_panel.cuh"

namespace linreg::cuda {

/// The parameters of a PanelShape, and of its launch.
struct PanelChoice {
  int octets, parts, height, stages, blocks_per_processor;
};

/// The first that fits is taken.
template <class T, bool Single = sizeof(T) == sizeof(float)>
inline constexpr std::array<PanelChoice, 7> kPanelChoices{{{2, 1, Single ? 256 : 128, Single ? 4 : 3, 3},
                                                           {3, 1, 128, 3, 2},
                                                           {5, 1, 128, 4, Single ? 2 : 1},
                                                           {7, 2, 64, 4, 1},
                                                           {9, 2, 64, 4, 1},
                                                           {13, 4, kCopiedRows, 4, 1},
                                                           {17, 4, kCopiedRows, 4, 1}}};

/// A GramLauncher, for rows of the shape's type. A card with little shared memory gets fewer stages.
template <class Shape, int Stages, int BlocksPerProcessor>
bool launch_panel(Workspace& workspace, const Rows& rows, const PanelJob& job, Triangles& sums) {
  const int stages = std::min(Stages, workspace.shared_limit() / Shape::kBytes);
  if (job.blocks.width + rows.y.cols + 1 > Shape::kSide || stages < 2) return false;
  if (job.copy != nullptr && !Shape::kCanCopy) return false;
  const auto kernel = gram_panel_kernel<Shape, BlocksPerProcessor>;
  if (sums.data == nullptr) {
    const Index blocks = workspace.resident_blocks(kernel, divide_up(rows.count(), Shape::kHeight) * job.blocks.count,
                                                   stages * Shape::kBytes, Shape::kRowSplits * Shape::kTriangle);
    const Index count = std::max(Index{1}, blocks / job.blocks.count) * Shape::kRowSplits;
    sums = {workspace.zeros<double>(Use::partials, count * job.blocks.count * Shape::kTriangle), count,
            Shape::kTriangle, Shape::kOctets};
  }
  workspace.launch(kernel, sums.count / Shape::kRowSplits * job.blocks.count, stages * Shape::kBytes, rows, job, stages,
                   sums.data);
  return true;
}

template <class T, bool ByRow>
bool launch_first_panel(Workspace& workspace, const Rows& rows, const PanelJob& job, Triangles& sums) {
  return any_index<kPanelChoices<T>.size()>([&](auto index) {
    constexpr PanelChoice kIs = kPanelChoices<T>[decltype(index)::value];
    using Shape = PanelShape<T, kIs.octets, kIs.parts, kIs.height, ByRow>;
    return launch_panel<Shape, kIs.stages, kIs.blocks_per_processor>(workspace, rows, job, sums);
  });
}

template <class T>
void gram_panel(Workspace& workspace, const Rows& rows, const PanelJob& job, Triangles& sums) {
  const auto launch = runs_along_rows(rows.x) ? launch_first_panel<T, true> : launch_first_panel<T, false>;
  if (!launch(workspace, rows, job, sums))
    fail(ErrorCode::device_failure, "the GPU has too little shared memory: ", workspace.shared_limit(), " bytes");
}

}  // namespace linreg::cuda
