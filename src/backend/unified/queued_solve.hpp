// Unified kernels that finish the solve of a kept factor without the host. They take the steps of solve/refine.cpp and
// solve/dual_equations.cpp, and judge them by the same rule.
#pragma once

#include "backend/conclusion.hpp"
#include "backend/unified/new_targets.hpp"

namespace linreg::unified {

/// The chosen rows of [s Y].
struct SampleTargets {
  Rows in;
  Selection rows;
  MatrixRef out;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  LINREG_HOST_DEVICE void operator()(Index i, Index j) const {
    const Index row = rows.index(i);
    const double weight = in.weighted() ? element(in.weights, row, 0) : 1;
    out(i, j) = j == 0 ? weight : in.leaves_out(weight) ? 0 : element(in.y, row, j - 1);
  }
};

/// A - factor B.
struct SubtractMultiple {
  MatrixRef a;
  double factor;
  MatrixRef b, out;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  constexpr void operator()(Index i, Index j) const { out(i, j) = a(i, j) - factor * b(i, j); }
};

/// The fits of the targets on the kept columns, in the frame.
struct Fits {
  /// The columns of `progress`, which has a row for each target.
  enum Progress { kIsUnsettled, kError, kLastEstimate, kProgressColumns };

  MatrixRef terms;  ///< As in ResidentResiduals.
  MatrixRef progress;

  [[nodiscard]] constexpr Index rank() const { return terms.rows / 2 - 2; }
  [[nodiscard]] LINREG_HOST_DEVICE DoubleDouble* of(Index t) const {
    return reinterpret_cast<DoubleDouble*>(&terms(0, t));
  }
  [[nodiscard]] LINREG_HOST_DEVICE DoubleDouble& b(Index t) const { return of(t)[0]; }
  [[nodiscard]] LINREG_HOST_DEVICE DoubleDouble* w(Index t) const { return of(t) + 2; }
};

/// What is known of each kept column.
struct KeptColumns {
  MatrixRef inverse_norms;  ///< Of the factor.
  MatrixRef centres;        ///< The high parts, and the low ones.
  MatrixRef peaks;

  [[nodiscard]] constexpr DoubleDouble centre(Index i) const { return {centres(i, 0), centres(i, 1)}; }
};

/// The targets, as a pass for cross products found them.
struct NewTargets {
  MatrixRef sums, frame;
  double weight;
  bool intercept;

  LINREG_HOST_DEVICE TargetMoments operator[](Index t) const { return {sums, frame, t, weight, intercept}; }
};

/// A matrix of double-doubles in compressed sparse rows.
struct SparseRows {
  MatrixRef starts;
  MatrixRef entries;  ///< A row for each: its column, its high part and its low part.

  /// Row i times v. `magnitude` gains the sum of the magnitudes of the products.
  LINREG_HOST_DEVICE DoubleDouble times(Index i, const DoubleDouble* v, double& magnitude) const {
    DoubleDouble sum;
    for (auto e = static_cast<Index>(starts[i]); e < static_cast<Index>(starts[i + 1]); ++e) {
      const DoubleDouble product = v[static_cast<Index>(entries[e])] * DoubleDouble{entries(e, 1), entries(e, 2)};
      sum += product;
      magnitude += ::fabs(product.high);
    }
    return sum;
  }
};

/// From the compensated gradient of the fits to the scaled right-hand sides of their next steps, twice over.
struct StepRightSides {
  Fits fits;
  KeptColumns kept;
  SparseRows penalty;  ///< From w to half the gradient of the ridge penalty.
  MatrixRef gradient;
  bool intercept;
  MatrixRef out, copy;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  LINREG_HOST_DEVICE void operator()(Index i, Index t) const {
    const Index first = t * (fits.rank() + 2);
    DoubleDouble slope{gradient(first + 2 + i, 0), gradient(first + 2 + i, 1)};
    if (intercept) slope -= kept.centre(i) * DoubleDouble{gradient(first, 0), gradient(first, 1)};
    double unused = 0;
    slope += penalty.times(i, fits.w(t), unused);
    out(i, t) = copy(i, t) = -rounded(slope) * kept.inverse_norms[i];
  }
};

/// Adds a step to each fit that is unsettled, and estimates the error that is left in any term. Without a `gradient`,
/// the step is the first solution, and starts the fit.
struct AdvanceFits {
  Fits fits;
  KeptColumns kept;
  NewTargets targets;
  FactorError factor;
  MatrixRef steps;  ///< Scaled, as the factor gives them.
  MatrixRef right_sides{}, gradient{};

