// [1 X]^T S Y, with every column shifted as it is read. Reads each row once, for 2 d flops for each target. Bound by
// memory up to a few targets.
#include "base/parallel.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/passes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/cross_products.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/in_place-inl.hpp"
#include "cpu/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// Up to this many targets, X is multiplied where it lies, since packing it would take longer than the products.
constexpr Index kMostTargetsInPlace = 3;
/// The rows in a block of column-major X, whose long runs memory delivers fastest, and in one of row-major X.
constexpr Index kColumnBlock = Index{256} * kLanes;
constexpr Index kRowBlock = Index{16} * kLanes;
/// So many columns share each load of a target.
constexpr int kWidth = 4;

HWY_INLINE double sum_lanes(Vec value) { return hn::GetLane(hn::SumOfLanes(kTag, value)); }

/// The sums over one thread's rows. Its parts are laid out as the answer is.
class CrossProducts {
 public:
  CrossProducts(const Rows& rows, const Frame& frame)
      : frame_(frame),
        p_(rows.predictors()),
        k_(rows.y.cols),
        is_scaled_(std::any_of(frame.scale.begin(), frame.scale.begin() + p_, [](double by) { return by != 1; })),
        sums_((p_ + 2) * k_) {}

  std::vector<double> of(const Rows& rows) && {
    const bool suits = k_ <= kMostTargetsInPlace && !is_scaled_ && !rows.masked && p_ > 1 && suits_in_place(rows.x);
    const Index whole = suits ? rows.count() / kRowGroup * kRowGroup : 0;
    const Rows most = rows.slice(0, whole);
    if (whole > 0) rows.x.type == ElementType::f32 ? add_in_place<float>(most) : add_in_place<double>(most);
    const Rows rest = rows.slice(whole, rows.count() - whole);
    if (rest.count() > 0) k_ < kTile ? add_packed<kWidth, 1>(rest) : add_packed<kTile, kTile>(rest);
    return sums_.finish();
  }

 private:
  [[nodiscard]] double* sums_of(Index target) { return sums_.data() + target * (p_ + 2); }

  /// Turns the targets, which the panel has as they were given from column `first` on, into S Y in the frame. Adds the
  /// sums that need no X.
  void weigh_targets(const Panel& panel, Index first, bool weighted) {
    const double* const weights = weighted ? panel.weights() : panel.column(0);
    const Index end = panel.padded();
    const Vec zero = hn::Zero(kTag);
    for (Index t = 0; t < k_; ++t) {
      const Vec scale = hn::Set(kTag, frame_.scale[p_ + t]);
      const Vec shift = hn::Set(kTag, frame_.shift[p_ + t]);
      double* const y = panel.column(first + t);
      Vec total = zero;
      Vec squares = zero;
      Vec nonzero = zero;
      for (Index i = 0; i < end; i += kLanes) {
        const Vec given = hn::Load(kTag, y + i);
        const Vec s = hn::Load(kTag, weights + i);
        const Vec value = hn::IfThenElseZero(s > zero, hn::MulSub(given, scale, shift));
        hn::Store(s * value, kTag, y + i);
        total += s * value;
        squares = hn::MulAdd(s * value, value, squares);
        nonzero += hn::MulAdd(given, zero, hn::IfThenZeroElse(value == zero, hn::Set(kTag, 1)));
      }
      sums_of(t)[0] += sum_lanes(total);
      sums_of(t)[p_] += sum_lanes(squares);
      sums_of(t)[p_ + 1] += sum_lanes(nonzero);
    }
  }

  /// Tiles of A columns and B targets.
  template <int A, int B>
  void add_packed(const Rows& rows) {
    constexpr Index kSize = sums_size(A, B);
    const Index across = divide_up(p_ - 1, A);
    const Index tiles = across * divide_up(k_, B);
    Frame loaded = frame_;
    std::fill(loaded.scale.begin() + p_, loaded.scale.end(), 1.0);
    std::fill(loaded.shift.begin() + p_, loaded.shift.end(), 0.0);
    Panel panel(panel_height(rows.count(), p_ + k_, 8192, B == 1 ? 64 : 128), p_ + k_);
    const Prefetcher prefetcher(rows, panel.height(), tiles * panel.height() / kLanes);
    LongSums products(tiles * kSize);
    for (Index first = 0; first < rows.count(); first += panel.height()) {
      panel.load(rows, first, loaded);
      weigh_targets(panel, p_, rows.weighted());
      if (is_scaled_ && rows.weighted()) panel.clear_weightless_rows();  // They might overflow in the frame.
      Fetches fetches = prefetcher.beyond(first);
      double* to = products.data();
      for (Index t = 0; t < k_; t += B) {
        for (Index j = 1; j < p_; j += A, to += kSize) add_products<A, B>(panel.columns(), j, p_ + t, to, fetches);
      }
      products.end_panel();
      sums_.end_panel();
    }
    const std::vector<double>& totals = products.total();
    for (Index t = 0; t < k_; ++t) {
      for (Index j = 0; j < p_ - 1; ++j)
        sums_of(t)[1 + j] += totals[(t / B * across + j / A) * kSize + t % B * A + j % A];
    }
  }

