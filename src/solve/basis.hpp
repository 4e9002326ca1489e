#pragma once

#include <linreg/fit.hpp>

#include <optional>

#include "backend/rank_rule.hpp"
#include "solve/minimum_norm.hpp"
#include "solve/triangular_factor.hpp"

namespace linreg {

/// The independent columns of X, and how the others follow from them.
struct Basis {
  TriangularFactor kept;
  std::vector<ColumnDependency> links;
  Indices constants;
  /// The least-squares fit of each target on the kept columns, if their factorisation gave it on the way.
  std::optional<Matrix> solutions;
};

/// Whether X has so few rows that they are their own best factor, and no d x d matrix should be formed.
inline bool is_wide(const Rows& rows) { return rows.count() <= rows.x.cols; }

/// About how many doubles a closed-form fit needs.
inline double workspace_of_fit(const Rows& rows) {
  const auto n = static_cast<double>(rows.count());
  const auto d = static_cast<double>(rows.x.cols);
  const auto k = static_cast<double>(rows.y.cols);
  return (is_wide(rows) ? 8 * n * (d + k) : 5 * d * d) + 8 * d * k;
}

/// The columns that are not constant to within the rank rule.
Indices varying_columns(const Rows& rows, const Moments& moments, double rank_tolerance);

/// Applies the rank rule. Well-conditioned data costs one Cholesky factorisation and no pass.
/// `moments` must hold the Gram matrix unless X is wide; it holds `cross` afterwards in either case.
Basis find_basis(Passes& passes, Moments& moments, double rank_tolerance);

/// The exact dependencies, then the near ones.
std::vector<Dependency> dependencies(const Basis& basis, Index features);

}  // namespace linreg
