// Sums down the columns of a sparse X. A warp takes a piece of a column, and a second kernel adds each column's pieces
// in order. They are bound by the loads at the indices, and so can afford double-double arithmetic.
#pragma once

#include "cuda/sparse_lanes.cuh"

namespace linreg::cuda {

/// A piece of this many entries repays the search for its column, and a column of millions still fills the card.
constexpr Index kPieceEntries = 1024;

/// The columns of X, and after them some `full` ones with an entry in every row, cut into pieces. All entries are
/// numbered in one sequence, which is cut at each multiple of `piece` and at each column's end. So the piece of column
/// q that starts in stretch s can have the number q + s, and no table is needed.
struct Pieces {
  Lines x;
  Range entries;
  Index full;
  Index piece = kPieceEntries;

  struct Piece {
    Index column, from, to;
  };

  [[nodiscard]] constexpr Index all_entries() const { return entries.count + full * x.length; }
  [[nodiscard]] constexpr Index count() const { return all_entries() / piece + x.lines + full; }
  [[nodiscard]] __device__ Index start(Index q) const {
    return q < x.lines ? x.start(q) - entries.first : entries.count + (q - x.lines) * x.length;
  }
  [[nodiscard]] __device__ Index first_of(Index q) const { return q + start(q) / piece; }

  [[nodiscard]] __device__ Piece find(Index number) const {
    Index q = 0;
    for (Index end = x.lines + full; q + 1 < end;) {
      const Index middle = (q + end) / 2;
      (first_of(middle) <= number ? q : end) = middle;
    }
    const Index cut = (number - q) * piece;
    return {q, cut < start(q) ? start(q) : cut, lesser(start(q + 1), cut + piece)};
  }

  [[nodiscard]] __device__ Index row(Index q, Index at) const {
    return q < x.lines ? x.index(entries.first + at) : at - start(q);
  }
  /// 1 in a full column.
  [[nodiscard]] __device__ double value(Index q, Index at) const {
    return q < x.lines ? x.value(entries.first + at) : 1;
  }
};

/// The weights as a pass sees them.
struct Weights {
  Rows rows;
  DeviceFrame frame;

  /// Returns false for a row that must not be read.
  __device__ bool get(Index row, double& s) const {
    const double given = cell(rows, row, 0);
    s = given * frame.weight_scale;
    return !rows.leaves_out(given) && !(given == 0 && frame.checked);
  }
};

template <class Term>
__global__ void piece_sums_kernel(Pieces pieces, Term term, DoubleDouble* partials) {
  const Index number = grid_index() / 32;
  if (number >= pieces.count()) return;
  const auto [q, from, to] = pieces.find(number);
  DoubleDouble sum;
  for (Index at = from + lane_index(); at < to; at += 32) sum += term(q, pieces.row(q, at), pieces.value(q, at));
  sum = sum_lanes(sum);
  if (lane_index() == 0) partials[number] = sum;
}

/// A thread adds the pieces of one column of Z, to a row of `out`: the sum, and its low part if there is room. Without
/// `places`, the first full column is the ones, and the others follow X.
static __global__ void add_sums_kernel(Pieces pieces, const Index* places, const DoubleDouble* partials,
                                       MatrixRef out) {
  const Index j = grid_index();
  if (j >= out.rows) return;
  const Index d = pieces.x.lines;
  const Index q = places != nullptr ? places[j] : j == 0 ? d : j <= d ? j - 1 : j;
  DoubleDouble sum;
  for (Index number = pieces.first_of(q), end = pieces.first_of(q + 1); number < end; ++number) sum += partials[number];
  out(j, 0) = sum.high;
  if (out.cols > 1) out(j, 1) = sum.low;
}

}  // namespace linreg::cuda
