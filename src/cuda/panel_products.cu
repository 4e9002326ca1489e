#include "cuda/panel_products.cuh"

namespace linreg::cuda {
namespace {

/// One warp for each band.
__global__ void pack_kernel(MatrixRef matrix, double factor, Index repeats, int bands, int steps, double* to,
                            int* depths) {
  const int band = static_cast<int>(grid_index() / 32);
  if (band >= bands) return;
  double depth = 0;
#pragma unroll 4
  for (int at = 0; at < 2 * steps; ++at) {
    const int step = at / 2;
    const Index row = 4 * step + lane_index() % 4;
    const Index col = StripProduct::column(band, at % 2) / repeats;
    const double value = row < matrix.rows && col < matrix.cols ? factor * matrix(row, col) : 0;
    to[Index{band} * steps * kStepSize + Index{32} * at + lane_index()] = value;
    if (value != 0) depth = step + 1;
  }
  for (int across = 1; across < 32; across *= 2) depth = fmax(depth, from_lane_across(depth, across));
  if (lane_index() == 0) depths[band] = static_cast<int>(depth);
}

}  // namespace

PackedMatrix pack(Workspace& workspace, const MatrixRef& matrix, double factor, Index repeats,
                  std::shared_ptr<void>& owner) {
  const int bands = static_cast<int>(divide_up(matrix.cols * repeats, kBandColumns));
  const int steps = static_cast<int>(divide_up(matrix.rows, 4));
  const Index size = Index{bands} * steps * kStepSize;
  owner = workspace.allocate((size + bands) * Index{sizeof(double)});
  auto* const data = static_cast<double*>(owner.get());
  auto* const depths = reinterpret_cast<int*>(data + size);
  workspace.launch(pack_kernel, divide_up(bands, kWarps), 0, matrix, factor, repeats, bands, steps, data, depths);
  return {data, depths, bands, steps};
}

}  // namespace linreg::cuda
