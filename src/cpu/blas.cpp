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

/// A product with so few columns is bound by memory, and reads A in place if A has this many values.
constexpr Index kMostThin = 4;
constexpr Index kLeastValuesInPlace = Index{1} << 15;
/// A thread takes this many rows of it at a time.
constexpr Index kThinHeight = 256;

double dot(const double* u, const double* v, Index count) {
  constexpr Index kSums = 4;
  Vec sums[kSums] = {hn::Zero(kTag), hn::Zero(kTag), hn::Zero(kTag), hn::Zero(kTag)};
  Index i = 0;
  for (; i + kSums * kLanes <= count; i += kSums * kLanes) {
    LINREG_UNROLL for (Index s = 0; s < kSums; ++s) {
      sums[s] = hn::MulAdd(hn::LoadU(kTag, u + i + s * kLanes), hn::LoadU(kTag, v + i + s * kLanes), sums[s]);
    }
  }
  for (; i + kLanes <= count; i += kLanes)
    sums[0] = hn::MulAdd(hn::LoadU(kTag, u + i), hn::LoadU(kTag, v + i), sums[0]);
  double sum = hn::GetLane(hn::SumOfLanes(kTag, (sums[0] + sums[1]) + (sums[2] + sums[3])));
  for (; i < count; ++i) sum += u[i] * v[i];
  return sum;
}

void add_multiple(double factor, const double* from, double* to, Index count) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes)
    hn::StoreU(hn::MulAdd(hn::Set(kTag, factor), hn::LoadU(kTag, from + i), hn::LoadU(kTag, to + i)), kTag, to + i);
  for (; i < count; ++i) to[i] += factor * from[i];
}

bool is_thin(const MatrixView& a, const MatrixView& b) {
  return b.cols <= kMostThin && a.rows * a.cols >= kLeastValuesInPlace &&
         ((a.col_stride == 1 && a.cols >= kRowGroup) || (a.row_stride == 1 && a.rows >= kRowGroup));
}

/// Adds A times a packed B to `sums`, whose columns are kThinHeight apart.
void add_thin_product(const MatrixView& a, const double* b, Index width, double* sums) {
  constexpr Index kColumnsAhead = 4;
  const auto* const values = static_cast<const double*>(a.data);
  for (Index i = 0; i < a.rows && a.col_stride == 1; ++i) {
    for (Index j = 0; j < width; ++j)
      sums[j * kThinHeight + i] += dot(values + i * a.row_stride, b + j * a.cols, a.cols);
  }
  for (Index l = 0; l < a.cols && a.col_stride != 1; ++l) {
    const auto later = address_of(values + std::min(l + kColumnsAhead, a.cols - 1) * a.col_stride);
    for (Index at = 0; at < a.rows * Index{sizeof(double)}; at += kLineBytes) prefetch(later + at);
    for (Index j = 0; j < width; ++j)
      add_multiple(b[j * a.cols + l], values + l * a.col_stride, sums + j * kThinHeight, a.rows);
  }
}

void thin_gemm(double sign, const MatrixView& a, const MatrixView& b, const OutputView& c, int threads) {
  std::vector<double> packed(b.rows * b.cols);
  for (Index j = 0; j < b.cols; ++j) {
    for (Index l = 0; l < b.rows; ++l) packed[j * b.rows + l] = sign * *from_corner(b, l, j).data;
  }
  const Index blocks = divide_up(c.rows, kThinHeight);
  const auto parts = static_cast<int>(
      std::clamp<Index>(a.rows * a.cols / kLeastValuesInPlace / 4, 1, std::min<Index>(blocks, threads)));
  for_each_part(parts, [&](int part) {
    for (Index block = blocks * part / parts; block < blocks * (part + 1) / parts; ++block) {
      const Index top = block * kThinHeight;
      const Index count = std::min(kThinHeight, c.rows - top);
      HWY_ALIGN double sums[kMostThin * kThinHeight] = {};
      add_thin_product(a.slice_rows(top, count), packed.data(), b.cols, sums);
      auto* const out = static_cast<double*>(c.writable()) + top * c.row_stride;
      for (Index j = 0; j < c.cols; ++j) {
        for (Index i = 0; i < count; ++i) out[i * c.row_stride + j * c.col_stride] += sums[j * kThinHeight + i];
      }
    }
  });
}

template <class View>
View turned(View view) {
  std::swap(view.rows, view.cols);
  std::swap(view.row_stride, view.col_stride);
  return view;
}

}  // namespace

void gemm(double sign, const MatrixView& a, const MatrixView& b, const OutputView& c, Part part, int threads) {
  if (is_thin(a, b)) return thin_gemm(sign, a, b, c, threads);
  if (is_thin(turned(b), turned(a))) return thin_gemm(sign, turned(b), turned(a), turned(c), threads);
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
