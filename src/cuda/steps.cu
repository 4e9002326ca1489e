// A whole epoch of mini-batches in one launch, in any layout and types. The blocks of a target share each batch, and
// each keeps its own copy of the coefficients. They meet at one barrier for each step, and all add up the same partial
// sums in the same order. The next rows are on their way meanwhile, since they do not depend on the step. Reads each
// row once: bound by memory for large batches, and by the barriers for small ones.
#include "cuda/row_panels.cuh"

namespace linreg::cuda {
namespace {

constexpr int kShortestPanel = 8;
constexpr Index kTallestPanel = 2048;

/// Batches whose order lies on the device.
struct Epoch {
  const Index* order;
  Index steps, batch_size;
  Step step, last_step;  ///< The last is that of the batch at the end of the rows, which may be short.
  Index share;           ///< The rows that one block takes from a batch.
  PanelLayout layout;
};

/// Adds [1 X]^T S r over the panel to `sums`.
__device__ __forceinline__ void add_gradient(const Panel& panel, int p, const double* c, DoubleDouble* sums) {
  for_each_sum(
      panel.count, p - 1, [&](int i, int j) { return panel.z(i, 1 + j) * c[1 + j]; },
      [&](int i, double product) {
        // A row of weight zero may hold anything. The intercept and y go first, since both may be large.
        if (panel.weights[i] != 0) panel.weights[i] *= (c[0] - panel.z(i, p)) + product;
      });
  __syncthreads();
  for_each_sum(
      p, panel.count, [&](int j, int i) { return panel.weights[i] == 0 ? 0 : panel.z(i, j) * panel.weights[i]; },
      [&](int j, double sum) { sums[j] += DoubleDouble{sum}; });
}

/// `partials` has two sets of p values for each block. Steps use them in turn, so one barrier for each is enough.
__global__ void __launch_bounds__(kThreads, 1)
    steps_kernel(Rows rows, Epoch epoch, MatrixRef coefficients, double* partials) {
  const int p = static_cast<int>(coefficients.rows);
  const Index target = block_index() % coefficients.cols;
  const Index member = block_index() / coefficients.cols;
  const int members = static_cast<int>(block_count() / coefficients.cols);
  const int height = epoch.layout.height;
  // This block's panel from row `offset` of its share on, in one step.
  const auto rows_of = [&](Index step, Index offset) {
    if (step == epoch.steps) return Range{};
    const Index batch = epoch.order[step] * epoch.batch_size;
    const Index end = batch + lesser((member + 1) * epoch.share, epoch.batch_size);
    return rows_from(batch + member * epoch.share + offset, height, lesser(end, rows.count()));
  };

  const DeviceFrame frame;
  PanelRing ring(rows, frame, epoch.layout, target, rows_of(0, 0));
  double* const c = ring.rest();
  auto* const sums = reinterpret_cast<DoubleDouble*>(c + p);
  for (int j = thread_index(); j < p; j += kThreads) {
    c[j] = coefficients(j, target);
    sums[j] = {};
  }

  for (Index step = 0; step < epoch.steps; ++step) {
    for (Index offset = height; offset - height < epoch.share; offset += height) {
      add_gradient(ring.turn(offset < epoch.share ? rows_of(step, offset) : rows_of(step + 1, 0)), p, c, sums);
    }
    __syncthreads();
    const Step rule = (epoch.order[step] + 1) * epoch.batch_size < rows.count() ? epoch.step : epoch.last_step;
    const auto update = [&](int j, double product) { c[j] = rule.apply(j, c[j], product); };
    double* const posted = partials + (step % 2 * coefficients.cols + target) * p * members;
    for (int j = thread_index(); j < p; j += kThreads) {
      if (members == 1) update(j, sums[j].high);
      if (members > 1) posted[Index{j} * members + member] = sums[j].high;
      sums[j] = {};
    }
    if (members == 1) continue;
    sync_grid();
    for_each_sum(
        p, members, [&](int j, int other) { return posted[j * members + other]; }, update);
  }

  __syncthreads();
  for (int j = thread_index(); j < p && member == 0; j += kThreads) coefficients(j, target) = c[j];
}

}  // namespace

bool fused_steps(Workspace& workspace, const Rows& rows, const Batches& batches, const MatrixRef& coefficients) {
  const Index p = coefficients.rows;
  const Index targets = coefficients.cols;
  const int bytes = workspace.shared_limit();
  const Index values = batches.size * (p + 1);
  const Tuning& tuning = workspace.tuning();
  const Index wanted =
      values <= tuning.lone_batch_values ? 1 : std::min(values / tuning.least_share_values, batches.size);
  const Index members = std::max(Index{1}, workspace.resident_blocks(steps_kernel, wanted * targets, bytes) / targets);
  const Index share = divide_up(batches.size, members);
  const std::optional<PanelLayout> layout =
      fit_panels(rows, 1, kShortestPanel, std::min(share, kTallestPanel), bytes, [&](int /*height*/) { return 3 * p; });
  if (!layout) return false;

  double* const partials = workspace.reserve(Use::partials, 2 * p * targets * members);
  const Step last_step = batches.at((rows.count() - 1) / batches.size, rows.count()).second;
  // The order must fit in scratch memory. At its usual size, that holds 16 million steps.
  for (std::span<const Index> left = batches.order; !left.empty();) {
    const Index steps = std::min(std::ssize(left), workspace.scratch_values());
    const Epoch epoch{
        workspace.upload(Use::starts, left.first(steps)), steps, batches.size, batches.step, last_step, share, *layout};
    workspace.launch(steps_kernel, {members * targets, members > 1}, bytes, rows, epoch, coefficients, partials);
    left = left.subspan(steps);
  }
  return true;
}

}  // namespace linreg::cuda
