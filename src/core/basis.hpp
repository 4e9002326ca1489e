#pragma once

#include <linreg/fit.hpp>

#include <cfloat>
#include <optional>

#include "core/reduction.hpp"
#include "core/triangle.hpp"

namespace linreg {

/// The independent columns of X, and how the others follow from them.
struct Basis {
  Triangle kept;
  std::vector<Link> links;
  Indices constants;
  /// The least-squares fit of each target on the kept columns, if their factorisation gave it on the way.
  std::optional<Matrix> solutions;
};

/// Whether X has so few rows that they are their own best factor, and no d x d matrix should be formed.
inline bool is_wide(const Rows& rows) { return rows.count() <= rows.x.cols; }

/// The relative error that the rank rule allows for in a value of X.
inline double rounding_of(const MatrixView& x) { return 2 * (x.type == ElementType::f32 ? FLT_EPSILON : DBL_EPSILON); }

/// The columns that are not constant to within the rank rule.
Indices varying_columns(const Rows& rows, const Moments& moments, double rank_tolerance);

/// Applies the rank rule. Well-conditioned data costs one Cholesky factorisation and no pass.
/// `moments` must hold the Gram matrix unless X is wide; it holds `cross` afterwards in either case.
Basis find_basis(Passes& passes, Moments& moments, double rank_tolerance);

/// The exact dependencies, then the near ones.
std::vector<Dependency> dependencies(const Basis& basis, Index features);

}  // namespace linreg
