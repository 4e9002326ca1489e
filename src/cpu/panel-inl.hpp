// Every pass copies a few rows at a time into a panel that stays in cache, so only this file knows of types and
// strides.
#if defined(LINREG_CPU_PANEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_PANEL_INL
#undef LINREG_CPU_PANEL_INL
#else
#define LINREG_CPU_PANEL_INL
#endif

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <new>

#include "backend/backend.hpp"
#include "base/interrupt.hpp"
#include "base/views.hpp"
#include "cpu/simd-inl.hpp"
#include "cpu/widen.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// Panels are padded with zeros to a multiple of this many rows, and by this many columns, so kernels have no edges.
inline constexpr Index kRowGroup = Index{4} * kLanes;
inline constexpr Index kSpareColumns = 8;

/// A height that keeps a panel of the rows near `bytes`, but no lower than `least` unless there are fewer rows.
inline Index panel_height(Index rows, Index columns, Index bytes, Index least) {
  return round_up(std::clamp(rows, Index{1}, std::max(least, bytes / (columns * Index{sizeof(double)}))), kRowGroup);
}

/// Where a panel's values lie. Kernels take it by value, so that no store makes them read it again.
template <class T>
struct ColumnsOf {
  T* data;
  Index stride;
  Index rows;  ///< With their padding.

  [[nodiscard]] T* column(Index j) const { return data + j * stride; }
  [[nodiscard]] ColumnsOf from(Index j) const { return {column(j), stride, rows}; }
};
using Columns = ColumnsOf<double>;

/// Some rows of Z = [1 X Y] in f64, column after column.
class Panel {
 public:
  /// An odd number of cache lines between columns keeps them out of each other's cache sets.
  Panel(Index height, Index columns)
      : height_(height),
        columns_(columns),
        stride_(round_up(height, 16) + 8),
        data_(hwy::AllocateAligned<double>((columns + kSpareColumns + 1) * stride_)) {
    if (!data_) throw std::bad_alloc();
    std::fill_n(column(columns), kSpareColumns * stride_, 0.0);
  }

  [[nodiscard]] Index height() const { return height_; }
  [[nodiscard]] Index stride() const { return stride_; }
  /// The rows last loaded, and that number with their padding.
  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Index padded() const { return round_up(count_, kRowGroup); }
  [[nodiscard]] double* column(Index j) const { return data_.get() + j * stride_; }
  [[nodiscard]] Columns columns() const { return {data_.get(), stride_, padded()}; }
  /// The weights of weighted rows.
  [[nodiscard]] double* weights() const { return column(columns_ + kSpareColumns); }

  /// Takes rows from `first` on, as seen in `frame`, and leaves them unweighted. Columns that they lack become zero,
  /// and so do rows that a mask leaves out. With `has_x`, every part of X has been loaded already.
  void load(const Rows& rows, Index first, const Frame& frame, bool has_x = false) {
    poll_now_and_then();
    count_ = std::min(height_, rows.count() - first);
    const Range all{first, count_};
    static constexpr double kNoShift[kLanes] = {};
    std::fill_n(column(0), count_, 1.0);
    pack(rows.weights, all, {weights(), &frame.weight_scale, kNoShift});
    if (!has_x) pack(rows.x, all, place_of(1, frame));
    pack(rows.y, all, place_of(rows.predictors(), frame));
    std::fill(column(rows.columns()), column(columns_), 0.0);
    pad(column(0), columns_);
    pad(weights(), 1);
    if (rows.masked) clear_left_out_rows(rows.columns());
  }

  /// A full panel of X can also be loaded in so many parts, in the order of their addresses.
  [[nodiscard]] Index parts(const MatrixView& x) const { return runs_along_rows(x) ? height_ / kLanes : x.cols; }
  HWY_NOINLINE void load_part(const MatrixView& x, Index first, const Frame& frame, Index part) const {
    if (!runs_along_rows(x)) return pack(x.slice_cols(part, 1), {first, height_}, place_of(1 + part, frame));
    Place place = place_of(1, frame);
    place.to += part * kLanes;
    pack(x, {first + part * kLanes, kLanes}, place);
  }

  /// Takes all rows of one view into the columns from `first` on, with a scale and a shift for each.
  Columns load_at(Index first, const MatrixView& view, const double* scale, const double* shift) {
    poll_now_and_then();
    count_ = view.rows;
    pack(view, {0, count_}, {column(first), scale, shift});
    pad(column(first), view.cols);
    return columns();
  }

  /// As `load`, with each row times the root of its weight.
  void load_weighted(const Rows& rows, Index first, const Frame& frame, bool has_x = false) {
    load(rows, first, frame, has_x);
    if (!rows.weighted()) return;
    if (frame.checked) clear_weightless_rows();
    const Index end = padded();
    double* const root = column(0);
    for (Index i = 0; i < end; i += kLanes) hn::Store(hn::Sqrt(hn::Load(kTag, weights() + i)), kTag, root + i);
    for (Index j = 1; j < columns_; ++j) {
      double* const z = column(j);
      for (Index i = 0; i < end; i += kLanes) hn::Store(hn::Load(kTag, z + i) * hn::Load(kTag, root + i), kTag, z + i);
    }
  }

  void clear_weightless_rows() const {
    const Index end = padded();
    const double* const s = weights();
    if (std::none_of(s, s + count_, [](double weight) { return weight == 0; })) return;
    for (Index j = 0; j < columns_; ++j) {
      double* const z = column(j);
      for (Index i = 0; i < end; i += kLanes) {
        hn::Store(hn::IfThenZeroElse(hn::Load(kTag, s + i) == hn::Zero(kTag), hn::Load(kTag, z + i)), kTag, z + i);
      }
    }
  }

