/// Fits in a window that moves along the rows. docs/rolling.md is the manual.
#pragma once

#include <linreg/groups.hpp>

namespace linreg {

struct RollingOptions {
  bool expanding = false;   ///< Every window starts at the first row, and `window` is the length of the shortest.
  Index step = 1;           ///< Fit the first full window, and from there one in so many.
  Labels labels{};          ///< If given, the rows of each label are a series of their own.
  bool statistics = false;  ///< Also find classical standard errors and R^2.
};

/// It lies on the host, and has no labels. Each view has a row for each row of X, with the fit of the window that ends
/// there. Where none ends, the status is `empty`, the estimates are NaN, and `rows` is 0.
using RollingFits = GroupFits;

/// What `fit` gives on each run of `window` consecutive rows. No row is ever subtracted from a sum, so one that has
/// left the window leaves no trace, and the cost for each row does not depend on the window. A row of weight zero, or
/// one that the mask leaves out, keeps its place in the windows. It is never collective. Throws Error as `fit` does,
/// except that a window whose fit overflows or cannot be resolved has a status that says so.
[[nodiscard]] LINREG_API RollingFits fit_rolling(const MatrixView& x, const MatrixView& y, Index window,
                                                 const RollingOptions& rolling = {}, const Options& options = {});

}  // namespace linreg
