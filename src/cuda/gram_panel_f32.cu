#include "cuda/gram_panel_shapes.cuh"

namespace linreg::cuda {

template std::optional<GramPartials> gram_panel<float>(Workspace&, const Rows&, const double*, bool);

}  // namespace linreg::cuda