  /// The rows are a multiple of kRowGroup.
  template <class T>
  void add_in_place(const Rows& rows) {
    const bool by_column = rows.x.row_stride == 1;
    const Rows rest{rows.x.slice_cols(0, 0), rows.y, rows.weights};
    Frame as_given(1 + k_);
    as_given.weight_scale = frame_.weight_scale;
    Panel panel(std::min(rows.count(), by_column ? kColumnBlock : kRowBlock), 1 + k_);
    for (Index top = 0; top < rows.count(); top += panel.height()) {
      panel.load(rest, top, as_given);
      weigh_targets(panel, 1, rows.weighted());
      const T* const x = static_cast<const T*>(rows.x.data) + top * rows.x.row_stride;
      const Columns targets = panel.columns().from(1);
      by_column ? add_columns(x, rows.x.col_stride, targets) : add_rows(x, rows.x.row_stride, targets);
      sums_.end_panel();
    }
  }

  template <class T>
  void add_columns(const T* x, Index stride, Columns targets) {
    constexpr Index kBytesAhead = 1024;
    const Index d = p_ - 1;
    for (Index j = 0; j < d; j += kWidth) {
      const T* columns[kWidth];
      Vec shifts[kWidth];
      LINREG_UNROLL for (int c = 0; c < kWidth; ++c) {
        const Index column = std::min(j + c, d - 1);
        columns[c] = x + column * stride;
        shifts[c] = hn::Set(kTag, frame_.shift[1 + column]);
      }
      for (Index t = 0; t < k_; ++t) {
        const double* const y = targets.column(t);
        Vec sums[kWidth];
        LINREG_UNROLL for (Vec& sum : sums) sum = hn::Zero(kTag);
        for (Index i = 0; i < targets.rows; i += kLanes) {
          const Vec weighted = hn::Load(kTag, y + i);
          LINREG_UNROLL for (int c = 0; c < kWidth; ++c) {
            sums[c] = hn::MulAdd(load_as_double(kTag, columns[c] + i) - shifts[c], weighted, sums[c]);
            prefetch(address_of(columns[c] + i) + kBytesAhead);
          }
        }
        LINREG_UNROLL for (int c = 0; c < kWidth; ++c) {
          if (j + c < d) sums_of(t)[1 + j + c] += sum_lanes(sums[c]);
        }
      }
    }
  }

  /// kLanes rows at a time. The last vector of a row overlaps the one before it, whose lanes it leaves out.
  template <class T>
  void add_rows(const T* x, Index stride, Columns targets) {
    constexpr Index kSize = sizeof(T);
    constexpr Index kLines = divide_up(kSize * kLanes * kLanes, kLineBytes);
    const Index d = p_ - 1;
    const double* const shifts = frame_.shift.data() + 1;
    // Rows without gaps are fetched in the order of their addresses, which is faster.
    const bool dense = stride > 0 && stride <= round_up(d, kLanes);
    const Index ahead = round_up(divide_up(kLeastBytesAhead, d * kSize), kLanes) * stride * kSize;
    const Index next_line = dense ? kLineBytes : stride * kSize;
    const Index pace = dense ? kLines * kLineBytes : kLanes * kSize;
    for (Index i = 0; i < targets.rows; i += kLanes, x += kLanes * stride) {
      for (Index t = 0; t < k_; ++t) {
        double* const sums = sums_of(t) + 1;
        Vec weighted[kLanes];
        LINREG_UNROLL for (int r = 0; r < kLanes; ++r) weighted[r] = hn::Set(kTag, targets.column(t)[i + r]);
        Index later = address_of(x) + ahead;
        for (Index j = 0; j < d; j += kLanes, later += pace) {
          const Index at = std::min(j, d - kLanes);
          const Vec shift = hn::LoadU(kTag, shifts + at);
          Vec sum = hn::Zero(kTag);
          LINREG_UNROLL for (int r = 0; r < kLanes; ++r) {
            sum = hn::MulAdd(load_as_double(kTag, x + r * stride + at) - shift, weighted[r], sum);
            if (r < kLines || !dense) prefetch(later + r * next_line);
          }
          if (at < j) sum = hn::IfThenZeroElse(hn::FirstN(kTag, j - at), sum);
          hn::StoreU(hn::LoadU(kTag, sums + at) + sum, kTag, sums + at);
        }
      }
    }
  }

  const Frame& frame_;
  Index p_, k_;
  bool is_scaled_;
  LongSums sums_;
};

}  // namespace

std::vector<double> cross_products(const Rows& rows, const Frame& frame, int threads) {
  const int parts = useful_threads(rows, 1 + static_cast<double>(rows.y.cols) / 8, threads);
  return sum_shares(rows, parts, [&](const Rows& share) { return CrossProducts(share, frame).of(share); });
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(cross_products);

std::vector<double> cross_products(const Rows& rows, const CrossRequest& request, int threads) {
  Frame frame(rows.columns());
  std::copy_n(&request.frame(0, 0), rows.columns(), frame.scale.begin());
  std::copy_n(&request.frame(0, 1), rows.columns(), frame.shift.begin());
  frame.weight_scale = request.weight_scale;
  return HWY_DYNAMIC_DISPATCH(cross_products)(rows, frame, threads);
}

}  // namespace linreg::cpu
#endif
