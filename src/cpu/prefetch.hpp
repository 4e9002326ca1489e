// Asks memory for later rows from inside the arithmetic on a panel, so that the two overlap.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backend/backend.hpp"
#include "base/views.hpp"

namespace linreg::cpu {

inline constexpr Index kLineBytes = 64;
/// So many bytes on their way keep memory busy.
inline constexpr Index kLeastBytesAhead = 16384;

/// Addresses are numbers here, since they may lie past the end of the data. Fetching those is harmless.
inline Index address_of(const void* pointer) { return reinterpret_cast<std::intptr_t>(pointer); }
inline void prefetch(Index address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// Consecutive bytes of the first panel's rows, and the bytes from one row to the next.
struct ByteRun {
  Index start, length, row;
};

/// Walks over a panel's runs at an even pace. Keep it in a local variable, so that it stays in registers.
class Fetches {
 public:
  Fetches(std::span<const ByteRun> runs, Index top, Index pace)
      : run_(runs.data()), last_(run_ + runs.size()), top_(top), pace_(pace) {
    start_run();
  }

  /// A slow pace asks for a line several times, which costs less than a branch.
  void step() {
    prefetch(next_);
    // Without the hint, a tile's loop jumps over this at each step, which can cost it a twentieth.
    if (pace_ > kLineBytes) [[unlikely]] {
      for (Index further = kLineBytes; further < pace_; further += kLineBytes) prefetch(next_ + further);
    }
    next_ += pace_;
    if (next_ >= end_) [[unlikely]]
      start_run();
  }

 private:
  void start_run() {
    if (run_ == last_) {
      next_ = address_of(&kLineBytes);  // A valid address needs no walk of the page table.
      end_ = next_ + 1;
      pace_ = 0;
      return;
    }
    next_ = run_->start + top_ * run_->row;
    end_ = next_ + run_++->length;
  }

  const ByteRun* run_;
  const ByteRun* last_;
  Index top_, pace_;
  Index next_ = 0;
  Index end_ = 0;
};

struct NoFetches {
  void step() {}
};

class Prefetcher {
 public:
  /// The arithmetic on a panel of this height takes so many `steps`.
  Prefetcher(const Rows& rows, Index height, Index steps) {
    const Index bytes = height * (bytes_per_row(rows.x) + bytes_per_row(rows.y) + bytes_per_row(rows.weights));
    if (rows.count() < 4 * height || bytes == 0) return;
    ahead_ = divide_up(kLeastBytesAhead, bytes) * height;
    for (const auto view : kViews) add_runs(rows.*view, height);
    const auto steps_at = [&](Index pace) {
      Index needed = 0;
      for (const ByteRun& run : runs_) needed += divide_up(run.length, pace);
      return needed;
    };
    pace_ = divide_up(bytes, std::max(Index{1}, steps));
    while (steps_at(pace_) > std::max(steps, std::ssize(runs_))) pace_ += 1 + pace_ / 16;
  }

  /// For the panel that starts at row `top`, or for one far enough beyond it.
  [[nodiscard]] Fetches at(Index top) const { return {runs_, top, pace_}; }
  [[nodiscard]] Fetches beyond(Index top) const { return at(top + ahead_); }

 private:
  void add_runs(const MatrixView& view, Index height) {
    const bool by_row = runs_along_rows(view);
    if (view.cols == 0 || view.row_stride <= 0 || (by_row ? view.col_stride : view.row_stride) != 1) return;
    const Index size = size_of(view.type);
    const Index row = view.row_stride * size;
    const Index first = address_of(view.data);
    // A run need not start where a line does. Without gaps, the panel before it has had that line.
    const Index last_in_line = kLineBytes - size;
    if (by_row && row >= bytes_per_row(view) + kLineBytes) {
      for (Index i = 0; i < height; ++i) runs_.push_back({first + i * row, bytes_per_row(view) + last_in_line, row});
      return;
    }
    for (Index j = 0; j < (by_row ? 1 : view.cols); ++j)
      runs_.push_back({first + j * view.col_stride * size + last_in_line, height * row, row});
  }

  std::vector<ByteRun> runs_;
  Index ahead_ = 0;  // In rows.
  Index pace_ = 0;
};

}  // namespace linreg::cpu
