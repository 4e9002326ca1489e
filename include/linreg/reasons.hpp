/// Why a statistic is NaN.
#pragma once

#include <linreg/export.h>

#include <linreg/matrix_view.hpp>

#include <string>
#include <vector>

namespace linreg {

/// Each is a bit of `Summary::reasons` and `GroupFits::reasons`. `explain` says which statistics it leaves NaN.
enum class Reason : Index {
  no_intercept = 1 << 0,
  penalised = 1 << 1,
  no_residual_df = 1 << 2,
  dependent_columns = 1 << 3,
  no_features = 1 << 4,
  constant_target = 1 << 5,
  exact_fit = 1 << 6,
  full_leverage = 1 << 7,
  one_cluster = 1 << 8,
  few_clusters = 1 << 9,
  singular_covariance = 1 << 10,
  decayed = 1 << 11,
  faded_column = 1 << 12,
  unrecorded_decay = 1 << 13,  ///< The only one that leaves nothing NaN.
  negative_variance = 1 << 14,
  absorbed = 1 << 15,
};

[[nodiscard]] constexpr bool has_reason(Index reasons, Reason reason) {
  return (reasons & static_cast<Index>(reason)) != 0;
}

/// A sentence for each of the `reasons`.
[[nodiscard]] LINREG_API std::vector<std::string> explain(Index reasons);

}  // namespace linreg
