// Unified kernels that treat each element by itself. A backend calls `(i, j)` once for each element of `domain()`.
#pragma once

#include <cstdint>

#include "backend/matrix_ref.hpp"

namespace linreg::unified {

/// Some rows or some columns of a matrix, each with a factor. Empty members mean all of them, and factors of 1.
struct Selection {
  MatrixRef indices{}, factors{};

  [[nodiscard]] constexpr Index index(Index i) const { return indices.data ? static_cast<Index>(indices[i]) : i; }
  [[nodiscard]] constexpr double factor(Index i) const { return factors.data ? factors[i] : 1; }
};

/// LAPACK's laset.
struct Fill {
  MatrixRef out;
  double off_diagonal, diagonal;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  constexpr void operator()(Index i, Index j) const { out(i, j) = i == j ? diagonal : off_diagonal; }
};

/// Copies the selected elements of `in`, times their factors. With nothing selected, `in` may be `out`.
struct Gather {
  MatrixRef in, out;
  Selection rows{}, cols{};

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  constexpr void operator()(Index i, Index j) const {
    out(i, j) = rows.factor(i) * in(rows.index(i), cols.index(j)) * cols.factor(j);
  }
};

/// Copies all of `in`, times the factors, to the selected elements of `out`.
struct Scatter {
  MatrixRef in, out;
  Selection rows{}, cols{};

  [[nodiscard]] constexpr MatrixRef domain() const { return in; }
  constexpr void operator()(Index i, Index j) const {
    out(rows.index(i), cols.index(j)) = rows.factor(i) * in(i, j) * cols.factor(j);
  }
};

struct AddConstant {
  MatrixRef out;
  double value;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  constexpr void operator()(Index i, Index j) const { out(i, j) += value; }
};

struct Square {
  MatrixRef in, out;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  constexpr void operator()(Index i, Index j) const { out(i, j) = in(i, j) * in(i, j); }
};

/// Adds `part` to `total`. If there are `errors`, they keep what rounding leaves out of the totals, for the next part.
struct Accumulate {
  MatrixRef part, total, errors{};

  [[nodiscard]] constexpr MatrixRef domain() const { return total; }
  LINREG_HOST_DEVICE void operator()(Index i, Index j) const {
    const DoubleDouble sum = DoubleDouble{total(i, j), errors.data ? errors(i, j) : 0} + DoubleDouble{part(i, j)};
    total(i, j) = sum.high;
    if (errors.data) errors(i, j) = sum.low;
  }
};

/// Splits each value, less its column's centre if there are any, into a multiple of the last bit of the column's anchor
/// and what is left. The anchor must be far larger than those differences. `in` may be `coarse`.
struct Slice {
  MatrixRef in, centres, anchors, coarse, fine;

  [[nodiscard]] constexpr MatrixRef domain() const { return in; }
  LINREG_HOST_DEVICE void operator()(Index i, Index j) const {
    const DoubleDouble value = two_sum(in(i, j), centres.data ? -centres[j] : 0);
    const double multiple = (value.high + anchors[j]) - anchors[j];
    coarse(i, j) = multiple;
    fine(i, j) = (value.high - multiple) + value.low;
  }
};

/// Copies the lower triangle of a square matrix over the upper one.
struct Symmetrize {
  MatrixRef out;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  constexpr void operator()(Index i, Index j) const {
    if (i < j) out(i, j) = out(j, i);
  }
};

/// Fixed pseudo-random entries, uniform with mean 0 and variance 1, from the SplitMix64 hash of their places.
struct Probes {
  MatrixRef out;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  constexpr void operator()(Index i, Index j) const {
    constexpr double kRootOfThree = 1.7320508075688772;
    std::uint64_t bits = static_cast<std::uint64_t>(1 + i + j * out.rows) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    out(i, j) = kRootOfThree * (static_cast<double>(static_cast<Index>(bits >> 11)) * 0x1p-52 - 1);
  }
};

/// The ridge coefficients in the directions of an SVD: for each penalty in turn and each target, the products of the
/// directions with that target, over their squared singular values plus the penalty.
struct RidgeCoefficients {
  MatrixRef products, squares, penalties, out;

  [[nodiscard]] constexpr MatrixRef domain() const { return out; }
  constexpr void operator()(Index i, Index j) const {
    out(i, j) = products(i, j % products.cols) / (squares[i] + penalties[j / products.cols]);
  }
};

}  // namespace linreg::unified
