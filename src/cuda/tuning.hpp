// The choices that change the GPU's speed and not its answers. None has been measured on this code yet. The library
// always takes the defaults, and bench_gpu_sweep times others beside them.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "backend/gpu.hpp"

namespace linreg::cuda {

class Workspace;
struct PanelJob;
struct Partials;
struct Predictions;
struct Triangles;

// A launcher runs one shape of a kernel. It returns false, and does nothing, if that cannot serve the rows on this GPU.
using GramLauncher = bool(Workspace&, const Rows&, const PanelJob&, Triangles& sums);
using GradientLauncher = bool(Workspace&, const Rows&, const double* coefficients, Index targets, const Predictions&,
                              Partials& sums);
using MeatLauncher = bool(Workspace&, const Rows&, const Projection&, int leverage_power, const MatrixRef& squares);

struct Tuning {
  /// A persistent grid has this many times the blocks that run at once. Above 1, mini-batches cannot be launched.
  double waves = 1;
  /// The most bytes in a scratch buffer, and so in a chunk of staged rows.
  Index largest_scratch = Index{128} << 20;
  /// The bytes of host data that cross the bus at a time.
  Index transfer_tile = Index{16} << 20;
  /// A barrier of the grid takes over a microsecond, in which one processor reads about this many values. So a
  /// mini-batch that has no more goes to one block, which needs no such barrier.
  Index lone_batch_values = 8192;
  /// Otherwise a block takes at least this many. More blocks would only have more partial sums to add up.
  Index least_share_values = 2048;
  /// In leave-one-out, two blocks share a processor, and hide each other's barriers, while each still has this many
  /// strips to a panel.
  int least_strips_of_two_blocks = 4;

  /// In place of `gram_rates_of_card`.
  std::optional<GramRates> gram_rates{};
  // These are tried before the shapes in the kernels' own tables.
  std::function<GramLauncher> gram{};
  std::function<GradientLauncher> gradient{};
  std::function<MeatLauncher> meat{};
};

/// Calls `f` with each index of a table of shapes, as a constant, until it returns true.
template <std::size_t Count, std::size_t Next = 0, class F>
bool any_index(F f) {
  if constexpr (Next == Count) {
    return false;
  } else {
    return f(std::integral_constant<std::size_t, Next>()) || any_index<Count, Next + 1>(f);
  }
}

}  // namespace linreg::cuda
