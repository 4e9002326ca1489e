// [1 X]^T S Y, with every column shifted as it is read. Reads each row once, for 2 d flops for each target. Bound by
// memory up to a few targets.
#include <optional>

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
/// Memory is fastest with a few long streams at once. With up to this many columns, short blocks of rows keep all
/// streams going. More columns take long blocks. On Zen 5 the wrong choice halves the rate, and prefetching lowers it.
constexpr Index kMostStreams = 8;
constexpr Index kShortBlock = Index{8} * kLanes;
constexpr Index kLongBlock = Index{1020} * kLanes;  // Its parts are no power of two apart.
/// The most rows in one vector of running sums.
constexpr Index kLongestRun = Index{256} * kLanes;
/// So many columns share each load of a target.
constexpr int kWidth = 4;

HWY_INLINE double sum_lanes(Vec value) { return hn::GetLane(hn::SumOfLanes(kTag, value)); }

/// Adds a shifted `value` of X times a `weighted` target. Where that is 0, a mask may have left a NaN in X.
HWY_INLINE Vec add_product(Vec value, Vec weighted, Vec sum) {
  return hn::MulAdd(hn::IfThenZeroElse(weighted == hn::Zero(kTag), value), weighted, sum);
}

/// Rows without gaps that are shorter than a vector. kLanes of them fill d vectors, in a pattern that then repeats.
class ShortRows {
 public:
  ShortRows(Index d, const double* shifts) : d_(d) {
    for (Index at = 0; at < d * kLanes; ++at) {
      rows_[at] = at / d;
      shifts_[at] = shifts[at % d];
    }
  }

  /// Adds the products of the shifted columns with the first of `targets`.
  template <class T>
  void add(const T* x, Columns targets, double* sums) const {
    Vec totals[kLanes];
    LINREG_UNROLL for (Vec& total : totals) total = hn::Zero(kTag);
    for (Index i = 0; i < targets.rows; i += kLanes, x += d_ * kLanes) {
      const Vec y = hn::Load(kTag, targets.data + i);
      LINREG_UNROLL for (Index v = 0; v < kLanes - 1; ++v) {
        if (v >= d_) break;
        const Vec weighted = hn::TableLookupLanes(y, hn::SetTableIndices(kTag, rows_ + v * kLanes));
        const Vec value = load_as_double(kTag, x + v * kLanes) - hn::LoadU(kTag, shifts_ + v * kLanes);
        totals[v] = add_product(value, weighted, totals[v]);
      }
    }
    HWY_ALIGN double lanes[kLanes * kLanes];
    LINREG_UNROLL for (Index v = 0; v < kLanes; ++v) hn::Store(totals[v], kTag, lanes + v * kLanes);
    for (Index j = 0; j < d_; ++j) {
      double sum = 0;
      for (Index row = 0; row < kLanes; ++row) sum += lanes[row * d_ + j];
      sums[j] += sum;
    }
  }

