// The passes behind absorbed categories: taking the levels' means out of rows, and summing rows by level.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/dense_matrix.hpp"

namespace linreg {

/// The number of a level, from 0.
using LevelCode = std::int32_t;

/// What each row loses for its level in one category.
struct LevelMeans {
  const LevelCode* codes;  ///< For each row.
  const double* values;    ///< For each level in turn, one for each column of [X Y].
};

/// How a row of [X Y] is loaded: column j becomes (z * scale - shift - the means of its levels) * factor. Scales and
/// factors are powers of two, or a factor is zero. All pointers are to the backend's memory.
struct Demeaning {
  MatrixRef columns;  ///< Packed: the scales, the shifts and the factors.
  std::vector<LevelMeans> means{};
  /// Whether the subtractions keep their rounding errors, which matters if they cancel most of a value.
  bool compensated = false;

  [[nodiscard]] Demeaning from_row(Index first) const {
    Demeaning later = *this;
    for (LevelMeans& table : later.means) table.codes += first;
    return later;
  }
};

struct Grouping {
  const LevelCode* codes;  ///< For each row.
  Index levels;
};

/// Asks for weighted sums of demeaned rows. The answer has a column for each level of each grouping in turn, and one
/// more. Rows of weight zero are not read.
///
/// Without coefficients, a level's column is the sum of s [x y], and the last column is that of s [x y]^2. With them,
/// it has the sum of s r x for each target in turn, where r = y - x . c, and the last column is zero.
struct LevelSumsRequest {
  std::vector<Grouping> groupings;
  double weight_scale = 1;
  MatrixRef coefficients{};  ///< d x k, with a row stride of 1.

  [[nodiscard]] Index height(const Rows& rows) const {
    return coefficients.empty() ? rows.columns() - 1 : coefficients.size();
  }
  [[nodiscard]] Index width() const {
    Index columns = 1;
    for (const Grouping& grouping : groupings) columns += grouping.levels;
    return columns;
  }
  [[nodiscard]] LevelSumsRequest from_row(Index first) const {
    LevelSumsRequest later = *this;
    for (Grouping& grouping : later.groupings) grouping.codes += first;
    return later;
  }
};

}  // namespace linreg