  [[nodiscard]] constexpr MatrixRef domain() const { return fits.terms; }
  template <class Lanes>
  LINREG_HOST_DEVICE void operator()(Index t, Lanes lanes) const {
    const bool starts = gradient.data == nullptr;
    if (!starts && fits.progress(t, Fits::kIsUnsettled) == 0) return;
    const Index rank = fits.rank();
    const auto part_of_squares = [&](Index i) {
      return fits.of(t)[i] * DoubleDouble{gradient(t * (rank + 2) + i, 0), gradient(t * (rank + 2) + i, 1)};
    };
    const double residual_squares = starts ? 0 : ::fabs(rounded(lanes.sum(rank + 2, part_of_squares)));
    const auto step = [&](Index i) { return steps(i, t) * kept.inverse_norms[i]; };
    lanes.each(rank, [&](Index i) { fits.w(t)[i] = (starts ? DoubleDouble{} : fits.w(t)[i]) + DoubleDouble{step(i)}; });
    const DoubleDouble moved = lanes.sum(rank, [&](Index i) { return kept.centre(i) * step(i); });
    const double length = ::sqrt(lanes.sum(rank, [&](Index i) { return steps(i, t) * steps(i, t); }));
    if (starts) {
      const TargetMoments target = targets[t];
      return lanes.each(1, [&](Index /*i*/) {
        fits.b(t) = two_sum(target.shift, target.offset) - moved;
        fits.of(t)[1] = {-1};
        fits.progress(t, Fits::kError) = factor.of_fit(target.norm, length);
        fits.progress(t, Fits::kLastEstimate) = DBL_MAX;
      });
    }
    const double fitted = lanes.sum(rank, [&](Index i) { return steps(i, t) * right_sides(i, t); });
    const double estimate = factor.of_solution(length, ::sqrt(::fabs(fitted)));
    const double change = lanes.largest(rank, [&](Index i) { return ::fabs(step(i)) * kept.peaks[i]; });
    const double noise = factor.of_compensated_gradient(residual_squares) / kEstimateMargin;
    lanes.each(1, [&](Index /*i*/) {
      const double mean_residual = targets.intercept ? gradient(t * (rank + 2), 0) / targets.weight : 0;
      fits.b(t) -= moved + DoubleDouble{mean_residual};
      fits.progress(t, Fits::kError) =
          noise + (converges(estimate, fits.progress(t, Fits::kLastEstimate)) ? estimate : change);
      fits.progress(t, Fits::kLastEstimate) = estimate;
    });
  }
};

/// Applies the map of least norm. For each target, the intercept comes first, and X has the caller's units.
struct ExpandFits {
  Fits fits;
  SparseRows map;
  MatrixRef out;
  MatrixRef rounding;  ///< A bound on what the rounding of the map's entries changes in each.

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  LINREG_HOST_DEVICE void operator()(Index i, Index t) const {
    double magnitude = 0;
    out(i, t) = rounded(map.times(i, fits.w(t), magnitude) + (i == 0 ? fits.b(t) : DoubleDouble{}));
    rounding(i, t) = kRoundoff * magnitude;
  }
};

/// Where a queued solve leaves its model, or says why there is none.
struct SolveOutput {
  ModelRef model;
  CallFlags* flags = nullptr;

