#pragma once

#include "data/row_totals.hpp"

namespace linreg {

/// Rows of [X Y], reduced on the host to a triangular factor that can take one more row at a time (Gentleman, 1973).
///
/// No fit needs the product of one target with another. So for many targets the factor is a trapezoid of d + 1 rows,
/// the last of which holds the length of each target's residual. With any one target's column, that is a triangle.
struct StreamingQr : RowTotals {
  StreamingQr() = default;
  /// The `height` of the factor is `columns`, or d + 1.
  StreamingQr(Index columns, Index height)
      : RowTotals{.mean = DoubleDoubles(columns), .digits = std::vector<ColumnDigits>(columns)},
        triangle(height * columns, 0.0) {}

  std::vector<double> triangle;  ///< R of the QR factorisation of the weighted, centred rows; row-major.

  auto tie() { return std::tie(totals, weight, mean, digits, triangle); }
  [[nodiscard]] Eigen::Map<const RowMatrix> r() const { return {triangle.data(), height(), columns()}; }
  [[nodiscard]] Index height() const { return triangle.empty() ? 0 : std::ssize(triangle) / columns(); }
  [[nodiscard]] bool is_trapezoid() const { return height() < columns(); }
  /// One of the same shape, with no rows.
  [[nodiscard]] StreamingQr cleared() const { return {columns(), height()}; }
  /// The same rows, in the other shape or in this one. A trapezoid becomes the factor of orthogonal residuals.
  [[nodiscard]] StreamingQr with_height(Index rows) &&;

  /// These three throw, if at all, before they change anything. `rows` are rows of [s X Y].
  void add(const Eigen::Ref<const Matrix>& rows, Backend& host);
  void merge(const StreamingQr& other, Backend& host);
  void decay(double factor);

  /// Merges by Givens rotations alone.
  void merge_by_rotations(const StreamingQr& other);

 private:
  [[nodiscard]] double size() const;
  /// The columns that have a row of the factor to themselves.
  [[nodiscard]] Index pivots() const { return is_trapezoid() ? height() - 1 : columns(); }
  void add_to_residuals(const Eigen::Ref<const Vector>& lengths);
  void givens_update(Vector& row, Index first);
  bool householder_update(Matrix turned, bool is_triangle, Backend& host);
};

/// From this order on, blocks of reflections merge two triangles faster on the host than rotations do.
inline constexpr Index kLeastOrderForReflections = 200;

/// The height of a stream's factor. While the targets are no more than the columns of X, or few, the triangle is at
/// most twice the trapezoid, or tiny, and a long chunk that is ill-conditioned can stay on its backend.
inline Index stream_height(Index features, Index targets) {
  constexpr Index kFewTargets = 32;
  return features + (targets > std::max(features, kFewTargets) ? 1 : targets);
}

/// Whether so few rows are cheaper to take in as they are than through their Gram matrix, for a factor of this height.
inline bool is_short(const Rows& rows, Index height) {
  return rows.count() < std::min(4 * (1 + height), 24 + 3 * (1 + height) / 2);
}

}  // namespace linreg