 private:
  /// Where a view's first column goes, with its scale and shift.
  struct Place {
    double* to;
    const double* scale;
    const double* shift;
  };

  void clear_left_out_rows(Index columns) const {
    const Columns z = this->columns();
    const double* const s = weights();
    for (Index i = 0; i < z.rows; i += kLanes) {
      const Vec weight = hn::Load(kTag, s + i);
      const auto out = hn::And(weight == hn::Zero(kTag), hn::CopySign(hn::Set(kTag, 1), weight) < hn::Zero(kTag));
      if (hn::AllFalse(kTag, out)) continue;
      for (Index j = 0; j < columns; ++j)
        hn::Store(hn::IfThenZeroElse(out, hn::Load(kTag, z.column(j) + i)), kTag, z.column(j) + i);
    }
  }

  /// The work on a panel grows with its width, so narrow panels poll seldom enough for that to cost nothing.
  void poll_now_and_then() {
    constexpr Index kColumnsPerPoll = 2048;
    if ((columns_since_poll_ += columns_) < kColumnsPerPoll) return;
    columns_since_poll_ = 0;
    poll_interrupt();
  }

  [[nodiscard]] Place place_of(Index j, const Frame& frame) const {
    return {column(j), frame.scale.data() + j, frame.shift.data() + j};
  }

  void pad(double* first, Index columns) const {
    if (count_ == padded()) return;
    for (Index j = 0; j < columns; ++j) std::fill(first + j * stride_ + count_, first + j * stride_ + padded(), 0.0);
  }

  void pack(const MatrixView& view, Range rows, Place place) const {
    if (view.cols == 0) return;
    if (view.type == ElementType::f32) return pack_typed<float>(view, rows, place);
    if (view.type == ElementType::f64) return pack_typed<double>(view, rows, place);
    pack_small(view.slice_rows(rows.first, rows.count), place);
  }

  /// A small type goes through f32, in blocks that stay in the first cache and are long in the view's own direction.
  HWY_NOINLINE void pack_small(const MatrixView& view, Place place) const {
    constexpr Index kBlockValues = 2048;
    HWY_ALIGN float room[kBlockValues];
    const Index width = std::min(view.cols, runs_along_rows(view) ? kBlockValues / kLanes : 8);
    const Index height = kBlockValues / width / kLanes * kLanes;
    for (Index top = 0; top < view.rows; top += height) {
      const MatrixView band = view.slice_rows(top, std::min(height, view.rows - top));
      for (Index left = 0; left < view.cols; left += width) {
        pack_typed<float>(widen(band.slice_cols(left, std::min(width, view.cols - left)), room), {0, band.rows},
                          {place.to + left * stride_ + top, place.scale + left, place.shift + left});
      }
    }
  }

  template <class T>
  void pack_typed(const MatrixView& view, Range rows, Place place) const {
    const T* const from = static_cast<const T*>(view.data) + rows.first * view.row_stride;
    Index done = 0;  // Rows that vectors can take.
    if (view.row_stride == 1 || view.col_stride == 1) done = rows.count / kLanes * kLanes;
    if (view.row_stride == 1) {
      pack_columns(from, view.col_stride, done, view.cols, place);
    } else {
      pack_rows<kLanes>(from, view.row_stride, done, view.cols, place);
    }
    for (Index i = done; i < rows.count; ++i) {
      for (Index j = 0; j < view.cols; ++j) {
        place.to[j * stride_ + i] = from[i * view.row_stride + j * view.col_stride] * place.scale[j] - place.shift[j];
      }
    }
  }

  template <class T>
  void pack_columns(const T* from, Index col_stride, Index rows, Index cols, Place place) const {
    for (Index j = 0; j < cols; ++j) {
      const Vec scale = hn::Set(kTag, place.scale[j]);
      const Vec shift = hn::Set(kTag, place.shift[j]);
      const T* const source = from + j * col_stride;
      double* const to = place.to + j * stride_;
      for (Index i = 0; i < rows; i += kLanes) {
        hn::Store(hn::MulSub(load_as_double(kTag, source + i), scale, shift), kTag, to + i);
      }
    }
  }

  /// Transposes squares of Width, and leaves the last columns to smaller squares. It reads nothing outside the view.
  template <int Width, class T>
  void pack_rows(const T* from, Index row_stride, Index rows, Index cols, Place place) const {
    const hn::CappedTag<double, Width> d;
    const Index stride = stride_;
    const Index whole = cols / Width * Width;
    for (Index j = 0; j < whole; j += Width) {
      const auto scale = hn::LoadU(d, place.scale + j);
      const auto shift = hn::LoadU(d, place.shift + j);
      for (Index i = 0; i < rows; i += Width) {
        hn::Vec<decltype(d)> v[Width];
        LINREG_UNROLL for (int r = 0; r < Width; ++r) {
          v[r] = hn::MulSub(load_as_double(d, from + (i + r) * row_stride + j), scale, shift);
        }
        transpose(d, v);
        LINREG_UNROLL for (int c = 0; c < Width; ++c) hn::Store(v[c], d, place.to + (j + c) * stride + i);
      }
    }
    if constexpr (Width > 1) {
      const Place rest{place.to + whole * stride, place.scale + whole, place.shift + whole};
      if (whole < cols) pack_rows<Width / 2>(from + whole, row_stride, rows, cols - whole, rest);
    }
  }

  Index height_;
  Index columns_;
  Index stride_;
  hwy::AlignedFreeUniquePtr<double[]> data_;
  Index count_ = 0;
  Index columns_since_poll_ = 0;
};

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
