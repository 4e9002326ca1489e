#pragma once

#include <linreg/labels.hpp>

#include <array>
#include <optional>

#include "backend/algebra.hpp"
#include "data/lease.hpp"

namespace linreg {

class SparseRows;

/// What a call mostly does with its rows, which guides `Device::automatic`.
enum class Work { reading, multiplying };

/// Whether `Device::automatic` would take such rows from the host to a GPU, if it found one.
bool tries_gpu(const Device& device, const Rows& rows, Work work);

/// Whether the CPU should take over from a GPU that was only tried.
inline bool is_gpu_trouble(const Error& error) {
  return error.code() == ErrorCode::out_of_memory || error.code() == ErrorCode::device_failure ||
         error.code() == ErrorCode::device_unavailable;
}

/// Returns `attempt(device)`, or what a second attempt on the CPU gives if a GPU was only tried, and let the first
/// down.
template <class Attempt>
auto with_cpu_fallback(const Device& device, const Rows& rows, Work work, Attempt attempt) {
  try {
    return attempt(device);
  } catch (const Error& error) {
    if (!is_gpu_trouble(error) || !tries_gpu(device, rows, work)) throw;
  }
  return attempt(Device::cpu());
}

/// Rows that are computed from the caller's as they are loaded, and so lie nowhere as a whole. Each function means what
/// it means in LocalPasses.
class DerivedRows {
 public:
  virtual ~DerivedRows() = default;

  /// X and y have no data. The weights are in the backend's memory.
  [[nodiscard]] virtual Rows shape() const = 0;
  [[nodiscard]] virtual Index block_rows() const = 0;
  virtual Rows block(Index first, Index count) = 0;
  /// In the backend's memory.
  virtual DenseMatrix sample(std::span<const Index> chosen) = 0;
  /// As in Passes.
  [[nodiscard]] virtual std::span<const double> column_noise() const = 0;
};

/// The passes over the rows that this process holds. Each means what it means in Backend. With no rows, its answers
/// are empty.
///
/// Rows outside the backend's memory are brought there, at once if they fit and else block by block, and the
/// blocks' results are merged. A sparse X has passes of its own; for the others, its blocks are expanded.
class LocalPasses {
 public:
  /// `out` is the view that `predict` or `write_rows` will write. It folds the rows' mask, and widens the labels.
  LocalPasses(const Device& device, const Rows& rows, Work work, const MatrixView& out = {}, const Labels& labels = {},
              const Labels& second_labels = {});
  /// Other rows, which are in the backend's memory, on the same hardware.
  LocalPasses(const LocalPasses& whole, const Rows& part)
      : rows_(part), lease_(whole.lease_), block_rows_(part.count()) {
    if (part.x.is_sparse()) open_sparse();
  }
  /// Rows that are derived from those of `source`, on the same hardware and under the same labels.
  LocalPasses(const LocalPasses& source, DerivedRows& derived)
      : rows_(derived.shape()),
        lease_(source.lease_),
        block_rows_(derived.block_rows()),
        labels_(source.labels_),
        second_labels_(source.second_labels_),
        derived_(&derived) {}

  /// Arguments number the rows across all ranks, and this is the number of the first one here.
  void set_first_row(Index row) { first_row_ = row; }
  [[nodiscard]] Index first_row() const { return first_row_; }

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] const Labels& labels() const { return labels_.values; }
  [[nodiscard]] const Labels& second_labels() const { return second_labels_.values; }
  /// Null unless X is sparse. `rows().x` then gives only its shape, and `block` and its like give dense rows.
  [[nodiscard]] SparseRows* sparse() const { return sparse_.get(); }
  /// If it is not null, `rows()` has no X or y to read: only blocks and samples have.
  [[nodiscard]] DerivedRows* derived() const { return derived_; }
  [[nodiscard]] Lease& lease() const { return *lease_; }
  [[nodiscard]] Backend& backend() const { return lease_->backend(); }
  [[nodiscard]] double gram_error() const { return backend().gram_error(rows_.columns()); }

  /// The chosen rows of [s X Y], in that memory. Those that are not here are zero.
  DenseMatrix sample(std::span<const Index> chosen, Memory memory);
  DenseMatrix gram(const GramRequest& request);
  DenseMatrix cross_products(const CrossRequest& request);
  std::vector<double> gradient(std::span<const double> coefficients, bool subtract_y, Range range);
  DoubleDoubles exact_gradient(const Frame& frame, const Combinations& residuals);
  std::vector<WorstRow> worst_rows(const Frame& frame, const Combinations& residuals,
                                   std::span<const double> allowances);
  Matrix epoch(const Matrix& coefficients, const Batches& batches);
  bool predict(const Matrix& coefficients, const OutputView& out);
  bool write_rows(const Projection& projection, const RowOutput& output, const OutputView& out);
  DenseMatrix robust_meat(const Projection& projection, int leverage_power);
  LeftOutErrors leave_one_out(const Projection& projection);
  /// Throws Error, with the row and column, for a bad value.
  Scan scan();
  WeightTotals weight_totals();

  /// The most rows that can be in the backend's memory at once.
  [[nodiscard]] Index block_rows() const { return block_rows_; }
  /// Some of the rows here, or a copy of some, in the backend's memory. They stay valid until the next of these calls.
  Rows block(Index first, Index count);
  Rows bring(const Rows& part) { return bring(part, 0); }
  /// Calls `visit` with each block of the rows in `range` that are here, and the number of its first row among those.
  void for_each_block(Range range, const std::function<void(const Rows&, Index)>& visit);
  /// Calls `write` with each block in turn and the place for its part of `out`. Returns whether all calls were true.
  bool write_blocks(const OutputView& out, const std::function<bool(const Rows&, const OutputView&)>& write);

 private:
  [[nodiscard]] bool is_away(const MatrixView& view) const { return view.cols > 0 && view.memory != lease_->memory(); }
  [[nodiscard]] Range everything() const { return {first_row_, rows_.count()}; }
  void open_sparse();
  DenseMatrix sample_here(std::span<const Index> chosen, Memory memory);
  OutputView local_buffer(int slot, const MatrixView& like, int side);
  Rows bring(Rows part, int side);
  template <class Pass>
  DenseMatrix sum_blocks(Range range, Pass pass);

  Rows rows_;
  Index first_row_ = 0;
  std::shared_ptr<Lease> lease_;
  Index block_rows_;
  std::optional<Rows> whole_;       // All rows, once they are in the backend's memory.
  std::array<char*, 4> buffers_{};  // For a block of X, y, the weights and the output, where they are away.
  Index side_bytes_ = 0;            // If not 0, a second set of those buffers lies this far on.
  std::vector<double> host_arena_;
  IndexArray labels_, second_labels_;
  std::shared_ptr<void> folded_weights_;
  std::shared_ptr<SparseRows> sparse_;
  DerivedRows* derived_ = nullptr;
};

}  // namespace linreg
