#include "cuda/gradient_shapes.cuh"

namespace linreg::cuda {

template std::optional<Partials> fused_gradient_of<float>(Workspace&, const Rows&, const double*, Index,
                                                          const Predictions&);

}  // namespace linreg::cuda
