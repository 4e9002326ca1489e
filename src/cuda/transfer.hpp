#pragma once

#include "cuda/workspace.hpp"

namespace linreg::cuda {

/// Copies views between host and device through two pinned buffers: host threads fill or empty one while the other
/// is on the bus. Pageable memory alone moves at a sixth of the bus's rate.
class Transfer {
 public:
  explicit Transfer(Workspace& workspace) : workspace_(workspace) {}

  /// Returns once `from` has been read.
  void upload(const MatrixView& from, const OutputView& to, int threads);
  /// Returns once `to` has been written.
  void download(const MatrixView& from, const OutputView& to, int threads);

 private:
  struct Side {
    Block pinned;
    Owner<cudaEvent_t, cudaEventDestroy> copied;

    /// The buffer only grows, so that a warm call allocates nothing.
    void* reserve(Index bytes) {
      if (bytes > pinned.bytes) pinned = allocate_pinned(bytes);
      return pinned.data.get();
    }
  };

  /// The other side, once the bus is done with it.
  Side& turn();
  void send(Side& side, void* to, const void* from, Index bytes, cudaMemcpyKind direction);

  Workspace& workspace_;
  std::array<Side, 2> sides_;
  int current_ = 0;
};

}  // namespace linreg::cuda