  /// `w` is in the units of a target that has been multiplied by `scale`.
  template <class Lanes>
  LINREG_HOST_DEVICE void write(Index t, Lanes lanes, bool is_accurate, double b, const MatrixRef& w,
                                double scale) const {
    lanes.each(1 + w.rows, [&](Index i) {
      if (!is_accurate) return flags->raise(QueuedStatus::inaccurate);
      const bool fits = i > 0 ? store(model.coefficients, i - 1, t, w[i - 1] / scale)
                              : model.intercepts.cols == 0 || store(model.intercepts, t, 0, b / scale);
      if (!fits) flags->raise(QueuedStatus::overflow);
    });
  }
};

/// Holds each fit against the contract. With an `output`, that is final.
struct JudgeFits {
  Fits fits;
  NewTargets targets;
  MatrixRef expanded, rounding;  ///< From ExpandFits.
  MatrixRef sizes;               ///< Of each column of [1 X] in the caller's units: its typical value, and its peak.
  double amplification;          ///< The most that the map of least norm multiplies an error in the terms.
  bool needs_step;               ///< Whatever the estimate says.
  SolveOutput output{};

  [[nodiscard]] constexpr MatrixRef domain() const { return expanded; }
  template <class Lanes>
  LINREG_HOST_DEVICE void operator()(Index t, Lanes lanes) const {
    const Index p = expanded.rows;
    const TargetMoments target = targets[t];
    const double largest = lanes.largest(p, [&](Index i) { return ::fabs(expanded(i, t)) * sizes(i, 0); });
    const double error = amplification * fits.progress(t, Fits::kError) +
                         lanes.largest(p, [&](Index i) { return rounding(i, t) * sizes(i, 1); });
    const bool is_settled = !needs_step && target.is_in_range && meets_contract(error, ::fmax(largest, target.typical));
    lanes.each(1,
               [&](Index /*i*/) { fits.progress(t, Fits::kIsUnsettled) = is_settled || !target.is_in_range ? 0 : 1; });
    if (output.flags != nullptr)
      output.write(t, lanes, is_settled, expanded(0, t), expanded.block(1, t, p - 1, 1), target.scale);
  }
};

/// Holds each fit through the rows against the contract, and writes it.
struct JudgeDualFits {
  MatrixRef w, change, dual;  ///< `change` is the last step of w.
  MatrixRef scales;           ///< From GatherTargets.
  MatrixRef targets;          ///< From CentreAndReflect.
  MatrixRef columns;          ///< For each column of X: its mean, its typical value and its peak.
  double weight;
  double hidden_error;  ///< As DualEquations gives it.
  SolveOutput output;

  [[nodiscard]] constexpr MatrixRef domain() const { return w; }
  template <class Lanes>
  LINREG_HOST_DEVICE void operator()(Index t, Lanes lanes) const {
    const Index d = w.rows;
    const double mean = targets(t, 0);
    const double b =
        rounded(DoubleDouble{mean} - lanes.sum(d, [&](Index j) { return two_product(columns(j, 0), w(j, t)); }));
    const double shown = ::fmax(lanes.largest(d, [&](Index j) { return ::fabs(change(j, t)) * columns(j, 2); }),
                                ::fabs(lanes.sum(d, [&](Index j) { return columns(j, 0) * change(j, t); })));
    const double length = ::sqrt(lanes.sum(dual.rows, [&](Index i) { return dual(i, t) * dual(i, t); }));
    const double typical = ::sqrt(targets(t, 1) * targets(t, 1) / weight + mean * mean);
    const double largest =
        ::fmax(::fmax(typical, ::fabs(b)), lanes.largest(d, [&](Index j) { return ::fabs(w(j, t)) * columns(j, 1); }));
    output.write(t, lanes, meets_contract(shown + hidden_error * length, largest), b, w.col(t), scales[t]);
  }
};

}  // namespace linreg::unified
