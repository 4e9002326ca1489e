// Kernels that visit each element once, in any layout, and are bound by memory. In `scan` a thread walks
// along a row for one cache line's worth of columns, so neither layout wastes a fetch.
#include <bit>
#include <cfloat>
#include <cstring>

#include "cuda/kernels.hpp"
#include "cuda/lanes.cuh"

namespace linreg::cuda {
namespace {

/// `found` holds the bits of each column's largest magnitude, which order as the numbers do, and then the complement
/// of the first bad place. Taking a maximum gives the same result in any order.
__global__ void __launch_bounds__(kThreads, 3) scan_kernel(Rows rows, Index groups, Bits* found) {
  const Index m = rows.columns();
  const Index first = block_index() % groups * kWalk;
  const Index hop = block_count() / groups * kThreads;
  double largest[kWalk] = {};
  Index first_bad = Scan::kClean;
  for (Index row = block_index() / groups * kThreads + thread_index(); row < rows.count(); row += hop) {
    const double weight = cell(rows, row, 0);
    if (rows.leaves_out(weight)) continue;
#pragma unroll
    for (int c = 0; c < kWalk; ++c) {
      if (first + c >= m) continue;
      const double size = fabs(first + c == 0 ? spoil_if_negative(weight) : cell(rows, row, first + c));
      if (!(size <= DBL_MAX)) first_bad = lesser(first_bad, row * m + first + c);
      if (weight > 0) largest[c] = fmax(largest[c], size);
    }
  }
  if (first_bad != Scan::kClean) atomicMax(found + m, ~static_cast<Bits>(first_bad));
#pragma unroll
  for (int c = 0; c < kWalk; ++c) {
    if (first + c >= m) continue;
    for (int step = 1; step < 32; step *= 2) largest[c] = fmax(largest[c], from_lane_across(largest[c], step));
    if (lane_index() == 0) atomicMax(found + first + c, static_cast<Bits>(__double_as_longlong(largest[c])));
  }
}

/// Each warp writes a count and a sum of logarithms.
__global__ void weights_kernel(MatrixView weights, double* partials) {
  double count = 0;
  double logs = 0;
  for (Index row = grid_index(); row < weights.rows; row += block_count() * kThreads) {
    const double weight = element(weights, row, 0);
    count += weight > 0 ? 1 : 0;
    logs += weight > 0 ? log(weight) : 0;
  }
  count = sum_lanes(count);
  logs = sum_lanes(logs);
  if (lane_index() != 0) return;
  partials[grid_index() / 32 * 2] = count;
  partials[grid_index() / 32 * 2 + 1] = logs;
}

__global__ void convert_kernel(MatrixView from, MatrixView to, bool by_row, int* bad, const Index* chosen) {
  const Index i = grid_index();
  if (i >= to.rows * to.cols) return;
  const Index row = by_row ? i / to.cols : i % to.rows;
  const Index col = by_row ? i % to.cols : i / to.rows;
  const Index source_row = chosen == nullptr ? row : chosen[row];
  if (is_small_type(to.type)) {
    const Index size = size_of(to.type);
    ::memcpy(static_cast<char*>(const_cast<void*>(to.data)) + (row * to.row_stride + col * to.col_stride) * size,
             static_cast<const char*>(from.data) + (source_row * from.row_stride + col * from.col_stride) * size, size);
  } else if (!store(to, row, col, element(from, source_row, col)) && bad != nullptr) {
    *bad = 1;
  }
}

}  // namespace

Scan scan(Workspace& workspace, const Rows& rows) {
  const Index m = rows.columns();
  const Index groups = divide_up(m, kWalk);
  const Index blocks = workspace.resident_blocks(scan_kernel, divide_up(rows.count(), kThreads) * groups);
  auto* const on_device = workspace.zeros<Bits>(Use::flags, m + 1);
  workspace.launch(scan_kernel, round_up(blocks, groups), 0, rows, groups, on_device);
  const std::vector<Bits> found = workspace.download(on_device, m + 1);
  Scan result{std::vector<double>(m), found[m] == 0 ? Scan::kClean : static_cast<Index>(~found[m])};
  for (Index j = 0; j < m; ++j) result.largest[j] = std::bit_cast<double>(found[j]);
  return result;
}

WeightTotals weight_totals(Workspace& workspace, const MatrixView& weights) {
  const Index blocks = workspace.resident_blocks(weights_kernel, divide_up(weights.rows, kThreads));
  double* const partials = workspace.reserve(Use::partials, 2 * blocks * kWarps);
  workspace.launch(weights_kernel, blocks, 0, weights, partials);
  const std::vector<double> totals = workspace.download(add_partials(workspace, {partials, blocks * kWarps, 2}), 2);
  return {static_cast<Index>(totals[0]), totals[1]};
}

void convert(Workspace& workspace, const MatrixView& from, const MatrixView& to, int* bad, const Index* chosen) {
  workspace.launch(convert_kernel, divide_up(to.rows * to.cols, kThreads), 0, from, to, runs_along_rows(to), bad,
                   chosen);
}

}  // namespace linreg::cuda
