// The solve of a kept factor on a GPU, without the host. X's condition is known, so the most steps of refinement that
// any target can need are too. All are queued, and a target that meets the contract skips its remaining passes.
#pragma once

#include "solve/kept_factor.hpp"

namespace linreg {

class QueuedFactor {
 public:
  /// Puts on the lease's GPU what the solves need besides the factor, which it borrows. It waits.
  static std::unique_ptr<const QueuedFactor> of(const KeptFactor& factor, const Rows& rows, const Lease& lease);
  virtual ~QueuedFactor() = default;

  /// It neither waits nor uploads. The rows are on the GPU.
  virtual void solve(Gpu& gpu, const Rows& rows, const unified::SolveOutput& output) const = 0;
};

}  // namespace linreg
