// Asks memory for the next panel's rows from inside the arithmetic on this one, so that the two overlap.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/backend.hpp"
#include "core/views.hpp"

namespace linreg::cpu {

/// Some cache lines to fetch over the steps of one loop.
class Fetches {
 public:
  Fetches() = default;
  Fetches(const std::uintptr_t* first, Index count, Index per_step)
      : next_(first), end_(first + count), per_step_(per_step) {}

  void step() {
    for (const std::uintptr_t* stop = next_ + std::min<Index>(per_step_, end_ - next_); next_ != stop; ++next_) {
      __builtin_prefetch(reinterpret_cast<const void*>(*next_), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    }
  }

 private:
  const std::uintptr_t* next_ = nullptr;
  const std::uintptr_t* end_ = nullptr;
  Index per_step_ = 0;
};

/// The cache lines of the panel after the current one. Past the last row they are never read, which is harmless.
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(const Rows& rows, Index height) {
    if (rows.count() < 8 * height) return;
    for (const MatrixView& view : {rows.weights, rows.x, rows.y}) list_lines(view, height);
  }

  /// Moves on by one panel. The loops that follow will take `loops` shares, of `steps` steps each.
  void advance(Index loops, Index steps) {
    for (std::size_t i = 0; i < lines_.size(); ++i) lines_[i] += hops_[i];
    taken_ = 0;
    share_ = divide_up(std::ssize(lines_), loops);
    per_step_ = divide_up(share_, steps);
  }

  Fetches take_share(Index shares = 1) {
    const Index count = std::min(shares * share_, std::ssize(lines_) - taken_);
    taken_ += count;
    return {lines_.data() + taken_ - count, count, per_step_};
  }

 private:
  static constexpr Index kLineBytes = 64;

  void list_lines(const MatrixView& view, Index height) {
    const bool by_row = runs_along_rows(view);
    if (view.cols == 0 || (by_row ? view.col_stride : view.row_stride) != 1) return;
    const Index size = size_of(view.type);
    Index runs = by_row ? height : view.cols;
    Index length = (by_row ? view.cols : height) * size;
    const Index stride = (by_row ? view.row_stride : view.col_stride) * size;
    if (by_row && stride > 0 && stride < length + kLineBytes) {
      length = std::exchange(runs, 1) * stride;
    } else {
      length += kLineBytes - size;  // A run need not start where a line does.
    }
    for (Index run = 0; run < runs; ++run) {
      for (Index offset = 0; offset < length; offset += kLineBytes) {
        lines_.push_back(reinterpret_cast<std::uintptr_t>(view.data) + run * stride + offset);
        hops_.push_back(height * view.row_stride * size);
      }
    }
  }

  std::vector<std::uintptr_t> lines_, hops_;
  Index taken_ = 0;
  Index share_ = 0;
  Index per_step_ = 0;
};

}  // namespace linreg::cpu
