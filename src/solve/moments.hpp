#pragma once

#include <functional>

#include "data/passes.hpp"
#include "solve/gram_sums.hpp"

namespace linreg {

/// The weighted first and second moments of [X Y], whose columns are here numbered from 0.
///
/// Values are in the units of `frame`. "Centred" means about the mean with an intercept, and about zero without:
/// a fit through the origin then needs no code of its own.
struct Moments {
  Frame frame;
  Index features;
  bool intercept;
  double weight = 0;            ///< The sum of the weights.
  double roundoff = kRoundoff;  ///< The usual relative error of these sums.
  double peak_excess = 1;       ///< As `excess_of_peaks` gives it.
  Vector offset{};              ///< Each column's centre less its shift.
  Vector norm{};                ///< The length of each centred column.
  Vector size{};                ///< The length of each column about zero.
  GramSums sums{};              ///< On the backend. They give X^T S X, if that was asked for.
  Matrix cross{};               ///< X^T S Y, centred, if X^T S X was asked for.

  [[nodiscard]] Index targets() const { return norm.size() - features; }
  [[nodiscard]] DoubleDouble centre(Index j) const { return two_sum(frame.shift[j + 1], offset[j]); }
  [[nodiscard]] double scale(Index j) const { return frame.scale[j + 1]; }
  [[nodiscard]] int exponent(Index j) const { return std::ilogb(scale(j)); }
  /// The root mean square of a column: a lower bound on its largest magnitude.
  [[nodiscard]] double typical(Index j) const { return size[j] / std::sqrt(weight); }
  /// Drops the sums, and keeps so many targets. New ones are zero, with no scale or shift.
  void resize_targets(Index count);
};

/// How much to measure: each column by itself; the Gram matrix too; or that with the targets counted as features.
enum class Detail { columns, gram, everything };

/// Fills in `moments` from the answer to a GramRequest in their frame, which had this `shift` if any. It waits.
void read_sums(DenseMatrix sums, const DenseMatrix& shift, Detail detail, Moments& moments);

/// Queues the download of a few rows' weights, if there are any. After a wait, they give `peak_excess`.
DenseMatrix sample_weights(Passes& passes);
void note_ordinary_weight(const MatrixRef& some_weights, Index rows, Moments& moments);

/// One pass and one wait for most data. More if the squares leave the range of f64, or if the sample misjudged a
/// centre. Throws Error for a value that is not finite and for bad weights.
Moments measure(Passes& passes, bool intercept, Detail detail);
/// The same, where `gram` stands in for that of `passes`.
Moments measure(Passes& passes, bool intercept, Detail detail,
                const std::function<DenseMatrix(const GramRequest&)>& gram);

}  // namespace linreg
