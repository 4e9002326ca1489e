#pragma once

#include <array>
#include <optional>

#include "core/lease.hpp"

namespace linreg {

/// The passes over all rows of one problem, wherever they lie. This is all that the algorithms see of the data.
///
/// Rows outside the backend's memory are brought there, at once if they fit and else block by block, and the
/// blocks' results are merged. Each pass means what it means in Backend.
class Passes {
 public:
  /// `flops` is as in Lease. `out` is the view that `predict` will write.
  Passes(const Device& device, const Rows& rows, double flops, const MatrixView& out = {});

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] DeviceKind device() const { return lease_.kind(); }
  [[nodiscard]] int threads() const { return lease_.threads(); }
  /// How often X has been read.
  [[nodiscard]] Index count() const { return count_; }

  /// The chosen rows of [s X Y], column after column.
  std::vector<double> sample(std::span<const Index> chosen);
  std::vector<double> gram(const GramRequest& request);
  [[nodiscard]] double gram_error() const { return lease_.backend().gram_error(rows_.columns()); }
  std::vector<double> gradient(std::span<const double> coefficients, bool subtract_y = true);
  std::vector<Pair> exact_gradient(const Frame& frame, const Combinations& residuals);
  bool predict(std::span<const double> coefficients, const OutputView& out);
  /// Scan::largest. Throws Error, with the row and column, for a bad value or if no weight is positive.
  std::vector<double> scan();
  /// One step for each batch of `size` rows in `order`. A short last batch decays in proportion.
  std::vector<double> epoch(std::span<const double> coefficients, Index size, std::span<const Index> order, Step step);
  bool cholesky(Index order, std::span<double> h, std::span<double> b);

 private:
  [[nodiscard]] bool is_away(const MatrixView& view) const { return view.cols > 0 && view.memory != lease_.memory(); }
  OutputView local_buffer(int slot, const MatrixView& like, int side);
  Rows bring(Rows part, int side);
  Rows local_rows(Index first, Index count);
  template <class F>
  void for_each_block(F visit);
  template <class Pass>
  auto sum_blocks(Pass pass);

  Rows rows_;
  Lease lease_;
  Index block_rows_;
  std::optional<Rows> whole_;       // All rows, once they are in the backend's memory.
  std::array<char*, 4> buffers_{};  // For a block of X, y, the weights and the output, where they are away.
  Index side_bytes_ = 0;            // If not 0, a second set of those buffers lies this far on.
  std::vector<double> host_arena_;
  Index count_ = 0;
};

}  // namespace linreg
