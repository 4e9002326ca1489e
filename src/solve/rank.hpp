// Which columns of a factor depend on which.
#pragma once

#include "backend/algebra.hpp"
#include "backend/rank_rule.hpp"

namespace linreg {

/// When a factor suggests that a column is dependent. Take its relation v to the kept columns, with its own entry 1 and
/// all columns centred and of unit length. It does so if the residual of v is under any of these bounds.
struct RankRule {
  /// The length of each column's rounding errors, if each value had the largest. The bound is a multiple of the sum of
  /// |v_j| times these: `kSuspectRoundings` if the rows will decide, and else as tight as the number of terms allows.
  Vector rounding;
  bool rows_decide = true;
  std::vector<bool> is_real{};  ///< Columns whose relation has failed in the rows, so that this bound is not for them.
  Vector own{};                 ///< The caller's tolerance for each column, or none.
  double near = 0;              ///< Times ||v||_2. With this bound, a relation may have no `t`.
  bool rank_only = false;       ///< As for `BasisUse::rank`.
  /// Whether a relation may keep all its terms where the pivots have no gap. Choosing among terms that f64 cannot
  /// resolve takes long, and helps only where the columns' units differ greatly.
  bool may_truncate = false;
  // The last bound is `kFactorNoise` times ||v||_1.

  /// Without rows, the multiple of the rounding for a relation of so many terms.
  static double roundings_without_rows(Index terms);

  /// Whether no column can be dependent, given an estimate of the norm of the factor's inverse. O(d).
  [[nodiscard]] bool rules_out_dependence(double inverse_norm) const;
};

/// column = sum of t_i times kept column support_i, up to the residual.
struct Relation {
  Index column;
  Indices support;  ///< Ascending positions in Pivoted::kept. Terms that the relation does not need are left out.
  Vector t;
  double residual;
  bool is_noise = false;      ///< Whether the factor cannot tell the residual from zero.
  bool is_tolerated = false;  ///< Whether it is under the caller's tolerance.
  bool is_truncated = false;  ///< Whether it is only what f64 cannot resolve, and so has no more digits to find.
  bool rank_only = false;     ///< Whether it needs only the digits for its test.
};

struct Pivoted {
  Indices kept;  ///< In the order of `r`.
  Matrix r;      ///< The triangular factor of the kept columns.
  std::vector<Relation> relations;
  bool expects_truncation = false;  ///< Whether any relation has used `RankRule::may_truncate`.
};

/// Whether the pivots fall all the way to the factor's noise without a clear gap.
bool has_no_gap(Vector pivots);

/// Householder QR with column pivoting (Businger and Golub, 1965) of any factor `a` with unit columns. The next pivot
/// is the independent column whose residual, times its `priority`, is largest. Where `a` is a triangle whose first
/// `settled` columns are known to be independent, those need no new factor.
Pivoted pivot(Matrix a, const RankRule& rule, const Vector& priority, Backend& host, Index settled = 0);

/// As `column_triangle`, by blocks of reflections where there are many columns.
Matrix subset_triangle(const Eigen::Ref<const Matrix>& u, const Indices& columns, Backend& backend);

}  // namespace linreg
