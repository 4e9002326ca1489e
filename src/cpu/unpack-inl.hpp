// The way back from a panel to a view of any type and strides.
#if defined(LINREG_CPU_UNPACK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_UNPACK_INL
#undef LINREG_CPU_UNPACK_INL
#else
#define LINREG_CPU_UNPACK_INL
#endif

#include "cpu/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// Transposes squares of Width, and leaves the last columns to smaller squares.
template <int Width, class T>
bool unpack_rows(Columns from, Index rows, Index cols, T* to, Index row_stride) {
  const hn::CappedTag<double, Width> d;
  const Index whole = cols / Width * Width;
  auto check = hn::Zero(d);
  for (Index i = 0; i < rows; i += Width) {
    for (Index j = 0; j < whole; j += Width) {
      hn::Vec<decltype(d)> v[Width];
      LINREG_UNROLL for (int c = 0; c < Width; ++c) v[c] = hn::Load(d, from.column(j + c) + i);
      transpose(d, v);
      LINREG_UNROLL for (int r = 0; r < Width; ++r) check += store_from_double(v[r], d, to + (i + r) * row_stride + j);
    }
  }
  const bool finite = hn::AllTrue(d, check == hn::Zero(d));
  if constexpr (Width > 1) {
    if (whole < cols)
      return unpack_rows<Width / 2>(from.from(whole), rows, cols - whole, to + whole, row_stride) && finite;
  }
  return finite;
}

template <class T>
bool unpack_columns(Columns from, Index rows, Index cols, T* to, Index col_stride) {
  Vec check = hn::Zero(kTag);
  for (Index j = 0; j < cols; ++j) {
    for (Index i = 0; i < rows; i += kLanes)
      check += store_from_double(hn::Load(kTag, from.column(j) + i), kTag, to + j * col_stride + i);
  }
  return hn::AllTrue(kTag, check == hn::Zero(kTag));
}

template <class T>
bool unpack_typed(Columns from, const OutputView& out) {
  T* const to = static_cast<T*>(out.writable());
  const Index done = out.row_stride == 1 || out.col_stride == 1 ? out.rows / kLanes * kLanes : 0;
  bool finite = out.row_stride == 1 ? unpack_columns(from, done, out.cols, to, out.col_stride)
                                    : unpack_rows<kLanes>(from, done, out.cols, to, out.row_stride);
  for (Index i = done; i < out.rows; ++i) {
    for (Index j = 0; j < out.cols; ++j) finite = linreg::store(out, i, j, from.column(j)[i]) && finite;
  }
  return finite;
}

/// Fills `out` from the first rows and columns. Returns whether all that it wrote is finite.
inline bool unpack(Columns from, const OutputView& out) {
  return out.type == ElementType::f32 ? unpack_typed<float>(from, out) : unpack_typed<double>(from, out);
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
