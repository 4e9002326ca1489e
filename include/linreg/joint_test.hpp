/// Tests of linear restrictions on a fit. docs/statistics.md has the conventions.
#pragma once

#include <linreg/summary.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace linreg {

struct JointTest {
  double f_statistic = 0;  ///< Wald's statistic over `df_numerator`, under the summary's covariance.
  double p_value = 0;
  double df_numerator = 0;    ///< The number of restrictions, less any that follow from the others.
  double df_denominator = 0;  ///< The summary's `df_test`.
  Index reasons = 0;          ///< Why the statistic is NaN, for `explain`.
};

/// Tests R c = `values`, where c holds one target's coefficients and then its intercept. R is in host memory, with a
/// row for each restriction and d + 1 columns, or d if the intercept has no part in it. No `values` mean zeros.
/// Throws Error for restrictions that contradict each other or restrict nothing.
[[nodiscard]] LINREG_API JointTest joint_test(const Summary& summary, const MatrixView& matrix,
                                              const std::vector<double>& values = {}, Index target = 0);

/// The same from text, such as "size = 0.5, age = 0" or "a = b = 2 * c". `features` has a name for each column of X,
/// and the intercept is "(intercept)". A name may hold any characters, and may stand in backticks.
/// Throws Error, with the place, for text that it cannot read.
[[nodiscard]] LINREG_API JointTest joint_test(const Summary& summary, std::string_view restrictions,
                                              const std::vector<std::string>& features, Index target = 0);

}  // namespace linreg
