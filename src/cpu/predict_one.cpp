// Predictions of one target that go straight from X to the output. Reads X once, for 2 n d flops. Bound by whichever
// memory holds X.
#include "cpu/predict_one.hpp"

#include <algorithm>

#include "cpu/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/predict_one.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

template <class T, class Out>
class OneTarget {
 public:
  OneTarget(const MatrixView& x, std::span<const double> coefficients, Out* out)
      : x_(x), data_(static_cast<const T*>(x.data)), b_(coefficients[0]), w_(coefficients.data() + 1), out_(out) {}

  bool predict() {
    const Index done = x_.row_stride == 1 ? by_columns() : by_rows();
    for (Index i = done; i < x_.rows; ++i) one_row(i);
    return finite_;
  }

 private:
  /// The hardware prefetches so many columns side by side, in runs of this height, whose sums stay in the first cache.
  static constexpr int kMostColumns = 8;
  static constexpr int kMostSingleColumns = 16;    // For f32 this measured up to a fifth faster, on Zen 5.
  static constexpr Index kSingleBytesAhead = 512;  // Fewer columns of f32 do not keep memory busy by themselves.
  static constexpr Index kHeight = 2048;

  /// These return how many rows they have done.
  Index by_columns() {
    const Index whole = x_.rows / kLanes * kLanes;
    HWY_ALIGN double sums[kHeight];
    for (Index top = 0; top < whole; top += kHeight) {
      const Range rows{top, std::min(kHeight, whole - top)};
      Index left = 0;
      if constexpr (std::is_same_v<T, float>) {
        for (; left + kMostSingleColumns <= x_.cols; left += kMostSingleColumns)
          add_strip<kMostSingleColumns>(rows, left, sums);
      }
      for (Index strips = divide_up(x_.cols - left, kMostColumns); strips > 0; --strips) {
        const Index width = (x_.cols - left) / strips;
        with_width<kMostColumns>(width, [&](auto fixed) HWY_ATTR { add_strip<fixed>(rows, left, sums); });
        left += width;
      }
    }
    return whole;
  }

  Index by_rows() {
    if constexpr (kLanes >= 4) {
      if (x_.cols == 2) return by_packed_rows<2>();
      if (x_.cols == 4) return by_packed_rows<4>();
    }
    return x_.cols <= kLanes ? by_padded_rows<1>() : by_padded_rows<8 / kLanes>();
  }

  /// Each vector holds whole rows.
  template <int Width>
  Index by_packed_rows() {
    HWY_ALIGN double repeated[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) repeated[lane] = w_[lane % Width];
    return write(0, x_.rows / kLanes * kLanes, [data = data_, w = hn::Load(kTag, repeated)](Index i) HWY_ATTR {
      Vec terms[Width];
      LINREG_UNROLL for (Index v = 0; v < Width; ++v) terms[v] =
          load_as_double(kTag, data + i * Width + v * kLanes) * w;
      return sum_each<Width>(terms);
    });
  }

  /// A row's vectors run on into later rows, whose values are cleared.
  template <int Vectors>
  Index by_padded_rows() {
    const Index d = x_.cols;
    const Index whole = std::max(Index{0}, x_.rows - divide_up(Index{Vectors} * kLanes, d) + 1) / kLanes * kLanes;
    HWY_ALIGN double padded[Vectors * kLanes] = {};
    std::copy_n(w_, d, padded);
    return write(0, whole, [&, data = data_](Index i) HWY_ATTR {
      Vec dots[kLanes];
      LINREG_UNROLL for (int r = 0; r < kLanes; ++r) {
        const T* const row = data + (i + r) * d;
        const auto values = [&](Index j) HWY_ATTR {
          return hn::IfThenElseZero(hn::FirstN(kTag, std::max(Index{0}, d - j)), load_as_double(kTag, row + j));
        };
        dots[r] = values(0) * hn::Load(kTag, padded);
        LINREG_UNROLL for (Index j = kLanes; j < Index{Vectors} * kLanes; j += kLanes) {
          dots[r] = hn::MulAdd(values(j), hn::Load(kTag, padded + j), dots[r]);
        }
        prefetch(address_of(row) + kLeastBytesAhead);
      }
      return sum_each<kLanes>(dots);
    });
  }

  /// Adds the terms of Width columns from `left` on to the sums. The last strip writes the predictions instead.
  template <int Width>
  void add_strip(Range rows, Index left, double* HWY_RESTRICT sums) {
    const T* x[Width];
    Vec w[Width];
    LINREG_UNROLL for (int c = 0; c < Width; ++c) {
      x[c] = data_ + (left + c) * x_.col_stride + rows.first;
      w[c] = hn::Set(kTag, w_[left + c]);
    }
    const auto sum_at = [&](Index i) HWY_ATTR {
      Vec sum = left == 0 ? hn::Zero(kTag) : hn::Load(kTag, sums + i);
      LINREG_UNROLL for (int c = 0; c < Width; ++c) {
        sum = hn::MulAdd(load_as_double(kTag, x[c] + i), w[c], sum);
        if (std::is_same_v<T, float> && Width <= kMostColumns) prefetch(address_of(x[c] + i) + kSingleBytesAhead);
      }
      return sum;
    };
    if (left + Width < x_.cols) {
      for (Index i = 0; i < rows.count; i += kLanes) hn::Store(sum_at(i), kTag, sums + i);
    } else {
      write(rows.first, rows.count, sum_at);
    }
  }

  /// Writes `count` rows from `top` on, given X w for a vector of them at each place, and returns that number.
  template <class F>
  HWY_INLINE Index write(Index top, Index count, F products_at) {
    Out* const out = out_ + top;
    const Vec b = hn::Set(kTag, b_);
    Vec bad = hn::Zero(kTag);
    for (Index i = 0; i < count; i += kLanes) bad += store_from_double(products_at(i) + b, kTag, out + i);
    finite_ = finite_ && hn::AllTrue(kTag, bad == hn::Zero(kTag));
    return count;
  }

  void one_row(Index i) {
    double sum = 0;
    for (Index j = 0; j < x_.cols; ++j) sum += data_[i * x_.row_stride + j * x_.col_stride] * w_[j];
    out_[i] = static_cast<Out>(sum + b_);
    finite_ = finite_ && std::isfinite(out_[i]);
  }

  const MatrixView& x_;
  const T* data_;
  double b_;
  const double* w_;
  Out* out_;
  bool finite_ = true;
};

}  // namespace

bool predict_one(const MatrixView& x, std::span<const double> coefficients, const OutputView& out) {
  const auto write = [&]<class Out>(Out* to) {
    return x.type == ElementType::f32 ? OneTarget<float, Out>(x, coefficients, to).predict()
                                      : OneTarget<double, Out>(x, coefficients, to).predict();
  };
  return out.type == ElementType::f32 ? write(static_cast<float*>(out.writable()))
                                      : write(static_cast<double*>(out.writable()));
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(predict_one);

bool suits_predict_one(const MatrixView& x, const OutputView& out) {
  const bool has_short_rows = x.col_stride == 1 && x.row_stride == x.cols && x.cols < 8;
  return out.cols == 1 && out.row_stride == 1 && x.cols > 0 && !is_small_type(x.type) &&
         (x.row_stride == 1 || has_short_rows);
}

bool predict_one(const MatrixView& x, std::span<const double> coefficients, const OutputView& out) {
  return HWY_DYNAMIC_DISPATCH(predict_one)(x, coefficients, out);
}

}  // namespace linreg::cpu
#endif
