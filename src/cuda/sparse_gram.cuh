// The moments and the Gram matrix of a sparse X. The columns that have no zeros to skip lie in a dense panel.
#pragma once

#include "cuda/sparse_columns.cuh"

namespace linreg::cuda {

/// Z in a frame, whose full columns are the ones, those of X that are shifted, and the targets.
struct Framed {
  Weights weights;
  MatrixRef panel;       ///< The full columns.
  const Index* numbers;  ///< In Z, of each full column.
  const Index* places;   ///< Among the pieces' columns, of each column of Z.

  /// From a value of the pieces. A shifted column's own entries count as zero.
  [[nodiscard]] __device__ double at(Index q, Index row, double value) const {
    const Index d = weights.rows.x.cols;
    if (q >= d) return panel(row, q - d);
    return places[1 + q] == q ? value * weights.frame.scale_of(1 + q) : 0;
  }
};

/// The terms of each column's sum, or of its sum of squares.
struct MomentTerm {
  Framed z;
  bool squared;

  __device__ DoubleDouble operator()(Index q, Index row, double value) const {
    double s = 0;
    if (!z.weights.get(row, s)) return {};
    const double own = z.at(q, row, value);
    return {spoil_if_negative(s) * own * (squared ? own : 1)};
  }
};

/// Fills the panel as if X had no entries.
static __global__ void start_panel_kernel(Framed z) {
  if (grid_index() >= z.panel.size()) return;
  const Index row = grid_index() / z.panel.cols;
  const Index j = z.numbers[grid_index() % z.panel.cols];
  const double value = j == 0 ? 1 : j < z.weights.rows.predictors() ? 0 : cell(z.weights.rows, row, j);
  z.panel(row, grid_index() % z.panel.cols) = value * z.weights.frame.scale_of(j) - z.weights.frame.shift_of(j);
}

static __global__ void finish_panel_kernel(Lines x, LineGroups groups, Framed z) {
  if (groups.line() >= groups.lines) return;
  groups.each(x, groups.line(), [&](Index entry) {
    const Index j = 1 + x.index(entry);
    if (const Index place = z.places[j] - x.length; place >= 0 && x.value(entry) != 0)
      z.panel(groups.line(), place) += x.value(entry) * z.weights.frame.scale_of(j);
  });
}

/// Each piece of a column adds its multiples of the rows of Z to a whole column of G of its own (Gustavson, 1978). The
/// lanes share a row, in which no two entries but zeros have one index.
static __global__ void piece_gram_kernel(Pieces pieces, Lines by_rows, Framed z, Index m, DoubleDouble* partials) {
  const Index number = grid_index() / 32;
  if (number >= pieces.count()) return;
  const auto [q, from, to] = pieces.find(number);
  if (q < by_rows.length && z.places[1 + q] != q) return;
  DoubleDouble* const sums = partials + number * m;
  for (Index j = lane_index(); j < m; j += 32) sums[j] = {};
  for (Index at = from; at < to; ++at) {
    const Index row = pieces.row(q, at);
    double s = 0;
    if (!z.weights.get(row, s)) continue;
    const double factor = spoil_if_negative(s) * z.at(q, row, pieces.value(q, at));
    __syncwarp();
    for (Index entry = by_rows.start(row) + lane_index(); entry < by_rows.start(row + 1); entry += 32) {
      const double value = z.at(by_rows.index(entry), row, by_rows.value(entry));
      if (value != 0) sums[1 + by_rows.index(entry)] += DoubleDouble{factor * value};
    }
    for (Index c = lane_index(); c < z.panel.cols; c += 32)
      sums[z.numbers[c]] += DoubleDouble{factor * z.panel(row, c)};
  }
}

/// A thread adds the pieces of one element of the answer to a GramRequest.
static __global__ void add_gram_kernel(Pieces pieces, const Index* places, const DoubleDouble* partials,
                                       MatrixRef answer) {
  if (grid_index() >= answer.size()) return;
  const Index i = grid_index() % answer.rows;
  const Index j = grid_index() / answer.rows;
  const Index q = places[j == answer.cols - 1 ? i : j];
  DoubleDouble sum;
  for (Index number = pieces.first_of(q), end = pieces.first_of(q + 1); number < end; ++number)
    sum += partials[number * answer.rows + i];
  answer(i, j) = sum.high;
}

}  // namespace linreg::cuda
