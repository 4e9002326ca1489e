#include "cuda/gram_panel_shapes.cuh"

namespace linreg::cuda {

template std::optional<GramPartials> gram_panel<double>(Workspace&, const Rows&, const double*, bool);

}  // namespace linreg::cuda
