#pragma once

#include <linreg/labels.hpp>

#include <array>
#include <optional>

#include "data/lease.hpp"

namespace linreg {

/// What a call mostly does with its rows, which guides `Device::automatic`.
enum class Work { reading, multiplying };

struct Tallies;
struct StreamingQr;
struct ClusterMeat;
struct Runs;

inline constexpr Index kMostFolds = 10'000;

/// The passes over the rows that this process holds. Each means what it means in Backend. With no rows, its answers
/// are empty.
///
/// Rows outside the backend's memory are brought there, at once if they fit and else block by block, and the
/// blocks' results are merged.
class LocalPasses {
 public:
  /// `out` is the view that `predict` or `write_projection` will write.
  LocalPasses(const Device& device, const Rows& rows, Work work, const MatrixView& out = {}, const Labels& labels = {});
  /// Some rows that are in the backend's memory, on the same hardware.
  LocalPasses(const LocalPasses& whole, const Rows& part)
      : rows_(part), lease_(whole.lease_), block_rows_(part.count()) {}

  /// Arguments number the rows across all ranks, and this is the number of the first one here.
  void set_first_row(Index row) { first_row_ = row; }

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] Lease& lease() const { return *lease_; }
  [[nodiscard]] DeviceKind device() const { return lease_->kind(); }
  [[nodiscard]] int threads() const { return lease_->threads(); }
  [[nodiscard]] double gram_error() const { return lease_->backend().gram_error(rows_.columns()); }

  /// The chosen rows of [s X Y], column after column. Those that are not here are zero.
  std::vector<double> sample(std::span<const Index> chosen);
  std::vector<double> gram(const GramRequest& request);
  std::vector<double> gradient(std::span<const double> coefficients, bool subtract_y, Range range);
  std::vector<DoubleDouble> exact_gradient(const Frame& frame, const Combinations& residuals);
  bool predict(std::span<const double> coefficients, const OutputView& out);
  bool write_projection(const Projection& projection, const OutputView& out);
  Projected project(const Projection& projection);
  /// Throws Error, with the row and column, for a bad value.
  Scan scan();
  WeightTotals weight_totals();
  std::vector<double> epoch(std::span<const double> coefficients, const Batches& batches);
  bool cholesky(Index order, std::span<double> h, std::span<double> b);

  /// On the host.
  std::span<const Index> labels();
  /// The rows at some places in the order of `runs`, valid until the next of these calls: where they lie; in the
  /// backend's memory, for at most `fetch_height` rows; or, by their own numbers, on the host.
  Rows select(const Runs& runs, Range places);
  Rows fetch(const Runs& runs, Range places);
  Rows copy_to_host(std::span<const Index> chosen);
  [[nodiscard]] Index fetch_height(const Runs& runs) const;
  /// How many values to gather at a time.
  [[nodiscard]] Index piece_values() const;

  [[nodiscard]] bool is_labelled() const { return labels_.count > 0; }
  /// The labels of all `n` rows. Those that are not here are zero.
  std::vector<Index> placed_labels(Index n);
  /// A tally for each range if they are `apart`, or else one for all; or one for each label.
  Tallies tally_ranges(std::span<const Range> ranges, bool apart);
  Tallies tally_labels();
  /// With `shared`, other ranks may have rows of the same clusters.
  ClusterMeat cluster_meat(const Projection& projection, bool shared);

 private:
  [[nodiscard]] bool is_away(const MatrixView& view) const { return view.cols > 0 && view.memory != lease_->memory(); }
  [[nodiscard]] Range everything() const { return {first_row_, rows_.count()}; }
  std::vector<double> sample_here(std::span<const Index> chosen);
  OutputView local_buffer(int slot, const MatrixView& like, int side);
  Rows bring(Rows part, int side);
  Rows local_rows(Index first, Index count);
  void for_each_block(Range range, const std::function<void(const Rows&, Index)>& visit);
  bool write_blocks(const OutputView& out, const std::function<bool(const Rows&, const OutputView&)>& write);
  Rows gather_in_place(std::span<const Index> chosen);
  void add_to(StreamingQr& tally, const Rows& part, Index& passes);
  template <class Pass>
  auto sum_blocks(Range range, Pass pass);

  Rows rows_;
  Index first_row_ = 0;
  std::shared_ptr<Lease> lease_;
  Index block_rows_;
  std::optional<Rows> whole_;       // All rows, once they are in the backend's memory.
  std::array<char*, 4> buffers_{};  // For a block of X, y, the weights and the output, where they are away.
  Index side_bytes_ = 0;            // If not 0, a second set of those buffers lies this far on.
  std::vector<double> host_arena_;
  Labels labels_;
  std::vector<Index> host_labels_;
  std::unique_ptr<Backend> gatherer_;  // For views on the host.
  std::array<std::vector<double>, 3> downloads_;
};

}  // namespace linreg
