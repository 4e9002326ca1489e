// The compensated gradient, in any layout. A block takes kThreads rows at a time: first each thread finds one row's
// residual, then each group of kLanes lanes multiplies one column by all the residuals. The second read of those rows
// comes from cache while they fit. About 45 f64 operations for each term, so bound by arithmetic.
#include "cuda/intrinsics.cuh"
#include "cuda/kernels.hpp"

namespace linreg::cuda {
namespace {

/// A warp then reads 8 rows of 4 columns, which wastes nothing of a 32-byte sector in either layout.
constexpr int kLanes = 8;

/// The blocks split the rows `shares` ways, and the combinations among what is left. Each share has two partial
/// results: the high parts and the low ones.
__global__ void exact_gradient_kernel(Rows rows, const double* scales, double weight_scale, const Index* starts,
                                      Index combinations, const Index* columns, const DoubleDouble* coefficients,
                                      Index shares, double* partials) {
  DoubleDouble* const residuals = reinterpret_cast<DoubleDouble*>(shared_memory());
  double* const weights = shared_memory() + Index{2} * kThreads;
  const Index share = block_index() % shares;
  const Index terms = starts[combinations];
  double* const high = partials + 2 * share * terms;
  double* const low = high + terms;
  const auto z = [&](Index row, Index j) { return j == 0 ? 1.0 : cell(rows, row, j) * scales[j]; };

  for (Index top = share * kThreads; top < rows.count(); top += shares * kThreads) {
    const Index row = top + thread_index();
    const double weight = row < rows.count() ? cell(rows, row, 0) * weight_scale : 0;
    weights[thread_index()] = weight;
    for (Index c = block_index() / shares; c < combinations; c += block_count() / shares) {
      const Index end = starts[c + 1];
      DoubleDouble r;
      if (weight > 0) {
        for (Index term = starts[c]; term < end; ++term) r += coefficients[term] * z(row, columns[term]);
      }
      residuals[thread_index()] = r * weight;
      __syncthreads();
      for (Index first = starts[c] + warp_index() * 32 / kLanes; first < end; first += kThreads / kLanes) {
        const Index term = first + lane_index() / kLanes;
        DoubleDouble sum;
        for (int i = thread_index() % kLanes; term < end && i < kThreads; i += kLanes) {
          if (weights[i] > 0) sum += residuals[i] * z(top + i, columns[term]);
        }
        sum = sum_lanes(sum, 1, kLanes);
        if (term >= end || thread_index() % kLanes != 0) continue;
        sum += DoubleDouble{high[term], low[term]};
        high[term] = sum.high;
        low[term] = sum.low;
      }
      __syncthreads();
    }
  }
}

}  // namespace

const double* exact_gradient(Workspace& workspace, const Rows& rows, const Frame& frame,
                             const Combinations& residuals) {
  constexpr int kShared = sizeof(double) * 3 * kThreads;
  const Index terms = std::ssize(residuals.columns);
  const Index panels = divide_up(rows.count(), kThreads);
  const Index blocks = workspace.resident_blocks(exact_gradient_kernel, panels * residuals.count(), kShared);
  const Index shares = std::clamp(workspace.scratch_values() / (2 * terms), Index{1}, std::min(blocks, panels));
  auto* const partials = workspace.zeros<double>(Use::partials, 2 * shares * terms);
  workspace.launch(exact_gradient_kernel, shares * std::min(blocks / shares, residuals.count()), kShared, rows,
                   workspace.upload(frame), frame.weight_scale, workspace.upload<Index>(Use::starts, residuals.starts),
                   residuals.count(), workspace.upload<Index>(Use::terms, residuals.columns),
                   workspace.upload<DoubleDouble>(Use::coefficients, residuals.coefficients), shares, partials);
  return add_partials(workspace, {partials, 2 * shares, terms});
}

}  // namespace linreg::cuda
