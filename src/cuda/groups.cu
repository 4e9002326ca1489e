// Easy groups, in any layout and types. A warp feeds the tensor cores from a group's rows, moves the Gram matrix to
// shared memory, and solves it there. Reads each row once.
#include <numeric>

#include "backend/small_fit.hpp"
#include "cuda/gram_panel.cuh"

namespace linreg::cuda {
namespace {

/// The Crew of SmallSolver.
struct OneWarp {
  template <class F>
  __device__ static void each(int rows, int cols, F f) {
    __syncwarp();
    for (int i = lane_index(); i < rows * cols; i += 32) f(rows == 1 ? 0 : i / cols, rows == 1 ? i : i % cols);
    __syncwarp();
  }

  /// Two rows, one short and one long, fold into each line of a rectangle.
  template <class F>
  __device__ static void lower(int order, F f) {
    each((order + 1) / 2, order + 1, [&](int line, int j) {
      const int other = order - 1 - line;
      if (j <= line) f(line, j);
      if (j > line && other != line) f(other, j - line - 1);
    });
  }
};

constexpr int room_of_warp(const SmallFit& fit) {
  const int m = 1 + fit.d + fit.k;
  return m * m + m + fit.scratch_size();
}

/// The solver is bound by latency, so narrow groups want many warps. Past 24 columns, shared memory allows one block.
constexpr int resident_blocks_of(int octets) { return octets <= 3 ? 2 : 1; }

/// Z has at most 8 Blocks columns. The first `warps` warps of each block take groups. `hard` is a count, and then
/// the groups that were not solved.
template <int Blocks>
__global__ void __launch_bounds__(kThreads, resident_blocks_of(Blocks))
    groups_kernel(Rows rows, const Index* cuts, Index groups, SmallFit fit, int warps, double* records, Bits* hard) {
  using Shape = PanelShape<double, Blocks, 1, 4, true>;
  constexpr int kDepth = Blocks <= 2 ? 4 : Blocks <= 5 ? 2 : 1;  // Steps whose loads are in flight together.
  if (warp_index() >= warps) return;
  const int m = static_cast<int>(rows.columns());
  const int g = lane_index() / 4;
  const int t = lane_index() % 4;
  double* const gram = &shared_memory()[Index{warp_index()} * room_of_warp(fit)];
  double* const shifts = &gram[Index{m} * m];
  // The ones are absent, and so are the columns past Y, whose sums are never used.
  const auto column_of = [&](int j) {
    const int in_x = 8 * j + g - 1;
    return in_x < 0 || in_x >= m - 1 ? Column({}, 0)
           : in_x < fit.d            ? Column(rows.x, in_x)
                                     : Column(rows.y, in_x - fit.d);
  };
  const Column weights(rows.weights, 0);

  for (Index group = block_index() * warps + warp_index(); group < groups; group += block_count() * warps) {
    const Index first = cuts[group] - cuts[0];
    const Index end = cuts[group + 1] - cuts[0];
    bool solved = end - first > fit.d;
    if (solved) {
      static_assert(SmallFit::kShiftRows == 4);
      OneWarp::each(1, m * m, [&](int /*i*/, int at) { gram[at] = 0; });
      double shift[Blocks];
      Bits firsts[Blocks][1];
      const Index shift_row = SmallFit::shift_row(rows, first, end, t);
#pragma unroll
      for (int j = 0; j < Blocks; ++j) column_of(j).load([&](int /*u*/) { return shift_row; }, 1.0, firsts[j]);
#pragma unroll
      for (int j = 0; j < Blocks; ++j) {
        shift[j] = sum_lanes(fit.intercept && 8 * j + g > 0 ? column_of(j).widen(firsts[j][0]) / 4 : 0, 1, 4);
        if (t == 0 && 8 * j + g < m) shifts[8 * j + g] = shift[j];
      }
      double sum[Shape::kTiles][4] = {};
      CountedRows counted;
      for (Index top = first; top < end;) {
        for (const Index stop = lesser(end, top + kLongestSum); top < stop; top += Index{4} * kDepth) {
          const auto row_of = [&](int u) { return lesser(top + (4 * u + t), end - 1); };
          Bits values[Blocks][kDepth];
          Bits weight_bits[kDepth];
#pragma unroll
          for (int j = 0; j < Blocks; ++j) column_of(j).load(row_of, 1.0, values[j]);
          weights.load(row_of, 1.0, weight_bits);
#pragma unroll
          for (int u = 0; u < kDepth; ++u) {
            const double weight = top + (4 * u + t) < end ? spoil_if_negative(weights.widen(weight_bits[u])) : 0;
            counted.add(weight);
            // Past the end, a lane repeats the last row, which the mask may leave out too.
            const bool is_out = rows.leaves_out(weights.widen(weight_bits[u]));
            double z[Blocks + 1] = {};
#pragma unroll
            for (int j = 0; j < Blocks; ++j) z[j] = is_out ? 0 : column_of(j).widen(values[j][u]) - shift[j];
            for_tiles_of<Shape>(
                0, [&](int slot, int i, int j) { mma(sum[slot], weight * z[i], weight * z[i + 1], z[j]); });
          }
        }
        for_tiles_of<Shape>(0, [&](int slot, int i, int j) {
#pragma unroll
          for (int e = 0; e < 4; ++e) {
            const int row = 8 * (i + e / 2) + g;
            const int col = 8 * j + 2 * t + e % 2;
            if (row <= col && col < m) sum[slot][e] = carry(gram[row * m + col], sum[slot][e]);
          }
        });
      }
      counted = {sum_lanes(counted.count, 1, 4), sum_lanes(counted.exponents, 1, 4)};
      __syncwarp();
      double* const record = records + group * fit.record_size();
      if (lane_index() == 0) record[fit.rows()] = static_cast<double>(end - first);
      solved = SmallSolver<OneWarp>(fit, gram, shifts, shifts + m).solve(counted, record);
    }
    if (!solved && lane_index() == 0) hard[1 + atomicAdd(hard, Bits{1})] = group;
  }
}

}  // namespace

std::vector<Index> fit_groups(Workspace& workspace, const Rows& rows, const Labels& cuts, const SmallFit& fit,
                              double* records) {
  constexpr std::array kByBlocks{groups_kernel<1>, groups_kernel<2>, groups_kernel<3>, groups_kernel<5>,
                                 groups_kernel<5>, groups_kernel<7>, groups_kernel<7>};
  const Index groups = cuts.count - 1;
  const Index blocks_of_8 = divide_up(rows.columns(), 8);
  if (blocks_of_8 > std::ssize(kByBlocks)) {
    std::vector<Index> all(groups);
    std::iota(all.begin(), all.end(), Index{0});
    return all;
  }
  const auto kernel = kByBlocks[blocks_of_8 - 1];
  // Each kernel asks once for the shared memory of its widest rows.
  const int widest = 8 * (blocks_of_8 <= 3 ? static_cast<int>(blocks_of_8) : static_cast<int>(blocks_of_8) | 1);
  const int bytes = std::min(workspace.shared_limit(),
                             kWarps * room_of_warp({widest - 2, 1, 0, false, false, 0}) * int{sizeof(double)});
  const int warps = std::min(kWarps, bytes / (room_of_warp(fit) * int{sizeof(double)}));
  auto* const hard = workspace.zeros<Bits>(Use::flags, 1 + groups);
  workspace.launch(kernel, workspace.resident_blocks(kernel, divide_up(groups, warps), bytes), bytes, rows,
                   workspace.on_device(Use::starts, cuts), groups, fit, warps, records, hard);
  const std::vector<Bits> found = workspace.download(hard + 1, static_cast<Index>(workspace.download(hard, 1)[0]));
  std::vector<Index> sorted(found.begin(), found.end());
  std::ranges::sort(sorted);
  return sorted;
}

}  // namespace linreg::cuda
