#pragma once

#include <optional>

#include "data/decay_record.hpp"
#include "data/passes.hpp"

namespace linreg {

/// Some of an accumulator's rows. Each function throws, if at all, before it changes anything.
struct Stream {
  Stream() = default;
  Stream(Index columns, Index height) : recent(columns, height), older(columns, height) {}

  /// Rounding errors pile up with each update of a factor. So updates go to `recent`, which joins `older` now and then.
  StreamingQr recent, older;
  Index updates = 0;  ///< Of `recent`.
  Index rows_of_weight_zero = 0;
  /// How many rows came from a checkpoint that did not record whether they had decayed, times the decay since.
  double unrecorded_rows = 0;
  std::optional<DecayRecord> decay_record;  ///< None until the first decay.

  auto tie() { return std::tie(recent, older, updates, rows_of_weight_zero, unrecorded_rows, decay_record); }

  [[nodiscard]] Index columns() const { return recent.columns(); }
  [[nodiscard]] Index height() const { return recent.height(); }
  [[nodiscard]] Stream cleared() const { return {columns(), height()}; }
  [[nodiscard]] Index rows() const { return recent.totals.rows + older.totals.rows; }
  [[nodiscard]] DoubleDouble weight() const { return recent.weight + older.weight; }
  [[nodiscard]] StreamingQr all(Backend& host) const;

  void add(Passes& passes);
  void merge(const Stream& other, Backend& host);
  void decay(double factor);

 private:
  void add_after_decay(Passes& passes, DecayRecord& record);
  void count_updates(Index count, Backend& host);
};

}  // namespace linreg
