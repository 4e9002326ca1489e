#pragma once

#include "backend/sparse_matrix.hpp"
#include "data/lease.hpp"

namespace linreg {

/// This process's rows where X is sparse. They are brought to the backend whole, and expanded a block at a time for
/// the passes that have only dense kernels.
class SparseRows {
 public:
  /// Throws Error for a bad offset or index. The mask has been folded, and `lease` outlives this.
  SparseRows(const Rows& rows, const Lease& lease);

  /// In the backend's memory.
  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] SparseMatrix& matrix() const { return *matrix_; }

  /// Some of the rows, still sparse. A slice lasts as long as this does.
  [[nodiscard]] Rows slice(Range range) const;
  [[nodiscard]] RowsCopy gather(const Labels& chosen) const;

  /// The most rows to expand at once.
  [[nodiscard]] Index block_rows() const;
  /// Some of the rows, with a dense X, which stays valid until the next of these calls.
  Rows expand(Range range);
  RowsCopy expand(const Labels& chosen);
  /// Writes the chosen rows of X to a matrix of either backend.
  void sample(std::span<const Index> chosen, Backend& into, const MatrixRef& to) const;

  /// Empty if the expanded rows give it sooner.
  DenseMatrix gram(const GramRequest& request);
  /// Likewise.
  [[nodiscard]] DenseMatrix cross_products(const CrossRequest& request) const;
  /// Of the rows in `range`, which has at least one.
  [[nodiscard]] DenseMatrix gradient(Range range, bool subtract_y, const MatrixRef& coefficients) const;
  [[nodiscard]] bool predict(const MatrixRef& coefficients, const OutputView& out) const;

 private:
  MatrixView bring(const MatrixView& view);
  [[nodiscard]] RowsCopy gather_others(const Labels& chosen) const;
  MatrixView expand_x(const Labels& chosen, Range range);

  const Lease& lease_;
  Rows rows_;
  std::vector<DenseMatrix> copies_;  // Of what lay in the other memory.
  std::shared_ptr<SparseMatrix> matrix_;
  DenseMatrix block_;
  DenseMatrix factor_;  // Kept, with its frame, since a fit may whiten the same rows three times.
  Frame factor_frame_;
};

}  // namespace linreg
