// The one loader of the small types, so that no other kernel is compiled for them. The compiler vectorises its loops.
#include "cpu/widen.hpp"

#include "base/views.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/widen.cpp"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void widen_typed(const MatrixView& view, float* HWY_RESTRICT to) {
  const bool by_row = runs_along_rows(view);
  const Index along = by_row ? view.col_stride : view.row_stride;
  const Index across = by_row ? view.row_stride : view.col_stride;
  Index length = by_row ? view.cols : view.rows;
  Index lines = by_row ? view.rows : view.cols;
  if (along == 1 && across == length) length *= std::exchange(lines, 1);
  for (Index line = 0; line < lines; ++line, to += length) {
    const T* const from = static_cast<const T*>(view.data) + line * across;
    if (along == 1) {
      for (Index i = 0; i < length; ++i) to[i] = from[i];
    } else {
      for (Index i = 0; i < length; ++i) to[i] = from[i * along];
    }
  }
}

}  // namespace

void widen(const MatrixView& view, float* room) {
  if (view.type == ElementType::f16) return widen_typed<Float16>(view, room);
  if (view.type == ElementType::bf16) return widen_typed<BFloat16>(view, room);
  view.type == ElementType::i8 ? widen_typed<std::int8_t>(view, room) : widen_typed<std::uint8_t>(view, room);
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(widen);

MatrixView widen(const MatrixView& view, float* room) {
  HWY_DYNAMIC_DISPATCH(widen)(view, room);
  MatrixView wide = compact_like(view, room, Memory::host);
  wide.type = ElementType::f32;
  return wide;
}

}  // namespace linreg::cpu
#endif
