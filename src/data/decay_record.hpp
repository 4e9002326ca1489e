#pragma once

#include "data/streaming_qr.hpp"

namespace linreg {

/// What standard errors need of a stream that has decayed. A row's weight in the fit is s λ, where s is the weight that
/// it came with and λ the product of the factors since. Only s says how precise the row is.
///
/// Here each λ is relative to the newest row's, so that its powers stay within the range of f64.
struct DecayRecord {
  DecayRecord() = default;
  /// Of rows that have not decayed yet.
  explicit DecayRecord(const StreamingQr& rows);

  double newest = 1;           ///< The newest row's own λ.
  double sum = 0;              ///< Of λ.
  double sum_of_squares = 0;   ///< Of λ².
  StreamingQr squared, cubed;  ///< The rows with the weights s λ² and s λ³.

  auto tie() { return std::tie(newest, sum, sum_of_squares, squared, cubed); }

  /// Makes each λ relative to a row that has decayed by `reference`, which is no less than `newest`.
  void rebase(double reference);
  void merge(DecayRecord other, Backend& host);
};

}  // namespace linreg
