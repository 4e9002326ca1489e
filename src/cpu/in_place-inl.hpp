// The gradient and the predictions for one target, on X where it lies. With so little arithmetic for each value,
// packing a wide X would take longer than memory takes to deliver it.
#if defined(LINREG_CPU_IN_PLACE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_IN_PLACE_INL
#undef LINREG_CPU_IN_PLACE_INL
#else
#define LINREG_CPU_IN_PLACE_INL
#endif

#include <numeric>

#include "cpu/long_sums.hpp"
#include "cpu/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// Columns go in groups of kLanes. The last group overlaps the one before, with zeros for the repeated coefficients.
template <class T>
class InPlace {
 public:
  static bool suits(const Rows& rows) {
    return rows.x.cols >= 16 && (rows.x.row_stride == 1 || rows.x.col_stride == 1);
  }

  /// Rows are taken in whole blocks of this many. Two blocks of a column-major X should fit the second cache.
  static Index height(const MatrixView& x) {
    return x.col_stride == 1 ? 64 : panel_height(256, x.cols, Index{2 << 20} / Index{sizeof(T)}, 128);
  }

  InPlace(const Rows& rows, std::span<const double> coefficients)
      : x_(rows.x),
        rest_{rows.x.slice_cols(0, 0), rows.y, rows.weights},
        width_(round_up(x_.cols, kLanes)),
        height_(height(x_)),
        b_(coefficients[0]),
        w_(width_, 0.0),
        panel_(height_, 2),
        sums_(width_ + Index{3} * kLanes) {
    for (Index j = 0; j < x_.cols; ++j) w_[place(j)] = coefficients[1 + j];
  }

  /// As Backend::gradient.
  std::vector<double> gradient() {
    run<true>([](Index /*top*/) {});
    const std::vector<double> totals = sums_.finish();
    const auto total = [&](Index which) {
      return std::reduce(&totals[width_ + which * kLanes], &totals[width_ + which * kLanes] + kLanes);
    };
    std::vector<double> answer{total(0)};
    for (Index j = 0; j < x_.cols; ++j) answer.push_back(totals[place(j)]);
    answer.insert(answer.end(), {total(1), total(2)});
    return answer;
  }

  /// Calls `write(top, count, values)` with the negated predictions of each block. The rows have no y.
  template <class F>
  void predict(F write) {
    run<false>([&](Index top) { write(top, height_, panel_.column(1)); });
  }

 private:
  static constexpr Index kBytesAhead = 16384;

  template <bool WithGradient, class F>
  void run(F end_block) {
    x_.col_stride == 1 ? run_by_row<WithGradient>(end_block) : run_by_column<WithGradient>(end_block);
  }

