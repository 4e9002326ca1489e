#pragma once

#include "data/local_passes.hpp"

namespace linreg::penalties {

/// The rows here, in the backend's memory, with a sparse copy of the chosen columns of their sparse X. No column may be
/// chosen twice. The host picks the entries.
RowsCopy with_sparse_columns(const LocalPasses& local, std::span<const Index> chosen);

/// A design's A = S - roots means^T, with S in CSC. The roots are those of the rows' weights.
struct UnitColumns {
  /// `x` is CSR on the host, `kept` its rows that have weight, and `to_unit` brings a centred column to unit length.
  UnitColumns(const MatrixView& x, const Indices& kept, Vector weight_roots, const Vector& centres,
              const Vector& to_unit);

  /// Of a sweep over these columns, in entries.
  [[nodiscard]] double cost_of(const Indices& columns) const;

  Indices starts;
  std::vector<std::int32_t> rows;
  std::vector<double> values;
  Vector roots, means;
};

}  // namespace linreg::penalties
