#pragma once

#include "data/streaming_qr.hpp"

namespace linreg {

/// Rows of [X Y], reduced to what a fit needs, with the factor in a backend's memory. Copies share that factor, which
/// never changes. One that was made by default has no rows. Only FactorPasses takes a StreamingQr's trapezoid.
struct RowFactor : RowTotals {
  DenseMatrix r{};              ///< R of the QR factorisation of the weighted, centred rows.
  std::vector<double> norms{};  ///< The lengths of its columns.

  auto tie() { return std::tie(totals, weight, mean, digits, r, norms); }

  /// Takes in other rows, whose factor is in the same memory. The work is for the backend of this factor.
  void merge(const RowFactor& other);
  /// The same rows, for another backend to work on.
  [[nodiscard]] RowFactor held_by(Backend& backend) const;
};

RowFactor to_row_factor(const StreamingQr& rows, Backend& backend);
StreamingQr to_streaming_qr(const RowFactor& rows);

}  // namespace linreg
