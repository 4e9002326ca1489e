#include "cuda/gram_panel_shapes.cuh"

namespace linreg::cuda {

template void gram_panel<double>(Workspace&, const Rows&, const PanelJob&, Triangles&);

Index widest_panel(const Workspace& workspace) {
  // Column-major f64 panels are the largest. Two of 13 octets fit in the 64 KB of the smallest card.
  using Widest = PanelShape<double, 17, 4, kCopiedRows, false>;
  return 2 * Widest::kBytes <= workspace.shared_limit() ? Widest::kSide : 8 * 13;
}

}  // namespace linreg::cuda
