// The kernels of the Gram pass, and the layouts in which they leave their sums.
//
// X is cut into blocks of columns. One kernel sums, for each block, the triangle of the Gram matrix of [block Y 1].
// cuBLAS sums the products of different blocks, and a last kernel assembles the answer from both.
#pragma once

#include "base/views.hpp"
#include "cuda/kernels.hpp"

namespace linreg::cuda {

/// `count` blocks of `width` columns cover X. The last may be short, and is then padded with zeros.
struct ColumnBlocks {
  Index count;
  Index width;

  /// How many pairs of blocks (i, j) have i < j and i < `first`. Pairs are numbered by i, and then by j.
  [[nodiscard]] constexpr Index pairs_before(Index first) const { return first * (2 * count - first - 1) / 2; }
  [[nodiscard]] constexpr Index pair(Index i, Index j) const { return pairs_before(i) + (j - i - 1); }
};

/// A tile of the tensor cores has 16 x 8 values.
inline constexpr int kTileSize = 128;

/// `count` partial results, each of which holds a triangle of `size` values for every block of columns.
struct Triangles {
  double* data = nullptr;
  Index count = 0;
  Index size = 0;
  int octets = 0;  ///< A triangle has room for 8 times this many columns.

  /// Where entry (a, b) lies, for a <= b. Tiles follow each other along the rows, and each holds the first element of
  /// all 32 lanes, then the second, and so on, so that a warp's accesses coalesce.
  [[nodiscard]] static constexpr int place(int octets, int a, int b) {
    const int band = a / 16;
    const int tile = band * (octets - band - 1) + b / 8;
    return tile * kTileSize + (a % 16 / 8 * 2 + b % 2) * 32 + a % 8 * 4 + b % 8 / 2;
  }
};

/// The height of the panels that can be copied out.
inline constexpr int kCopiedRows = 32;

/// What the panel kernel does with its rows.
struct PanelJob {
  ColumnBlocks blocks;
  const double* shift = nullptr;  ///< For [X Y], or null for none.
  bool checked = false;           ///< Whether to skip rows of weight zero.
  /// The rows have been multiplied by the roots of their weights, and `weights` holds what became of the ones.
  bool staged = false;
  /// Null, or a row-major matrix as wide as the blocks, which gets X, shifted and times the roots of the weights, and
  /// then zeros up to a multiple of kCopiedRows rows. The blocks' width must then be a multiple of 8.
  double* copy = nullptr;
};

/// The GramLauncher for a few columns of [X Y], all of one type, as one block that is read where it lies.
bool gram_narrow(Workspace& workspace, const Rows& rows, const PanelJob& job, Triangles& sums);

/// The most columns of [block Y 1] that the panel kernel takes on this GPU: a multiple of 8.
Index widest_panel(const Workspace& workspace);

/// Adds the triangles of rows that are all of type T to `sums`. If that is empty, it starts new sums.
template <class T>
void gram_panel(Workspace& workspace, const Rows& rows, const PanelJob& job, Triangles& sums);

/// `splits` partial results, each of which holds a row-major square for each of the first `pairs` pairs of blocks.
struct BlockProducts {
  double* data = nullptr;
  Index splits = 0;
  Index pairs = 0;
};

/// Lists the operands of `calls` batched products, which take consecutive runs of `run` rows of the f64 matrix `x`.
/// For each call come the `splits * pairs` later blocks, as many earlier blocks, and as many results.
double* const* list_products(Workspace& workspace, const MatrixView& x, ColumnBlocks blocks, BlockProducts products,
                             Index run, Index calls);

/// The answer to a GramRequest, for rows with `d` columns in blocks and `k` beside them.
struct GramAnswer {
  double* data;
  Index leading, d, k;
  double* errors = nullptr;  ///< Null, or room for the rounding errors of adding to the answer.

  [[nodiscard]] constexpr Index columns() const { return 1 + d + k; }
  [[nodiscard]] constexpr Index size() const { return (leading + 1) * columns(); }
};

/// Adds up the partial results in a fixed order, and adds them to the answer unless they are the `first`.
void assemble(Workspace& workspace, ColumnBlocks blocks, Triangles triangles, BlockProducts products, GramAnswer answer,
              bool first);

/// Writes the weighted sums of the columns of Z, and then of their squares, from one read in any layout and types.
void sum_columns(Workspace& workspace, const Rows& rows, const DeviceFrame& frame, double* answer);

}  // namespace linreg::cuda
