#pragma once

#include <linreg/fit.hpp>
#include <linreg/labels.hpp>
#include <linreg/reasons.hpp>

#include <memory>

namespace linreg {

/// Give either `labels` or `offsets`.
struct GroupOptions {
  Labels labels{};
  /// Group g is the rows from offsets[g] up to offsets[g + 1]. They start at 0, never fall, and end at n.
  Labels offsets{};
  bool statistics = false;       ///< Also find classical standard errors and R^2.
  Memory memory = Memory::host;  ///< Of the result. The device's needs a call that runs on, or reads from, a GPU.
};

enum class GroupStatus {
  ok,
  rank_deficient,  ///< The fit is the one of least norm.
  empty,           ///< No row has weight. For this and the rest, the group's estimates are NaN and its rank is 0.
  bad_data,        ///< NaN, infinity, a negative weight, or a fit that f64 cannot resolve. `fit` names the cause.
  overflow,        ///< A coefficient is too large for f64.
};

/// Each view is f64, with a row for each group, and lives as long as any copy of this struct.
struct GroupFits {
  std::vector<Index> labels;  ///< Ascending; with offsets, 0, 1, 2, ...
  MatrixView coefficients;    ///< d for each target.
  MatrixView intercepts;      ///< One for each target.
  MatrixView ranks, rows;
  MatrixView statuses;  ///< The values of GroupStatus.
  /// With `statistics`, as in Summary; otherwise they have no columns.
  MatrixView std_errors, intercept_std_errors, r_squared;
  DeviceKind device = DeviceKind::cpu;
  std::shared_ptr<void> storage;
  /// With `statistics`: why those of a group that was fitted are NaN, as in Summary.
  MatrixView reasons;
};

/// What `fit` gives on each group's rows. What is wrong in one group shows in its status and affects no other.
/// Easy groups are read once and solved where they were summed. It is never collective.
[[nodiscard]] LINREG_API GroupFits fit_groups(const MatrixView& x, const MatrixView& y, const GroupOptions& groups,
                                              const Options& options = {});

}  // namespace linreg
