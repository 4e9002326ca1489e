#pragma once

#include <linreg/device.hpp>
#include <linreg/mask.hpp>
#include <linreg/matrix_view.hpp>
#include <linreg/model.hpp>
#include <linreg/team.hpp>

#include <optional>
#include <vector>

namespace linreg {

/// The problem, and where to solve it.
struct Options {
  double ridge = 0.0;                   ///< Penalty on ||w||^2, scikit-learn's `alpha`. Finite and >= 0.
  bool intercept = true;                ///< Fit an unpenalised offset b. If false, b = 0.
  std::optional<MatrixView> weights{};  ///< s: n x 1, finite and >= 0. A row of weight zero has no effect.
  /// A column also counts as dependent when the others explain all but this share of its norm; R's `lm` uses 1e-7.
  /// In [0, 1). At 0, only the rounding of X's own type counts.
  double rank_tolerance = 0.0;
  Device device{};
  /// If not null, the call is collective, over the rows of all the team's ranks. Borrowed.
  Team* team = nullptr;
  std::optional<Mask> mask{};  ///< Rows where it is zero are left out, whatever they hold.
  /// The error that a term w_j x_j may have, as a share of the largest term or target: from 1e-11 to below 1, or 0 for
  /// the default contract of 1e-11. Fewer digits can cost less. With one, a ridge may leave Result::rank undecided.
  double tolerance = 0.0;
  /// The labels of each category whose fixed effects are fitted, as if each level had a dummy that no ridge penalises.
  /// `fit` and `summarize` take them, without a team. See docs/absorb.md.
  std::vector<Labels> absorb{};
};

/// Columns of X that determine one another, up to a constant if there is an intercept.
struct Dependency {
  std::vector<Index> columns;  ///< Ascending. A lone column is constant (without an intercept, zero).
  /// True: to within rounding or `rank_tolerance`, so the rank is lower. False: to about four digits. Such columns
  /// are fitted as independent, and their coefficients are sensitive to the data's last digits.
  bool exact = true;
};

struct Result : Model {
  /// Of the centred X (X itself without an intercept). Below d, w is the solution of least norm. It is -1, and the
  /// condition NaN, where a large sparse X was fitted by iteration, or where a `fit` with a `tolerance` and a ridge did
  /// not need it.
  Index rank = 0;
  /// An estimate of the condition number of the independent columns, centred likewise and scaled to unit length.
  /// With no more rows than columns, it may be of any columns that span the rest.
  double condition = 1.0;
  std::vector<Dependency> dependencies;
  Index passes = 0;  ///< How often X was read.
  DeviceKind device = DeviceKind::cpu;
  /// A cautious estimate of the error that Options::tolerance bounds, for the worst target.
  double estimated_error = 1e-11;
};

/// Minimises sum_i s_i (x_i . w + b - y_i)^2 + ridge * ||w||^2 for each column of y.
///
/// X is n x d and y is n x k. With an intercept, d may be 0, and X then needs no data.
/// They and the weights may differ in type, layout and memory. Well-conditioned data is
/// read once, for about n d^2 flops; harder data takes more passes, never fewer digits. Extra memory is
/// O(d min(n, d) + d k), and n more with a mask. Throws Error for mismatched shapes, a bad option, a value that is not
/// finite, a problem too large for memory, or a failed device.
[[nodiscard]] LINREG_API Result fit(const MatrixView& x, const MatrixView& y, const Options& options = {});

}  // namespace linreg
