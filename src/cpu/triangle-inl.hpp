// The upper triangle of the products of a panel's columns, tile by tile.
#if defined(LINREG_CPU_TRIANGLE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_TRIANGLE_INL
#undef LINREG_CPU_TRIANGLE_INL
#else
#define LINREG_CPU_TRIANGLE_INL
#endif

#include "cpu/long_sums.hpp"
#include "cpu/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// This many columns of a panel stay in the second cache while the others pass by.
inline constexpr Index kCachedColumns = Index{32} * kTile;
/// And this many in the first.
inline constexpr Index kStripColumns = Index{2} * kTile;

/// The first row and column of a square of G.
struct Tile {
  Index row, column;
};

/// The tiles that cover the `leading` rows of the upper triangle, and the diagonal.
inline std::vector<Tile> list_tiles(Index leading, Index m) {
  std::vector<Tile> tiles;
  for (Index block = 0; block < leading; block += kCachedColumns) {
    const Index end = std::min(leading, block + kCachedColumns);
    for (Index strip = block; strip < m; strip += kStripColumns) {
      for (Index row = block; row < end; row += kTile) {
        for (Index column = std::max(row, strip); column < std::min(m, strip + kStripColumns); column += kTile)
          tiles.push_back({row, column});
      }
    }
  }
  for (Index column = round_up(leading, kTile); column < m; column += kTile) tiles.push_back({column, column});
  return tiles;
}

struct Nothing {
  void operator()() const {}
};

/// The tiles count columns from `base`. It takes a step for each vector of a column, in each tile, and
/// calls `between` after each tile.
template <class F = NoFetches, class Between = Nothing, class T>
HWY_NOINLINE void multiply(ColumnsOf<T> panel, Index base, std::span<const Tile> tiles, LongSums& sums,
                           const F& to_fetch = {}, Between&& between = {}) {
  F fetches = to_fetch;
  double* to = sums.data();
  for (const Tile& tile : tiles) {
    if (tile.row == tile.column) {
      add_products<kTile, kTile, true>(panel, base + tile.row, base + tile.column, to, fetches);
    } else {
      add_products<kTile, kTile>(panel, base + tile.row, base + tile.column, to, fetches);
    }
    to += kTileSize;
    between();
  }
  sums.end_panel();
}

/// Copies the sums of some tiles into the answer to a GramRequest.
inline void place(std::span<const Tile> tiles, const std::vector<double>& sums, Index leading, Index m,
                  double* answer) {
  const double* from = sums.data();
  for (const Tile& tile : tiles) {
    for (Index j = tile.column; j < std::min(m, tile.column + kTile); ++j) {
      for (Index i = tile.row; i <= std::min(j, tile.row + kTile - 1); ++i) {
        const double value = from[(j - tile.column) * kTile + i - tile.row];
        if (i < leading) answer[i * m + j] = value;
        if (i == j) answer[leading * m + j] = value;
      }
    }
    from += kTileSize;
  }
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
