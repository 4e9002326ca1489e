#include "cuda/gram_panel_shapes.cuh"

namespace linreg::cuda {

template void gram_panel<float>(Workspace&, const Rows&, const PanelJob&, Triangles&);

}  // namespace linreg::cuda
