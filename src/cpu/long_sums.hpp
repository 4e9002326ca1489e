#pragma once

#include <vector>

#include "backend/backend.hpp"

namespace linreg::cpu {

/// Sums over any number of panels, whose error does not grow with that number: every so often they move into
/// totals, and only the rounding error of that addition stays behind.
class alignas(64) LongSums {  // Threads that have one each share no cache line.
 public:
  explicit LongSums(Index size) : recent_(size, 0.0) {}

  /// Where to add a panel's sums.
  [[nodiscard]] double* data() { return recent_.data(); }

  void end_panel() {
    if (++panels_ % kPanelsPerCarry != 0) return;
    totals_.resize(recent_.size());
    for (std::size_t i = 0; i < recent_.size(); ++i) {
      const DoubleDouble sum = two_sum(totals_[i], recent_[i]);
      totals_[i] = sum.high;
      recent_[i] = sum.low;
    }
  }

  /// Call one of these two at the end, and `clear` before using the sums again.
  [[nodiscard]] std::vector<double>& total() {
    for (std::size_t i = 0; i < totals_.size(); ++i) recent_[i] += totals_[i];
    return recent_;
  }
  [[nodiscard]] std::vector<double> finish() { return std::move(total()); }

  void clear() {
    std::ranges::fill(recent_, 0.0);
    totals_.clear();
    panels_ = 0;
  }

 private:
  static constexpr Index kPanelsPerCarry = 32;

  std::vector<double> recent_, totals_;
  Index panels_ = 0;
};

}  // namespace linreg::cpu