  [[nodiscard]] Index place(Index j) const { return j < width_ - kLanes ? j : j + width_ - x_.cols; }
  [[nodiscard]] const T* at(Index row, Index group) const {
    return static_cast<const T*>(x_.data) + row * x_.row_stride + std::min(group, x_.cols - kLanes) * x_.col_stride;
  }
  static void add(Vec value, double* to) { hn::StoreU(hn::LoadU(kTag, to) + value, kTag, to); }
  static void prefetch(const T* base, Index offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the end of X.
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + offset * sizeof(T)));
  }

  /// From X w to S r, for the panel's rows from `i` on. Adds to the sums of s r, s r^2 and s; or, without the
  /// gradient, just leaves -r in the place of y.
  template <bool WithGradient>
  HWY_INLINE Vec weigh(Vec product, Index i) {
    const Vec y = hn::Load(kTag, panel_.column(1) + i);
    Vec r = product + (hn::Set(kTag, b_) - y);
    if constexpr (!WithGradient) {
      hn::Store(hn::Neg(r), kTag, panel_.column(1) + i);
      return r;
    }
    Vec s = hn::Set(kTag, 1);
    if (rest_.weighted()) {
      s = hn::Load(kTag, panel_.weights() + i);
      // A row of weight zero may overflow r. Multiplying its values by zero lets only a NaN or an infinity show.
      r = hn::IfThenElse(s > hn::Zero(kTag), r, hn::Sqrt(s) * y);
    }
    add(s * r, sums_.data() + width_);
    add(s * r * r, sums_.data() + width_ + kLanes);
    add(s, sums_.data() + width_ + Index{2} * kLanes);
    return s * r;
  }

  /// kLanes rows stay in cache between the two products, each of which fetches half of some later rows.
  template <bool WithGradient, class F>
  void run_by_row(F end_block) {
    const Index stride = x_.row_stride;
    const Index ahead = round_up(divide_up(kBytesAhead, x_.cols * Index{sizeof(T)}), kLanes) * stride;
    for (Index top = 0; top < x_.rows; top += height_) {
      panel_.load(rest_, top, frame_);
      for (Index i = 0; i < height_; i += kLanes) {
        Vec dots[kLanes];
        LINREG_UNROLL for (Vec& dot : dots) dot = hn::Zero(kTag);
        for (Index j = 0; j < width_; j += kLanes) {
          const T* const x = at(top + i, j);
          const Vec w = hn::LoadU(kTag, &w_[j]);
          LINREG_UNROLL for (int r = 0; r < kLanes; ++r) {
            dots[r] = hn::MulAdd(load_as_double(kTag, x + r * stride), w, dots[r]);
            if (2 * r < kLanes || !WithGradient) prefetch(x, ahead + r * stride);
          }
        }
        HWY_ALIGN double weighted[kLanes];
        hn::Store(weigh<WithGradient>(sum_each<kLanes>(dots), i), kTag, weighted);
        for (Index j = 0; WithGradient && j < width_; j += kLanes) {
          const T* const x = at(top + i, j);
          Vec sum = hn::Zero(kTag);
          LINREG_UNROLL for (int r = 0; r < kLanes; ++r) {
            sum = hn::MulAdd(load_as_double(kTag, x + r * stride), hn::Set(kTag, weighted[r]), sum);
            if (2 * r >= kLanes) prefetch(x, ahead + r * stride);
          }
          add(sum, sums_.data() + j);
        }
      }
      sums_.end_panel();
      end_block(top);
    }
  }

  /// One loop forms X w on a block as it comes from memory, and X^T S r on the block before it, which is in cache.
  template <bool WithGradient, class F>
  void run_by_column(F end_block) {
    const Panel scratch(height_, 2);
    double* const products = scratch.column(0);
    double* const weighted = scratch.column(1);
    const Index stride = x_.col_stride;
    const Index height = height_;
    for (Index top = 0; top <= x_.rows; top += height) {
      // The first and last rounds have only one block, and do the other's work on it for nothing.
      const Index coming = std::min(top, x_.rows - height);
      const Index cached = std::max(top - height, Index{0});
      std::fill_n(products, height, 0.0);
      if (top == 0) std::fill_n(weighted, height, 0.0);
      for (Index j = 0; j < width_; j += kLanes) {
        const T* const x = at(coming, j);
        const T* const earlier = at(cached, j);
        const Index ahead = j + kLanes < width_ ? at(coming, j + kLanes) - x : at(coming, 0) - x + height;
        Vec sums[kLanes];
        LINREG_UNROLL for (Vec& sum : sums) sum = hn::Zero(kTag);
        for (Index i = 0; i < height; i += kLanes) {
          Vec product = hn::Load(kTag, products + i);
          const Vec r = hn::Load(kTag, weighted + i);
          LINREG_UNROLL for (int c = 0; c < kLanes; ++c) {
            product = hn::MulAdd(load_as_double(kTag, x + c * stride + i), hn::Set(kTag, w_[j + c]), product);
            if (WithGradient) sums[c] = hn::MulAdd(load_as_double(kTag, earlier + c * stride + i), r, sums[c]);
            prefetch(x, ahead + c * stride + i);
          }
          hn::Store(product, kTag, products + i);
        }
        add(sum_each<kLanes>(sums), sums_.data() + j);
      }
      if (top == x_.rows) return;
      panel_.load(rest_, top, frame_);
      for (Index i = 0; i < height; i += kLanes)
        hn::Store(weigh<WithGradient>(hn::Load(kTag, products + i), i), kTag, weighted + i);
      sums_.end_panel();
      end_block(top);
    }
  }

  MatrixView x_;
  Rows rest_;
  Index width_, height_;
  double b_;
  std::vector<double> w_;
  Frame frame_{2};
  Panel panel_;  // Of y and the weights.
  LongSums sums_;
};

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