 private:
  Index d_;
  std::int64_t rows_[kLanes * kLanes] = {};
  double shifts_[kLanes * kLanes] = {};
};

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
    const bool is_packed = !is_small_type(rows.x.type) && rows.x.col_stride == 1 && rows.x.row_stride == rows.x.cols;
    const bool suits = k_ <= kMostTargetsInPlace && !is_scaled_ && p_ > 1 && (is_packed || suits_in_place(rows.x));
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
      for (Index top = 0; top < end; top += kLongestRun) {
        Vec total = zero;
        Vec squares = zero;
        Vec nonzero = zero;
        for (Index i = top; i < std::min(end, top + kLongestRun); i += kLanes) {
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
    // Making a panel then costs a few hundredths of reading X.
    constexpr Index kValuesForRowOfPanel = 256;
    const Index d = p_ - 1;
    const Index affordable = round_up(rows.count() * d / kValuesForRowOfPanel, kRowGroup);
    const bool by_column = rows.x.row_stride == 1;
    const bool is_narrow = by_column ? d <= kMostStreams : d < kLanes;
    const Index height = is_narrow ? kShortBlock : std::clamp(affordable, kShortBlock, kLongBlock);
    Panel panel(std::min(rows.count(), height), 1 + k_);
    const Rows rest{rows.x.slice_cols(0, 0), rows.y, rows.weights, rows.masked};
    Frame as_given(1 + k_);
    as_given.weight_scale = frame_.weight_scale;
    std::optional<ShortRows> short_rows;
    if (!by_column && is_narrow) short_rows.emplace(d, &frame_.shift[1]);
    for (Index top = 0; top < rows.count(); top += panel.height()) {
      panel.load(rest, top, as_given);
      weigh_targets(panel, 1, rows.weighted());
      const T* const x = static_cast<const T*>(rows.x.data) + top * rows.x.row_stride;
      const Columns targets = panel.columns().from(1);
      if (by_column) {
        add_columns(x, rows.x.col_stride, targets);
      } else if (short_rows) {
        for (Index t = 0; t < k_; ++t) short_rows->add(x, targets.from(t), sums_of(t) + 1);
      } else {
        add_rows(x, rows.x.row_stride, targets);
      }
      sums_.end_panel();
    }
  }

  template <class T>
  void add_columns(const T* x, Index stride, Columns targets) {
    const Index d = p_ - 1;
    for (Index j = 0; j < d; j += kWidth) {
      const T* columns[kWidth];
      Vec shifts[kWidth];
      LINREG_UNROLL for (int c = 0; c < kWidth; ++c) {
        const Index column = std::min(j + c, d - 1);
        columns[c] = x + column * stride;
        shifts[c] = hn::Set(kTag, frame_.shift[1 + column]);
      }
      for (Index top = 0; top < targets.rows; top += kLongestRun) {
        const Index end = std::min(targets.rows, top + kLongestRun);
        for (Index t = 0; t < k_; ++t) {
          const double* const y = targets.column(t);
          Vec sums[kWidth];
          LINREG_UNROLL for (Vec& sum : sums) sum = hn::Zero(kTag);
          for (Index i = top; i < end; i += kLanes) {
            const Vec weighted = hn::Load(kTag, y + i);
            LINREG_UNROLL for (int c = 0; c < kWidth; ++c) sums[c] =
                add_product(load_as_double(kTag, columns[c] + i) - shifts[c], weighted, sums[c]);
          }
          LINREG_UNROLL for (int c = 0; c < kWidth; ++c) {
            if (j + c < d) sums_of(t)[1 + j + c] += sum_lanes(sums[c]);
          }
        }
      }
    }
  }

  /// A row from each of kLanes parts of the block at a time. The last vector of a row overlaps the one before it, whose
  /// lanes it leaves out.
  template <class T>
  void add_rows(const T* x, Index stride, Columns targets) {
    const Index d = p_ - 1;
    const double* const shifts = frame_.shift.data() + 1;
    const Index part = targets.rows / kLanes;
    for (Index i = 0; i < part; ++i, x += stride) {
      for (Index t = 0; t < k_; ++t) {
        double* const sums = sums_of(t) + 1;
        Vec weighted[kLanes];
        LINREG_UNROLL for (int r = 0; r < kLanes; ++r) weighted[r] = hn::Set(kTag, targets.column(t)[r * part + i]);
        for (Index j = 0; j < d; j += kLanes) {
          const Index at = std::min(j, d - kLanes);
          const Vec shift = hn::LoadU(kTag, shifts + at);
          Vec sum = hn::Zero(kTag);
          LINREG_UNROLL for (int r = 0; r < kLanes; ++r) sum =
              add_product(load_as_double(kTag, x + r * part * stride + at) - shift, weighted[r], sum);
          if (at < j) sum = hn::IfThenZeroElse(hn::FirstN(kTag, j - at), sum);
          hn::StoreU(hn::LoadU(kTag, sums + at) + sum, kTag, sums + at);
        }
      }
      if ((i + 1) * kLanes % kShortBlock == 0) sums_.end_panel();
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
