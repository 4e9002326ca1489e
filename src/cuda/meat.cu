#include "cuda/meat.cuh"

namespace linreg::cuda {

bool fused_meat(Workspace& workspace, const Rows& rows, const Projection& projection, int leverage_power,
                const MatrixRef& squares) {
  const auto& first = workspace.tuning().meat;
  if (first && first(workspace, rows, projection, leverage_power, squares)) return true;
  return any_index<kMeatChoices.size()>([&](auto index) {
    constexpr MeatChoice kIs = kMeatChoices[decltype(index)::value];
    return launch_meat<kIs.octets, kIs.parts, kIs.blocks_per_processor>(workspace, rows, projection, leverage_power,
                                                                        squares);
  });
}

}  // namespace linreg::cuda
