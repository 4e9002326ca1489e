// How the lanes of a warp share the lines of a sparse X.
#pragma once

#include <bit>

#include "cuda/lanes.cuh"
#include "cuda/sparse.hpp"

namespace linreg::cuda {

/// Gives each of `lines` to a group of neighbouring lanes, as many as a line has entries on average, up to a warp
/// (Bell and Garland, 2009).
struct LineGroups {
  LineGroups(Index count, const StoredLines& x)
      : lines(count),
        lanes(static_cast<int>(std::bit_floor(std::clamp<std::size_t>(x.entries.count / Lines(x.view).lines, 1, 32)))) {
  }

  [[nodiscard]] Index blocks() const { return divide_up(lines * lanes, kThreads); }
  /// In the last block, it may be past the end.
  [[nodiscard]] __device__ Index line() const { return grid_index() / lanes; }
  [[nodiscard]] __device__ int lane() const { return thread_index() % lanes; }

  /// Calls `f` with this lane's entries of a line.
  template <class F>
  __device__ void each(const Lines& x, Index of, F f) const {
    for (Index entry = x.start(of) + lane(), end = x.start(of + 1); entry < end; entry += lanes) f(entry);
  }

  Index lines;
  int lanes;
};

}  // namespace linreg::cuda
