// Which way a fit goes, by the shape of X.
#pragma once

#include <linreg/fit.hpp>

#include "base/rows.hpp"

namespace linreg {

/// Whether a sparse X is so large that `fit` tries iteration before a factor, which would have d^2 values, or n d if X
/// is wide. A factor also finds the rank, which matters more without a ridge. Only a factor can honour a tolerance for
/// the rank.
inline bool prefers_iteration(const Rows& rows, const Options& options) {
  // A Cholesky factor of these orders takes two cores about half a second, and four seconds.
  constexpr Index kMostColumnsWithRidge = 4096;
  constexpr Index kMostColumns = 8192;
  constexpr Index kMostExpandedValues = Index{1} << 22;
  const Index d = rows.x.cols;
  if (!rows.x.is_sparse() || options.rank_tolerance > 0) return false;
  if (rows.count() <= d) return rows.count() > kMostExpandedValues / d;
  return d > (options.ridge > 0 ? kMostColumnsWithRidge : kMostColumns);
}

}  // namespace linreg
