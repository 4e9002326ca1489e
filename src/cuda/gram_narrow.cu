#include "cuda/gram_narrow.cuh"

namespace linreg::cuda {

bool gram_narrow(Workspace& workspace, const Rows& rows, const PanelJob& job, Triangles& sums) {
  return with_float_type(rows.x.type, [&](auto type) {
    using T = decltype(type);
    return any_index<kNarrowChoices<T>.size()>([&](auto index) {
      constexpr NarrowChoice kIs = kNarrowChoices<T>[decltype(index)::value];
      return launch_narrow<T, kIs.columns, kIs.depth>(workspace, rows, job, sums);
    });
  });
}

}  // namespace linreg::cuda
