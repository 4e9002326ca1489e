// An accumulator's rows, kept so that those which `merge_across` has given to every rank never count twice.
#pragma once

#include "api/stream.hpp"

namespace linreg {

/// Rows that `merge_across` has given to all ranks of a team. Random numbers tell one such set from another.
struct SharedRows {
  Stream rows;
  /// Sets of the same stamp and weight are copies of each other.
  std::uint64_t stamp = 0;
  /// The stamp of each first `merge_across` that these rows go back to, ascending. Sets overlap if these do.
  std::vector<std::uint64_t> origins;

  auto tie() { return std::tie(rows, stamp, origins); }
};

struct AccumulatorState {
  Index features = 0;
  Stream own;  ///< The rows that no other rank has.
  std::optional<SharedRows> shared;

  auto tie() { return std::tie(features, own, shared); }

  [[nodiscard]] Index targets() const { return own.columns() - features; }
  void check_shape(Index other_features, Index other_targets) const;

  /// The own and the shared rows as one.
  [[nodiscard]] Stream whole(Backend& host) const;
  /// Throws Error, and changes nothing, if the two have some shared rows in common but not all.
  void merge(const AccumulatorState& other, Backend& host);
};

/// The states of some ranks: all their own rows, and each distinct set of shared rows once.
struct TeamRows {
  TeamRows() = default;
  explicit TeamRows(const AccumulatorState& state);

  AccumulatorState unshared;
  std::vector<SharedRows> sets;

  auto tie() { return std::tie(unshared, sets); }
  void merge(const TeamRows& other, Backend& host);

  /// Each row once. Throws Error as `AccumulatorState::merge` does.
  [[nodiscard]] AccumulatorState united(Backend& host) const;
};

/// The same rows, all of them shared under a new stamp.
AccumulatorState share_all(const AccumulatorState& state, Backend& host);

}  // namespace linreg
