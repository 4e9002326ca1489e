#pragma once

#include <span>

#include "backend/algebra.hpp"
#include "models/penalties/term.hpp"

namespace linreg::penalties {

/// Some columns of A as a solver holds them: the columns themselves, or only their Gram matrix.
struct Columns {
  const Matrix& values;
  bool is_gram;
  Vector lengths;
};

/// The free columns F of an active-set method, and the Cholesky factor R of A_F^T A_F plus their ridge, which it
/// updates as columns come and go (Gill, Golub, Murray and Saunders, 1974).
class Face {
 public:
  /// A pivot that comes from inner products is a difference of squares. Above this share of its column's length it
  /// keeps ten digits.
  static constexpr double kLeastGramPivot = 1e-3;

  /// What a column has to itself beside the free ones.
  struct Remainder {
    Vector above;   ///< Its column of R, above the diagonal.
    double pivot;   ///< The length of the remainder.
    double spread;  ///< The sum of the lengths of the terms that cancel to leave it, which sets its rounding.
  };

  Face(const Columns& columns, Backend& host) : all_(columns), host_(host) {}

  [[nodiscard]] const Indices& columns() const { return free_; }
  [[nodiscard]] Index size() const { return std::ssize(free_); }
  /// The ridge with which the column at this place was added.
  [[nodiscard]] double ridge(Index place) const { return ridges_[place]; }
  /// The least pivot, as a share of its column's length.
  [[nodiscard]] double weakest() const;
  /// An estimate of the norm of the inverse of R^T R, scaled to a unit diagonal (Kenney and Laub, 1994).
  [[nodiscard]] double inverse_norm() const;

  /// From inner products alone, in blocks. It passes over columns whose pivots would be under `kLeastGramPivot`.
  void append(std::span<const Index> candidates, const Terms& terms);
  /// From the columns themselves, with the accuracy of QR, by the corrected semi-normal equations (Björck, 1987).
  /// From a Gram matrix, the pivot errs by the root of the roundoff times the spread.
  [[nodiscard]] Remainder remainder(Index column, double ridge) const;
  void append(Index column, double ridge, const Vector& above, double pivot);
  /// By Givens rotations, which it applies to `along` too. That has an entry for each column, and loses its last.
  void remove(Index place, Vector& along);
  void keep_first(Index count);

  /// x <- R^-1 x, or R^-T x.
  void solve(Vector& x, Transpose transpose) const;

 private:
  [[nodiscard]] double length(Index column, double ridge) const {
    return std::sqrt(all_.lengths[column] * all_.lengths[column] + ridge);
  }
  void reserve(Index count);
  void append_block(const Indices& block, const Terms& terms);

  const Columns& all_;
  Backend& host_;
  Indices free_;
  std::vector<double> ridges_;
  RowMatrix r_;  // In its top left corner. Rotations run along its rows.
};

}  // namespace linreg::penalties
