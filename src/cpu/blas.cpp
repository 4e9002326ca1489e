#include "cpu/blas.hpp"

#include <atomic>

#include "base/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/blas.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/tiles-inl.hpp"
#include "cpu/unpack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// A product takes this many columns of A, and of C, at a time. Those of A then stay in the second cache.
constexpr Index kDepth = 256;
constexpr Index kBreadth = Index{8} * kTile;
constexpr Index kHeight = 64;

/// Calls `make()` on each thread, and what that returns on some of the panels' first rows.
template <class Make>
void for_each_panel(Index rows, double products_in_row, int threads, Make make) {
  constexpr double kProductsPerThread = 2e5;
  const double useful = std::min(static_cast<double>(divide_up(rows, kHeight)),
                                 static_cast<double>(rows) * products_in_row / kProductsPerThread);
  std::atomic<Index> next = 0;
  for_each_part(static_cast<int>(std::clamp(useful, 1.0, static_cast<double>(threads))), [&](int /*part*/) {
    auto work = make();
    for (Index top = next.fetch_add(kHeight); top < rows; top = next.fetch_add(kHeight)) work(top);
  });
}

/// Room for some rows of two matrices, side by side.
class Block {
 public:
  Block(Index rows, Index columns)
      : panel_(panel_height(rows, 1, 0, kHeight), columns), scales_(columns, 1.0), shifts_(columns, 0.0) {}

  /// Packs all of `view`, times `sign`, from this column on.
  Columns take(const MatrixView& view, Index column, double sign = 1) {
    std::fill_n(scales_.begin(), view.cols, sign);
    return panel_.load_at(column, view, scales_.data(), shifts_.data());
  }

 private:
  Panel panel_;
  std::vector<double> scales_, shifts_;
};

Coefficients from_corner(const MatrixView& view, Index row, Index col) {
  return {static_cast<const double*>(view.data) + row * view.row_stride + col * view.col_stride, view.row_stride,
          view.col_stride};
}

}  // namespace

void gemm(double sign, const MatrixView& a, const MatrixView& b, const OutputView& c, Part part, int threads) {
  const Index most = std::min(a.cols, kDepth);
  for_each_panel(c.rows, static_cast<double>(a.cols * c.cols), threads, [&] {
    return [&, block = Block(c.rows, most + std::min(c.cols, kBreadth))](Index from_end) mutable {
      // The longest rows of a triangle go first, so that the threads end together.
      const Index top = round_up(c.rows, kHeight) - kHeight - from_end;
      const Index count = std::min(kHeight, c.rows - top);
      const Index width = part == Part::triangle ? std::min(c.cols, top + count) : c.cols;
      for (Index k = 0; k < a.cols; k += kDepth) {
        const Index depth = std::min(kDepth, a.cols - k);
        block.take(a.slice_rows(top, count).slice_cols(k, depth), 0, -sign);
        for (Index j = 0; j < width; j += kBreadth) {
          const OutputView piece = c.slice_rows(top, count).slice_cols(j, std::min(kBreadth, width - j));
          const Columns z = block.take(piece, most);
          subtract_all(z, Always{depth}, from_corner(b, k, j), most, piece.cols);
          unpack(z.from(most), piece);
        }
      }
    };
  });
}

void trsm(const OutputView& x, const MatrixView& u, Part part, int threads) {
  for_each_panel(x.rows, static_cast<double>(x.cols * x.cols) / 2, threads, [&] {
    return [&, block = Block(x.rows, x.cols)](Index top) mutable {
      const Index left = part == Part::triangle ? top : 0;
      const OutputView piece = x.slice_rows(top, std::min(kHeight, x.rows - top)).slice_cols(left, x.cols - left);
      const Columns z = block.take(piece, 0);
      substitute(z, piece.cols, from_corner(u, left, left));
      unpack(z, piece);
    };
  });
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(gemm);
HWY_EXPORT(trsm);

void gemm(double sign, const MatrixView& a, const MatrixView& b, const OutputView& c, Part part, int threads) {
  if (c.rows > 0 && c.cols > 0) HWY_DYNAMIC_DISPATCH(gemm)(sign, a, b, c, part, threads);
}

void trsm(const OutputView& x, const MatrixView& u, Part part, int threads) {
  if (x.rows > 0 && x.cols > 0) HWY_DYNAMIC_DISPATCH(trsm)(x, u, part, threads);
}

}  // namespace linreg::cpu
#endif
