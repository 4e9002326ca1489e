// A sparse X on the GPU. Without atomics on floats, a sum over a row or a column must gather its terms, so the passes
// need X in both orders. The other is made when it is first wanted.
#pragma once

#include "backend/gpu.hpp"
#include "backend/sparse_matrix.hpp"
#include "cuda/kernels.hpp"

namespace linreg::cuda {

/// Lines on the device, with their owner if they are a copy.
struct StoredLines {
  MatrixView view;
  Range entries;
  std::shared_ptr<void> storage{};
};

struct Structure {
  Range entries;
  bool is_sorted;  ///< Whether the indices of each line ascend strictly.
};

/// Waits. Throws Error for a bad offset or index.
Structure check_structure(Workspace& workspace, const MatrixView& x);
/// The same matrix in the other format, with sorted lines. The first entry of a repeated index has the sum of the
/// values, and the others are zero.
StoredLines transpose(Workspace& workspace, const StoredLines& x);
/// As in SparseMatrix, for CSR. `chosen` lies on the device, and for `expand` may be null.
StoredLines gather(Workspace& workspace, const StoredLines& x, const Index* chosen, Index count);
void expand(Workspace& workspace, const StoredLines& x, const Index* chosen, Index first, const MatrixRef& zeros);

std::shared_ptr<SparseMatrix> open_sparse(Gpu& gpu, Workspace& workspace, const MatrixView& x);

}  // namespace linreg::cuda
