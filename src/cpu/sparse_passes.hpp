// The work behind the host's SparseMatrix, whose comments hold here.
#pragma once

#include "cpu/sparse_lines.hpp"

namespace linreg::cpu {

std::shared_ptr<SparseMatrix> open_sparse(Backend& host, const MatrixView& x, int threads);

// These two need `prepare_products`. They are linear in X, and so take repeated indices as they are.

std::vector<double> gradient(const SparseLines& x, const Rows& rows, const MatrixRef& coefficients);
bool predict(const SparseLines& x, const MatrixRef& coefficients, const OutputView& out);

// These need `prepare_rows`.

void gram(const SparseLines& x, const Rows& rows, const Frame& frame, const MatrixRef& answer);
/// Returns false if the sums were too coarse for it.
bool factor(const SparseLines& x, const Rows& rows, const Frame& frame, const MatrixRef& r);
std::vector<DoubleDouble> exact_gradient(const SparseLines& x, const Rows& rows, const Frame& frame,
                                         const Combinations& residuals);
std::vector<WorstRow> worst_rows(const SparseLines& x, const Rows& rows, const Frame& frame,
                                 const Combinations& residuals, std::span<const double> allowances);

}  // namespace linreg::cpu
