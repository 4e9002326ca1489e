// Runs the unified kernels on the host.
#include "backend/unified_kernel.hpp"
#include "base/parallel.hpp"
#include "cpu/passes.hpp"

namespace linreg::cpu {
namespace {

/// A thread repays waking it from about this many elements.
constexpr Index kElementsPerThread = Index{1} << 16;
/// Elements are visited in squares of this side, so that a transposed operand stays in the first cache too.
constexpr Index kTileSide = 64;

struct OneLane {
  template <class F>
  static void each(Index count, F f) {
    for (Index i = 0; i < count; ++i) f(i);
  }

  /// Several running sums hide the latency of addition, and can be vectorised.
  template <class F>
  static double sum(Index count, F f) {
    constexpr Index kSums = 8;
    double sums[kSums] = {};
    const Index whole = count / kSums * kSums;
    for (Index i = 0; i < whole; i += kSums) {
      for (Index lane = 0; lane < kSums; ++lane) sums[lane] += f(i + lane);
    }
    for (Index i = whole; i < count; ++i) sums[0] += f(i);
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
  }
};

/// The kernel is a copy, which no store can change, so the loops need not read it again.
template <class Kernel>
void run_columns(const Kernel kernel, Index first, Index end) {
  if constexpr (Elementwise<Kernel>) {
    const Index rows = kernel.domain().rows;
    for (Index left = first; left < end; left += kTileSide) {
      for (Index top = 0; top < rows; top += kTileSide) {
        const Index bottom = std::min(rows, top + kTileSide);
        for (Index j = left; j < std::min(end, left + kTileSide); ++j) {
          for (Index i = top; i < bottom; ++i) kernel(i, j);
        }
      }
    }
  } else {
    for (Index j = first; j < end; ++j) kernel(j, OneLane());
  }
}

}  // namespace

void run(const UnifiedKernel& any, int threads) {
  std::visit(
      [&](const auto& kernel) {
        const MatrixRef domain = kernel.domain();
        const Index parts = std::min<Index>({domain.size() / kElementsPerThread, domain.cols, threads});
        if (parts <= 1) return run_columns(kernel, 0, domain.cols);
        for_each_part(static_cast<int>(parts), [&](int part) {
          run_columns(kernel, domain.cols * part / parts, domain.cols * (part + 1) / parts);
        });
      },
      any);
}

}  // namespace linreg::cpu
