#pragma once

#include "data/row_totals.hpp"

namespace linreg {

/// Rows of [X Y], reduced on the host to a triangular factor that can take one more row at a time (Gentleman, 1973).
struct StreamingQr : RowTotals {
  StreamingQr() = default;
  explicit StreamingQr(Index columns)
      : RowTotals{.mean = DoubleDoubles(columns), .digits = std::vector<ColumnDigits>(columns)},
        triangle(columns * columns, 0.0) {}

  std::vector<double> triangle;  ///< R of the QR factorisation of the weighted, centred rows; row-major.

  auto tie() { return std::tie(totals, weight, mean, digits, triangle); }
  [[nodiscard]] Eigen::Map<const RowMatrix> r() const { return {triangle.data(), columns(), columns()}; }

  /// These three throw, if at all, before they change anything. `rows` are rows of [s X Y].
  void add(const Eigen::Ref<const Matrix>& rows, Backend& host);
  void merge(const StreamingQr& other, Backend& host);
  void decay(double factor);

  /// Merges by Givens rotations alone.
  void merge_by_rotations(const StreamingQr& other);

 private:
  [[nodiscard]] double size() const;
  void givens_update(Vector& row, Index first);
  bool householder_update(Matrix turned, bool is_triangle, Backend& host);
};

/// From this order on, blocks of reflections merge two triangles faster on the host than rotations do.
inline constexpr Index kLeastOrderForReflections = 200;

/// Whether so few rows are cheaper to take in as they are than through their Gram matrix.
inline bool is_short(const Rows& rows) {
  return rows.count() < std::min(4 * rows.columns(), 24 + 3 * rows.columns() / 2);
}

}  // namespace linreg
