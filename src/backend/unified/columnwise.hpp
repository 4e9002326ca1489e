// Unified kernels that sum along columns. A backend calls `(j, lanes)` for each column of `domain()`, on all the lanes
// that share that column: a warp, or one host thread. `lanes.each(n, f)` calls f(i) once for each i below n, and
// `lanes.sum(n, f)` gives every lane the sum of those. `lanes.largest(n, f)` gives the largest, or 0, and passes over
// NaN. The same i always goes to the same lane.
#pragma once

#include "backend/matrix_ref.hpp"

namespace linreg::unified {

/// The lanes of a host thread.
struct OneLane {
  template <class F>
  static void each(Index count, F f) {
    for (Index i = 0; i < count; ++i) f(i);
  }

  /// Several running sums hide the latency of addition, and can be vectorised.
  template <class F>
  static auto sum(Index count, F f) {
    constexpr Index kSums = 8;
    decltype(f(0)) sums[kSums] = {};
    const Index whole = count / kSums * kSums;
    for (Index i = 0; i < whole; i += kSums) {
      for (Index lane = 0; lane < kSums; ++lane) sums[lane] += f(i + lane);
    }
    for (Index i = whole; i < count; ++i) sums[0] += f(i);
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
  }

  template <class F>
  static double largest(Index count, F f) {
    double most = 0;
    for (Index i = 0; i < count; ++i) most = ::fmax(most, f(i));
    return most;
  }
};

/// The squared length of each column of `in`. With `targets`, column j first loses their column j mod k.
struct ColumnSquares {
  MatrixRef in, out, targets{};

  [[nodiscard]] constexpr MatrixRef domain() const { return in; }
  template <class Lanes>
  LINREG_HOST_DEVICE void operator()(Index j, Lanes lanes) const {
    const MatrixRef target = targets.data ? targets.col(j % targets.cols) : MatrixRef();
    const double squares = lanes.sum(in.rows, [&](Index i) {
      const double value = target.data ? in(i, j) - target[i] : in(i, j);
      return value * value;
    });
    lanes.each(1, [&](Index /*i*/) { out[j] = squares; });
  }
};

/// The longest column of `in`, scaled to unit length, for a step of power iteration. `out` may be `in`.
struct NormalizeLongest {
  MatrixRef in, out;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  template <class Lanes>
  LINREG_HOST_DEVICE void operator()(Index /*j*/, Lanes lanes) const {
    Index longest = 0;
    double most = 0;
    for (Index j = 0; j < in.cols; ++j) {
      const double squares = lanes.sum(in.rows, [&](Index i) { return in(i, j) * in(i, j); });
      if (j == 0 || squares > most) longest = j, most = squares;
    }
    const double factor = 1 / ::sqrt(most);
    lanes.each(in.rows, [&](Index i) { out[i] = in(i, longest) * factor; });
  }
};

/// Prepares the columns of [X Y] in place for a fit through the rows: it centres each, multiplies it by the roots of
/// the weights, and applies the Householder reflection that clears its first element. Without a `reflector` there is no
/// intercept, and it only multiplies. A constant column becomes exactly zero.
struct CentreAndReflect {
  MatrixRef values, weights, roots;
  MatrixRef reflector;  ///< Of length sqrt(2).
  double weight;        ///< The sum of the weights.
  /// For each column: its mean, and its length afterwards. The length is NaN if the squares underflow.
  MatrixRef out;

  [[nodiscard]] constexpr MatrixRef domain() const { return values; }
  template <class Lanes>
  LINREG_HOST_DEVICE void operator()(Index j, Lanes lanes) const {
    const Index n = values.rows;
    double* const z = &values(0, j);
    const double* const s = weights.data;
    const double* const root = roots.data;
    const double* const v = reflector.data;
    // The mean is taken out in two steps, so that no offset costs digits.
    const double first = v ? z[0] : 0;
    const double rest = v ? lanes.sum(n, [&](Index i) { return (z[i] - first) * s[i]; }) / weight : 0;
    lanes.each(n, [&](Index i) { z[i] = ((z[i] - first) - rest) * root[i]; });
    if (v) {
      const double along = lanes.sum(n, [&](Index i) { return z[i] * v[i]; });
      lanes.each(n, [&](Index i) { z[i] -= along * v[i]; });
    }
    const double mean = first + rest;
    const double squares = lanes.sum(n, [&](Index i) { return z[i] * z[i]; });
    double norm = ::sqrt(squares);
    if (squares == 0 && lanes.sum(n, [&](Index i) { return ::fabs(z[i]); }) > 0) norm = kUnknown;
    lanes.each(1, [&](Index /*i*/) {
      out(j, 0) = mean;
      out(j, 1) = norm;
    });
  }
};

}  // namespace linreg::unified
