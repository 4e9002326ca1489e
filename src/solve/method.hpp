// Which way a fit goes, by the shape of X.
#pragma once

#include <algorithm>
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

/// For a ridge on any other sparse X: how many steps of the iteration cost as much as the factor. It is 0 if they
/// are too few to be worth trying, or if the factor is cheap. The times are nanoseconds on one core of Zen 5.
inline Index steps_worth_a_factor(const Rows& rows, const Options& options) {
  constexpr double kLeastFactorTime = 1e7;
  constexpr double kFewestSteps = 100;
  // The ranks of a team do not count their entries.
  if (!rows.x.is_sparse() || rows.x.sparse.count == 0 || options.ridge == 0 || options.rank_tolerance > 0) return 0;
  const auto n = static_cast<double>(rows.count());
  const auto d = static_cast<double>(rows.x.cols);
  const auto entries = static_cast<double>(rows.x.sparse.count);
  const double order = std::min(n, d);
  const double dense_gram = n * d * (2 + order / 60);
  const double factor =
      order * order * (12 + order / 180) + (n <= d ? dense_gram : std::min(dense_gram, entries * entries / n));
  const double step = static_cast<double>(rows.y.cols) * (1.2 * entries + 8 * n + 15 * d);
  const double steps = factor / step;
  return factor < kLeastFactorTime || steps < kFewestSteps ? 0 : static_cast<Index>(steps);
}

}  // namespace linreg
