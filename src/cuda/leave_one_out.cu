// The errors of leave-one-out for all models in one read of the rows, in any layout and types. For each panel, a block
// finds q^2 in shared memory. Each warp then takes a band of models, and finds their r and g in registers. About
// 2 p (p + 2 models) flops for each row, so bound by the tensor cores, and under some 10 columns by the divisions.
#include "cuda/panel_products.cuh"

namespace linreg::cuda {
namespace {

struct LeftOutJob {
  PanelLayout layout;
  DeviceFrame frame;
  PackedMatrix basis;
  PackedMatrix gains, negated_coefficients;  ///< Both have a column for each model.
  const double* first_gains;
  int width, models;
  int row_splits;  ///< With few bands of models, this many warps share the strips of each.
  RowList pivotal;
};

/// Lists the panel's pivotal rows, and takes away their weight.
__device__ __forceinline__ void set_pivotal_rows_aside(const Panel& panel, Index top, const SharedMatrix& squares,
                                                       const LeftOutJob& job) {
  for_each_sum(
      panel.count, job.width, [&](int i, int j) { return job.first_gains[j] * squares(i, j); },
      [&](int i, double gain) {
        if (!is_pivotal(panel.weights[i], gain)) return;
        append(job.pivotal, top + i);
        panel.weights[i] = 0;
      });
}

/// Adds one split of the panel to the totals of a band of models, whose rounding errors follow those of all models.
__device__ __forceinline__ void add_band(const Panel& panel, const SharedMatrix& squares, const LeftOutJob& job, int p,
                                         int band, int split, double* totals) {
  const int models[2] = {StripProduct::column(band, 0), StripProduct::column(band, 1)};
  const int targets[2] = {models[0] % job.layout.targets, models[1] % job.layout.targets};
  double sums[2] = {};
  for (int top = split * kStripRows; top < panel.count; top += job.row_splits * kStripRows) {
    StripProduct r;
    StripProduct g;
    StripProduct::for_each(
        [&](int u, int e, int row, int side) { r.values[u][e] = panel.z(top + row, p + targets[side]); });
    r.add(panel.z, top, job.negated_coefficients, band);
    g.add(squares, top, job.gains, band);
    StripProduct::for_each([&](int u, int e, int row, int side) {
      sums[side] += left_out_square(panel.weights[top + row], r.values[u][e], g.values[u][e]);
    });
  }
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const double sum = sum_lanes(sums[side], 1, 4);
    double* const total = totals + models[side];
    if (lane_index() % 4 == 0 && models[side] < job.models) total[job.models] += carry(*total, sum);
  }
}

/// Each row split of each block has two partial results: its totals, and their rounding errors.
template <int BlocksPerProcessor>
__global__ void __launch_bounds__(kThreads, BlocksPerProcessor)
    leave_one_out_kernel(Rows rows, LeftOutJob job, double* partials) {
  const int height = job.layout.height;
  const Index hop = block_count() * height;
  PanelRing ring(rows, job.frame, job.layout, 0, rows_from(block_index() * height, height, rows.count()));
  const SharedMatrix squares{ring.rest(), 1, padded_stride(height)};
  for (Index top = block_index() * height; top < rows.count(); top += hop) {
    const Panel panel = ring.turn(rows_from(top + hop, height, rows.count()));
    project_panel(panel, job.basis, squares, 4 * job.gains.steps, [](double q) { return q * q; });
    __syncthreads();
    set_pivotal_rows_aside(panel, top, squares, job);
    __syncthreads();
    for (int task = warp_index(); task < job.gains.bands * job.row_splits; task += kWarps) {
      const int split = task % job.row_splits;
      add_band(panel, squares, job, static_cast<int>(rows.predictors()), task / job.row_splits, split,
               partials + (block_index() * job.row_splits + split) * 2 * job.models);
    }
  }
}

}  // namespace

std::optional<Partials> fused_leave_one_out(Workspace& workspace, const Rows& rows, const Projection& projection,
                                            const RowList& pivotal) {
  const auto fit = [&](int shortest, int bytes) {
    return fit_panels(rows, projection.targets, shortest, std::min<Index>(kLongestSum, rows.count()), bytes,
                      [&](int height) { return round_up(projection.width(), 4) * padded_stride(height); });
  };
  const int strips = workspace.tuning().least_strips_of_two_blocks;
  const bool is_narrow = fit(strips * kStripRows, shared_bytes_for(workspace, 2)).has_value();
  const int bytes = shared_bytes_for(workspace, is_narrow ? 2 : 1);
  const std::optional<PanelLayout> layout = fit(kStripRows, bytes);
  if (!layout) return std::nullopt;

  const Index models = projection.models();
  const Index splits = std::clamp<Index>(kWarps / divide_up(models, kBandColumns), 1, layout->height / kStripRows);
  const auto kernel = is_narrow ? leave_one_out_kernel<2> : leave_one_out_kernel<1>;
  const Index blocks =
      workspace.resident_blocks(kernel, divide_up(rows.count(), layout->height), bytes, 2 * splits * models);
  auto* const partials = workspace.zeros<double>(Use::partials, blocks * 2 * splits * models);
  std::array<std::shared_ptr<void>, 3> packed;
  const LeftOutJob job{*layout,
                       upload_frame(workspace, projection.frame),
                       pack(workspace, projection.basis, 1, 1, packed[0]),
                       pack(workspace, projection.gains, 1, projection.targets, packed[1]),
                       pack(workspace, projection.coefficients, -1, 1, packed[2]),
                       projection.gains.data,
                       static_cast<int>(projection.width()),
                       static_cast<int>(models),
                       static_cast<int>(splits),
                       pivotal};
  workspace.launch(kernel, blocks, bytes, rows, job, partials);
  return Partials{partials, blocks * 2 * splits, models};
}

}  // namespace linreg::cuda
