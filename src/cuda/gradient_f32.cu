#include "cuda/gradient_shapes.cuh"

namespace linreg::cuda {

template bool fused_gradient_of<float>(Workspace&, const Rows&, const double*, Index, const Predictions&, Partials&);

}  // namespace linreg::cuda
