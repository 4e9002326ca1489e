// The least-squares part of a penalised problem, ||A v - b||^2 / 2, in units that give the columns of A and b a length
// of 1. Then A^T A is the matrix of correlations, and ||A v - b||^2 the mean squared error as a share of y's variance.
// Columns are those of [A B], which has one of B for each target.
#pragma once

#include <functional>
#include <optional>

#include "data/row_factor.hpp"
#include "data/row_passes.hpp"
#include "solve/moments.hpp"

namespace linreg::penalties {

/// From the caller's columns of [X Y] to those of [A B].
struct Units {
  Index features = 0;
  double weight = 0;      ///< The sum of the weights.
  DoubleDoubles centres;  ///< The means, or zeros without an intercept.
  Vector spreads;         ///< The root mean square about the centre. A constant column has 0, and is zero in [A B].

  [[nodiscard]] Index targets() const { return spreads.size() - features; }
  [[nodiscard]] double unit(Index j) const { return spreads[j] > 0 ? spreads[j] : 1; }
  /// v_j / w_j, for target t.
  [[nodiscard]] double ratio(Index j, Index t) const { return unit(j) / unit(features + t); }
};

struct UnitColumns;

/// [A B] itself: the weighted and centred rows, or any matrix with their Gram matrix.
class Factor {
 public:
  virtual ~Factor() = default;

  [[nodiscard]] virtual Index height() const = 0;
  [[nodiscard]] virtual Matrix columns(const Indices& chosen) const = 0;
  /// A^T R. For a factor that is screened, this is a pass over X.
  [[nodiscard]] virtual Matrix correlate(const Matrix& residuals) const = 0;
  /// The same for the `residuals` of V. Where those were solved from `products`, they are empty.
  [[nodiscard]] virtual Matrix gradients(const Matrix& /*v*/, const Matrix& residuals, Index /*target*/) const {
    return correlate(residuals);
  }
  /// Whether the columns are sparse, so that solvers should hold their inner products and not the columns.
  [[nodiscard]] virtual bool is_sparse() const { return false; }
  /// If so, the products of some columns of A with each other, and in a last column with a target's.
  [[nodiscard]] virtual Matrix products(const Indices& /*chosen*/, Index /*target*/) const { return {}; }
  /// The number of entries of a sparse X, if all of it lies on this host.
  [[nodiscard]] virtual std::optional<Index> entries_on_host() const { return std::nullopt; }
  /// If so, a sparse copy of A, which the first call makes.
  [[nodiscard]] virtual const UnitColumns* unit_columns() const { return nullptr; }
  /// Whether A is so wide that solvers should hold only some of its columns. Threads may share any other factor.
  [[nodiscard]] virtual bool is_screened() const { return false; }

  /// A V - b for one target, from the columns that V uses.
  [[nodiscard]] Matrix residuals(const Matrix& v, Index target, Backend& host) const;
};

using SharedFactor = std::shared_ptr<const Factor>;

/// `all` is [A B].
SharedFactor host_factor(Matrix all, Index features);

struct Design {
  Units units;
  Vector lengths;      ///< Of the columns of [A B].
  Matrix gram, cross;  ///< A^T A and A^T B, unless there has been a factor from the start.
  SharedFactor factor;
  /// For data that the Gram matrix cannot resolve. It may take passes, and needs what the design was made from.
  std::function<SharedFactor()> find_factor;

  [[nodiscard]] Index features() const { return units.features; }
  [[nodiscard]] Index targets() const { return units.targets(); }
};

/// One pass. With more rows than columns it gives the Gram matrix, and else a factor. `reads` counts the later passes
/// that `passes` does not see.
Design design_of(RowPasses& passes, bool intercept, Index& reads);
/// With the Gram matrix, if the moments have one. It has no `find_factor`.
Design design_of(const Moments& moments);
/// Of rows that are not empty. `rows`, which is on the host, must outlive it.
Design design_of(const RowFactor& rows, Index features, bool intercept, Backend& host);

/// The Gram matrix of the rows of both, where a null pointer has none. It has no `find_factor`.
Design pooled(const Design* first, const Design* second, bool intercept);
/// The rows that have this factor, which is on the host, in these units.
SharedFactor factor_in(const Units& units, const RowFactor& rows);

/// With `rows` below A and `targets` below B. `base` must outlive it.
Design stacked(Design& base, const Matrix& rows, const Matrix& targets, Backend& host);

/// C <- C + sign A B on the host's threads. Any of them may be empty.
void add_product(Backend& host, double sign, const MatrixRef& a, const MatrixRef& b, const MatrixRef& c);

}  // namespace linreg::penalties
