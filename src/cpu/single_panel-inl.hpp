// The panel of a Gram pass in f32. Values are shifted and weighted in f64, a small block at a time, and only then
// rounded, so that no offset costs digits.
#if defined(LINREG_CPU_SINGLE_PANEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_SINGLE_PANEL_INL
#undef LINREG_CPU_SINGLE_PANEL_INL
#else
#define LINREG_CPU_SINGLE_PANEL_INL
#endif

#include "cpu/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// Some rows of Z = [1 X Y] in f32, column after column, each times the root of its weight.
class SinglePanel {
 public:
  SinglePanel(Index height, Index columns)
      : stride_(round_up(height, 32) + 16),
        data_(hwy::AllocateAligned<float>((columns + kSpareColumns) * stride_)),
        ones_(height, 1),
        flat_(kFlatHeight, kFlatWidth),
        tall_(height, kTallWidth) {
    if (!data_) throw std::bad_alloc();
    std::fill_n(data_.get() + columns * stride_, kSpareColumns * stride_, 0.0F);
  }

  [[nodiscard]] Index height() const { return ones_.height(); }
  [[nodiscard]] ColumnsOf<float> columns() const { return {data_.get(), stride_, ones_.padded()}; }

  /// As Panel::load_weighted, in a frame that is not checked.
  void load_weighted(const Rows& rows, Index first, const Frame& frame) {
    ones_.load({rows.x.slice_cols(0, 0), {}, rows.weights, rows.masked}, first, frame);
    double* const roots = ones_.weights();
    for (Index i = 0; rows.weighted() && i < ones_.padded(); i += kLanes)
      hn::Store(hn::Sqrt(hn::Load(kTag, roots + i)), kTag, roots + i);
    const auto put = rows.weighted() ? &SinglePanel::narrow<true> : &SinglePanel::narrow<false>;
    (this->*put)(ones_.columns(), 1, 0, 0);
    Index column = 1;
    for (const MatrixView* view : {&rows.x, &rows.y}) {
      const bool by_row = runs_along_rows(*view);
      Panel& block = by_row ? flat_ : tall_;
      const Index width = by_row ? kFlatWidth : kTallWidth;
      for (Index top = 0; top < ones_.count(); top += block.height()) {
        for (Index left = 0; left < view->cols; left += width) {
          const MatrixView part = view->slice_rows(first + top, std::min(block.height(), ones_.count() - top))
                                      .slice_cols(left, std::min(width, view->cols - left));
          const Index j = column + left;
          (this->*put)(block.load_at(0, part, &frame.scale[j], &frame.shift[j]), part.cols, top, j);
        }
      }
      column += view->cols;
    }
  }

 private:
  /// Blocks are long in the direction of the data, and stay in the first cache.
  static constexpr Index kFlatHeight = kRowGroup;
  static constexpr Index kFlatWidth = 64;
  static constexpr Index kTallWidth = 4;

  /// Stores `count` columns of a block from row `top` and column `left` on.
  template <bool Weighted>
  void narrow(Columns block, Index count, Index top, Index left) const {
    const hn::Rebind<float, Tag> single;
    const Vec zero = hn::Zero(kTag);
    const Vec least = hn::Set(kTag, kLeastNarrowed);
    const double* const ones = ones_.column(0) + top;  // They are zero where a mask leaves a row out.
    const double* const roots = ones_.weights() + top;
    const ColumnsOf<float> to{data_.get() + left * stride_ + top, stride_, block.rows};
    for (Index j = 0; j < count; ++j) {
      for (Index i = 0; i < block.rows; i += kLanes) {
        Vec value = hn::Load(kTag, block.column(j) + i);
        if (Weighted) value = hn::IfThenElseZero(hn::Load(kTag, ones + i) > zero, value * hn::Load(kTag, roots + i));
        const Vec size = hn::Abs(value);
        value = hn::IfThenElse(hn::And(size > zero, size < least), least, value);
        hn::Store(hn::DemoteTo(single, value), single, to.column(j) + i);
      }
    }
  }

  Index stride_;
  hwy::AlignedFreeUniquePtr<float[]> data_;
  Panel ones_, flat_, tall_;
};

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
