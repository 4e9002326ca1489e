// The rank rule: which columns of X are independent.
//
// A pivoted factor suggests relations whose residuals are as small as the columns' rounding, or as its own errors. Each
// is then tested row by row. One that fails is real signal, and its column is kept; if the factor cannot resolve that
// signal, the fit is refused. Where the rows are gone, a tighter bound on the residual decides.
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
  /// The coarsest rounding of any dependent column, or of those that it depends on.
  double rounding = kRoundoff;
  /// Whether the pivots fall smoothly into the factor's noise, as those of high powers or of overlapping kernels do.
  /// The data then has no clear rank, and the columns that f64 cannot resolve count as dependent.
  bool is_truncated = false;
  /// If it is set, one of the links is false, and least squares must be refused with this.
  std::optional<Error> unresolved{};

  /// Whether some link may hold only to f32's rounding.
  [[nodiscard]] bool is_coarse() const { return rounding >= kSingleRounding; }
};

/// A ridge outweighs the rounding of any relation, which is at most f32's, if its root is this share of each column's
/// length: ten thousand times as much.
inline constexpr double kLeastOutweighingRoot = 1e4 * kSingleRounding;
/// Whether that holds for all these columns, so that the ridge's own equations give the exact fit.
bool is_rounding_outweighed(const Moments& moments, const Indices& columns, const Penalty& penalty);

/// Whether X has so few rows that they are their own best factor, and no d x d matrix should be formed.
inline bool is_wide(const Rows& rows) { return rows.count() <= rows.x.cols; }

/// About how many doubles a closed-form fit needs.
inline double workspace_of_fit(const Rows& rows) {
  const auto n = static_cast<double>(rows.count());
  const auto d = static_cast<double>(rows.x.cols);
  const auto k = static_cast<double>(rows.y.cols);
  return (is_wide(rows) ? 8 * n * (d + k) : 5 * d * d) + 8 * d * k;
}

/// The rounding of each column of X, from a few hundred rows.
Vector column_roundings(Passes& passes);

/// The columns that are not constant by the rank rule. It takes a pass only for one that is constant in all but its
/// last digits.
Indices varying_columns(Passes& passes, const Moments& moments, double rank_tolerance);

/// What will rest on a basis. For `least_squares`, its solutions are found on the way. For the `rank` alone, the links
/// get only the digits that their test needs.
enum class BasisUse { least_squares, ridge, rank };

/// Applies the rule to the varying `columns`. Well-conditioned data costs one Cholesky factorisation and no pass.
/// `moments` must hold the Gram matrix unless X is wide; it holds `cross` afterwards in either case.
Basis find_basis(Passes& passes, Moments& moments, const Indices& columns, double rank_tolerance,
                 BasisUse use = BasisUse::least_squares);

}  // namespace linreg
