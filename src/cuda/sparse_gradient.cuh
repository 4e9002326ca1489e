// Predictions and gradients from a sparse X. A group of lanes takes a row for X c, and X^T u is a sum down the columns.
#pragma once

#include "cuda/sparse_columns.cuh"

namespace linreg::cuda {

/// A column of coefficients for [1 X] or for all of Z, and perhaps one of their low parts.
struct Combination {
  MatrixRef parts;
  DeviceFrame frame;

  [[nodiscard]] __device__ DoubleDouble times(Index j, double value) const {
    return DoubleDouble{parts(j, 0), parts.cols > 1 ? parts(j, 1) : 0} * (value * frame.scale_of(j));
  }
};

/// Gives `sink(row, sum)` the combination of each row's [1 x].
template <class Sink>
__global__ void rows_kernel(Lines x, LineGroups groups, Combination c, Sink sink) {
  const Index row = groups.line();
  DoubleDouble sum;
  if (row < groups.lines) groups.each(x, row, [&](Index entry) { sum += c.times(1 + x.index(entry), x.value(entry)); });
  sum = sum_lanes(sum, 1, groups.lanes);
  if (row < groups.lines && groups.lane() == 0) sink(row, sum + c.times(0, 1));
}

struct WritePrediction {
  Predictions to;

  __device__ void operator()(Index row, DoubleDouble sum) const {
    if (!store(to.out, row, 0, sum.high)) *to.bad = 1;
  }
};

/// Writes the two parts of s r, and s r^2. A combination of [1 X] alone has the one target subtracted, if there is one.
struct WriteResidual {
  Weights weights;
  Combination c;
  MatrixRef out;

  __device__ void operator()(Index row, DoubleDouble r) const {
    const Rows& rows = weights.rows;
    for (Index j = rows.predictors(); j < rows.columns(); ++j)
      r += j < c.parts.rows ? c.times(j, cell(rows, row, j)) : DoubleDouble{-cell(rows, row, j)};
    double s = 0;
    if (!weights.get(row, s)) r = {};
    const DoubleDouble u = r * s;
    out(row, 0) = u.high;
    out(row, 1) = u.low;
    out(row, 2) = spoil_if_negative(s) * r.high * r.high;
  }
};

/// The terms of z^T S r. The full columns are the ones, and then the targets or else s r^2 and s.
struct GradientTerm {
  WriteResidual residuals;
  bool of_targets;

  __device__ DoubleDouble operator()(Index q, Index row, double value) const {
    const Rows& rows = residuals.weights.rows;
    const MatrixRef& u = residuals.out;
    const Index d = rows.x.cols;
    if (q > d && !of_targets) return {q == d + 1 ? u(row, 2) : cell(rows, row, 0)};
    if (u(row, 0) == 0) return {};  // The row may be left out.
    const Index j = q < d ? 1 + q : q == d ? 0 : q;
    return DoubleDouble{u(row, 0), u(row, 1)} * ((q > d ? cell(rows, row, j) : value) * residuals.c.frame.scale_of(j));
  }
};

}  // namespace linreg::cuda
