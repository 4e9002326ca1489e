#pragma once

#include "data/local_passes.hpp"

namespace linreg {

/// Integers that may lie on the device, on the host.
std::vector<Index> copy_to_host(const Labels& labels, const Lease& lease);

/// This process's rows in the order of their labels. A place is a position in that order.
class LabelledRows {
 public:
  /// By the labels that `local` has, which are sorted where they lie.
  explicit LabelledRows(LocalPasses& local) : LabelledRows(local, local.labels()) {}
  LabelledRows(LocalPasses& local, const Labels& labels);
  LabelledRows(LocalPasses& local, Runs runs) : local_(local), runs_(std::move(runs)) {}

  [[nodiscard]] Runs& runs() { return runs_; }
  [[nodiscard]] Index run_count() const { return std::ssize(runs_.starts) - 1; }
  /// The places of some consecutive runs.
  [[nodiscard]] Range places(Index first_run, Index end_run) const {
    return {runs_.starts[first_run], runs_.starts[end_run] - runs_.starts[first_run]};
  }
  /// Where each of those runs starts, and then the end, in the backend's memory if they are there already.
  [[nodiscard]] Labels cuts(Index first_run, Index end_run) const;

  /// How many values to gather at a time.
  [[nodiscard]] Index piece_values() const;
  /// The most rows that `fetch` takes.
  [[nodiscard]] Index fetch_height() const;
  /// The rows at some places, in the backend's memory. They stay valid until the next call of this.
  RowsCopy fetch(Range places);
  /// The same, with each view in the memory where it lay, and ready for another call to read.
  RowsCopy select(Range places);
  /// Any number of the rows of a sparse X, which stay sparse, in the backend's memory.
  RowsCopy fetch_sparse(Range places);
  /// The rows of some runs, one after another, on the host.
  RowsCopy runs_on_host(std::span<const Index> runs);

 private:
  const IndexArray& order_in(Memory memory);
  /// `chosen(memory)` lists the rows for the views in that memory.
  RowsCopy gather_in_place(const std::function<Labels(Memory)>& chosen);

  LocalPasses& local_;
  Runs runs_;
  IndexArray host_order_;  // A copy, if the order is on the device and the host has needed it.
};

}  // namespace linreg
