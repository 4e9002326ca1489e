// The gradient and the predictions for one target, on X where it lies. With so little arithmetic for each value,
// packing X would take longer than memory takes to deliver it.
#if defined(LINREG_CPU_IN_PLACE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_IN_PLACE_INL
#undef LINREG_CPU_IN_PLACE_INL
#else
#define LINREG_CPU_IN_PLACE_INL
#endif

#include <numeric>

#include "cpu/long_sums.hpp"
#include "cpu/prefetch.hpp"
#include "cpu/unpack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// A column-major block has its residuals in this many registers. The longer its runs, the faster memory delivers them.
inline constexpr int kBlockVectors = kLanes == 8 ? 20 : 12;
/// Rows are taken in blocks of this many.
inline constexpr Index kBlockRows = Index{kBlockVectors} * kLanes;

inline bool suits_in_place(const MatrixView& x) {
  return !is_small_type(x.type) && x.rows >= kLanes && (x.row_stride == 1 || (x.col_stride == 1 && x.cols >= kLanes));
}

/// Some rows stay in cache between X w and X^T S r. Each of the two fetches half of some later rows: memory falls a
/// fifth short of its rate if either asks for nothing.
///
/// Where the rows do not fill a block's last vector, it overlaps the one before it, with no weight for repeated rows.
template <class T, bool WithGradient, bool Masked = false>
class InPlace {
 public:
  /// `in_turn` rows are taken at a time, at most.
  InPlace(const Rows& rows, Index in_turn)
      : x_(rows.x),
        rest_{rows.x.slice_cols(0, 0), rows.y, rows.weights, Masked},
        by_column_(x_.row_stride == 1),
        width_(by_column_ ? x_.cols : round_up(x_.cols, kLanes)),
        in_strips_(by_column_ && width_ >= kFewestInStrips),
        w_(width_, 0.0),
        starts_(by_column_ ? width_ : 0),
        panel_(std::min(in_strips_ ? kStripRows : kBlockRows, round_up(in_turn, kRowGroup)), 2),
        prefetcher_(rest_, panel_.height(), panel_.height() / kLanes),
        sums_(WithGradient ? kTotals + (by_column_ ? kLanes : 1) * width_ : 0),
        answer_(WithGradient ? x_.cols + 3 : 0) {
    for (Index j = 0; j < x_.cols && by_column_; ++j)
      starts_[place(j)] = static_cast<const T*>(x_.data) + j * x_.col_stride;
  }

  /// As Backend::gradient, for some rows. Those from `next` on will be wanted after them.
  const std::vector<double>& gradient(std::span<const double> coefficients, Range range, Index next) {
    set_coefficients(coefficients);
    end_ = range.first + range.count;
    next_ = next;
    const Rows some = rest_.slice(0, end_);
    for (Index top = range.first; top < end_; top += panel_.height()) {
      panel_.load(some, top, frame_);
      const Index count = panel_.count();
      if (const Index whole = count / kLanes * kLanes; whole < count) {
        for (double* const column : {panel_.column(0), panel_.column(1), panel_.weights()}) {
          double* const last = column + whole;
          std::fill(last, std::copy_backward(last, column + count, last + kLanes), 0.0);
        }
      }
      run(top);
      sums_.end_panel();
    }
    const double* const totals = sums_.total().data();
    const auto lanes_at = [&](Index at) { return std::reduce(totals + at, totals + at + kLanes); };
    double* const slopes = &answer_[1];
    for (Index j = 0; j < x_.cols && by_column_; ++j) slopes[j] = lanes_at(kTotals + place(j) * kLanes);
    if (!by_column_) {
      std::copy_n(totals + kTotals + width_ - kLanes, kLanes, slopes + x_.cols - kLanes);
      std::copy_n(totals + kTotals, width_ - kLanes, slopes);
    }
    answer_[0] = lanes_at(0);
    slopes[x_.cols] = lanes_at(kLanes);
    slopes[x_.cols + 1] = lanes_at(Index{2} * kLanes);
    sums_.clear();
    return answer_;
  }

  /// As Backend::predict.
  bool predict(std::span<const double> coefficients, const OutputView& out) {
    set_coefficients(coefficients);
    bool finite = true;
    for (Index top = 0; top < x_.rows; top += panel_.height()) {
      run(top);
      const Index count = height_at(top);
      if (const Index rest = count % kLanes; rest > 0) {
        double* const last = panel_.column(0) + count - rest;
        std::copy(last + kLanes - rest, last + kLanes, last);
      }
      finite = unpack(panel_.columns(), out.slice_rows(top, count)) && finite;
    }
    return finite;
  }

 private:
  static constexpr Index kSize = sizeof(T);
  static constexpr Index kTotals = Index{3} * kLanes;  // The sums start with those of a Block.
  /// From so many columns on, a column-major X goes in strips of a few columns, which measured up to twice as fast.
  /// With AVX-512 (Zen 4 and 5), that is where a block and the one being fetched no longer fit the second cache. With
  /// AVX2 (Zen 3), blocks fall behind memory past 17 columns, and strips are fastest with runs of 8 KB.
  static constexpr Index kFewestInStrips = kLanes == 8 ? 2048 / kSize : 18;
  static constexpr Index kStripRows = (kLanes == 8 ? 2560 : 8192) / kSize / kBlockRows * kBlockRows;
  static constexpr int kStripWidth = 8;
  static constexpr Index kLongRowBytes = 32768;

  static constexpr Index lines_in(Index vectors) { return divide_up(vectors * kLanes * kSize, kLineBytes); }
  /// How many of some lines the first product fetches.
  static constexpr Index first_of(Index lines) { return divide_up(lines, WithGradient ? 2 : 1); }

  /// What happens to a block's rows between the two products.
  struct Block {
    double b;
    double* predictions;
    const double* y;
    const double* weights;  // Or null.
    Fetches fetches;
    Vec r = hn::Zero(kTag);  // The sums of s r, s r^2 and s.
    Vec squares = r;
    Vec weight = r;

    /// From X w to S r, for the rows from `i` on.
    HWY_INLINE Vec weigh(Vec product, Index i) {
      if constexpr (!WithGradient) {
        hn::Store(product + hn::Set(kTag, b), kTag, predictions + i);
        return product;
      }
      fetches.step();
      const Vec target = hn::Load(kTag, y + i);
      Vec residual = product + (hn::Set(kTag, b) - target);  // A large offset cancels before it can cost digits.
      Vec s = hn::Set(kTag, 1);
      if (weights != nullptr) {
        s = hn::Load(kTag, weights + i);
        // A row of weight zero may overflow r. Multiplying its values by zero lets only a NaN or an infinity show.
        residual = hn::IfThenElse(s > hn::Zero(kTag), residual, hn::Sqrt(s) * target);
      }
      const Vec weighted = s * residual;
      r += weighted;
      squares = hn::MulAdd(weighted, residual, squares);
      weight += s;
      return weighted;
    }
  };

  HWY_INLINE Block start_block(Index top) const {
    const double* const ones = height_at(top) % kLanes != 0 ? panel_.column(0) : nullptr;
    return {b_, panel_.column(0), panel_.column(1), rest_.weighted() ? panel_.weights() : ones,
            jumps_after(top) ? prefetcher_.at(next_) : prefetcher_.beyond(top)};
  }

  HWY_INLINE void end_block(const Block& block) {
    if constexpr (!WithGradient) return;
    add(block.r, sums_.data());
    add(block.squares, sums_.data() + kLanes);
    add(block.weight, sums_.data() + Index{2} * kLanes);
  }

  /// Clears the values of rows that a mask leaves out. `ones` are from the panel, in which those rows are clear.
  static HWY_INLINE Vec kept(Vec values, Vec ones) {
    return Masked ? hn::IfThenElseZero(ones > hn::Zero(kTag), values) : values;
  }

  static void add(Vec value, double* to) { hn::StoreU(hn::LoadU(kTag, to) + value, kTag, to); }

  void set_coefficients(std::span<const double> coefficients) {
    b_ = coefficients[0];
    const std::span slopes = coefficients.subspan(1);
    for (Index j = 0; j < x_.cols && by_column_; ++j) w_[place(j)] = slopes[j];
    if (by_column_) return;
    // Along a row too, the last vector overlaps the one before it, with zeros for the repeated coefficients.
    std::ranges::copy(slopes.first(width_ - kLanes), w_.begin());
    std::ranges::copy_backward(slopes.subspan(width_ - kLanes), w_.end());
  }

  /// When column j of a column-major X has its turn.
  [[nodiscard]] Index place(Index j) const {
    // Columns far apart come from both ends in turn. At a steady stride above 8 MB, Zen 5 reads up to 40% slower.
    if (std::abs(x_.col_stride) * kSize < Index{4} << 20) return j;
    return 2 * j < width_ ? 2 * j : 2 * (width_ - j) - 1;
  }

  [[nodiscard]] Index height_at(Index top) const { return std::min(panel_.height(), end_ - top); }
  /// Whether the rows that are wanted after this block lie elsewhere.
  [[nodiscard]] bool jumps_after(Index top) const { return next_ != end_ && top + panel_.height() >= end_; }

  void run(Index top) {
    if (!by_column_) return run_by_row(top);
    in_strips_ || height_at(top) < kBlockRows ? run_in_strips(top) : run_by_column(top);
  }

  /// kLanes rows at a time. Rows without gaps are fetched in the order of their addresses, which is faster.
  void run_by_row(Index top) {
    const Index stride = x_.row_stride;
    const Index last = x_.cols - kLanes;
    const Index width = width_;
    const double* const w = w_.data();
    const double* const ones = panel_.column(0);
    double* const sums = sums_.data() + (WithGradient ? kTotals : 0);
    const Index height = height_at(top);
    const Index usual_lead = round_up(divide_up(kLeastBytesAhead, x_.cols * kSize), kLanes);
    const Index ahead = (jumps_after(top) ? next_ - top : usual_lead) * stride * kSize;
    const bool dense = stride > 0 && stride <= width;
    const Index lines = dense ? lines_in(kLanes) : kLanes;
    const Index first_lines = first_of(lines);
    const Index next_line = dense ? kLineBytes : stride * kSize;
    // The hardware fetches such long rows by itself, and later ones would only push them out of the second cache.
    const Index pace = x_.cols * kSize < kLongRowBytes ? 1 : 0;
    const Index first_pace = pace * (dense ? first_lines * kLineBytes : kLanes * kSize);
    const Index second_pace = pace * (dense ? (lines - first_lines) * kLineBytes : kLanes * kSize);
    Block block = start_block(top);
    for (Index i = 0; i < height; i += kLanes) {
      const T* const rows = static_cast<const T*>(x_.data) + (top + std::min(i, height - kLanes)) * stride;
      Index later = address_of(rows) + ahead;
      Vec dots[kLanes];
      LINREG_UNROLL for (Vec& dot : dots) dot = hn::Zero(kTag);
      for (Index j = 0; j < width; j += kLanes, later += first_pace) {
        const T* const x = rows + std::min(j, last);
        const Vec coefficients = hn::LoadU(kTag, w + j);
        LINREG_UNROLL for (int r = 0; r < kLanes; ++r) {
          dots[r] = hn::MulAdd(load_as_double(kTag, x + r * stride), coefficients, dots[r]);
          if (r < first_lines) prefetch(later + r * next_line);
        }
      }
      HWY_ALIGN double weighted[kLanes];
      hn::Store(block.weigh(sum_each<kLanes>(dots), i), kTag, weighted);
      if (!dense) later = address_of(rows + first_lines * stride) + ahead;
      for (Index j = 0; WithGradient && j < width; j += kLanes, later += second_pace) {
        const T* const x = rows + std::min(j, last);
        Vec sum = hn::Zero(kTag);
        LINREG_UNROLL for (int r = 0; r < kLanes; ++r) {
          const Vec values = kept(load_as_double(kTag, x + r * stride), hn::Set(kTag, ones[i + r]));
          sum = hn::MulAdd(values, hn::Set(kTag, weighted[r]), sum);
          if (r < lines - first_lines) prefetch(later + r * next_line);
        }
        add(sum, sums + j);
      }
    }
    end_block(block);
  }

  void run_by_column(Index top) {
    constexpr Index kAhead = std::max<Index>(1024, kBlockRows * kSize);
    constexpr Index kLines = lines_in(kBlockVectors);
    constexpr Index kFirstLines = first_of(kLines);
    Vec r[kBlockVectors];
    LINREG_UNROLL for (Vec& part : r) part = hn::Zero(kTag);
    for (Index j = 0; j < width_; ++j) {
      const T* const x = starts_[j] + top;
      const Vec coefficient = hn::Set(kTag, w_[j]);
      LINREG_UNROLL for (Index v = 0; v < kBlockVectors; ++v) {
        r[v] = hn::MulAdd(load_as_double(kTag, x + v * kLanes), coefficient, r[v]);
        if (v < kFirstLines) prefetch(address_of(x) + kAhead + v * kLineBytes);
      }
    }
    Block block = start_block(top);
    LINREG_UNROLL for (Index v = 0; v < kBlockVectors; ++v) r[v] = block.weigh(r[v], v * kLanes);
    end_block(block);
    if constexpr (!WithGradient) return;
    double* sums = sums_.data() + kTotals;
    const double* const ones = panel_.column(0);
    for (const T* const start : starts_) {
      const T* const x = start + top;
      Vec sum[2] = {hn::Zero(kTag), hn::Zero(kTag)};
      LINREG_UNROLL for (Index v = 0; v < kBlockVectors; ++v) {
        const Vec values = kept(load_as_double(kTag, x + v * kLanes), hn::Load(kTag, ones + v * kLanes));
        sum[v % 2] = hn::MulAdd(values, r[v], sum[v % 2]);
        if (kFirstLines + v < kLines) prefetch(address_of(x) + kAhead + (kFirstLines + v) * kLineBytes);
      }
      add(sum[0] + sum[1], std::exchange(sums, sums + kLanes));
    }
  }

  /// The hardware prefetches a strip's runs. The second product starts with the columns that are still nearest in
  /// cache.
  void run_in_strips(Index top) {
    const Index height = height_at(top);
    const Index whole = width_ / kStripWidth * kStripWidth;
    HWY_ALIGN double r[kStripRows];
    std::fill_n(r, round_up(height, kLanes), 0.0);
    for (Index j = 0; j < whole; j += kStripWidth) add_strip<kStripWidth>(top, height, j, r);
    with_width<kStripWidth - 1>(width_ - whole, [&](auto rest) HWY_ATTR { add_strip<rest>(top, height, whole, r); });
    Block block = start_block(top);
    for (Index i = 0; i < height; i += kLanes) hn::Store(block.weigh(hn::Load(kTag, r + i), i), kTag, r + i);
    end_block(block);
    if constexpr (!WithGradient) return;
    with_width<kStripWidth - 1>(width_ - whole,
                                [&](auto rest) HWY_ATTR { multiply_strip<rest>(top, height, whole, r); });
    for (Index j = whole - kStripWidth; j >= 0; j -= kStripWidth) multiply_strip<kStripWidth>(top, height, j, r);
  }

  /// Adds the terms of Width columns from `left` on to r.
  template <int Width>
  void add_strip(Index top, Index height, Index left, double* HWY_RESTRICT r) const {
    const T* x[Width];
    Vec w[Width];
    LINREG_UNROLL for (int c = 0; c < Width; ++c) {
      x[c] = starts_[left + c] + top;
      w[c] = hn::Set(kTag, w_[left + c]);
    }
    for (Index i = 0; i < height; i += kLanes) {
      Vec sum = hn::Load(kTag, r + i);
      const Index row = std::min(i, height - kLanes);
      LINREG_UNROLL for (int c = 0; c < Width; ++c) sum = hn::MulAdd(load_as_double(kTag, x[c] + row), w[c], sum);
      hn::Store(sum, kTag, r + i);
    }
  }

  /// Adds the products of those columns with r to the sums.
  template <int Width>
  void multiply_strip(Index top, Index height, Index left, const double* r) {
    const double* const ones = panel_.column(0);
    const T* x[Width];
    Vec sums[Width];
    LINREG_UNROLL for (int c = 0; c < Width; ++c) {
      x[c] = starts_[left + c] + top;
      sums[c] = hn::Zero(kTag);
    }
    for (Index i = 0; i < height; i += kLanes) {
      const Vec weighted = hn::Load(kTag, r + i);
      const Index row = std::min(i, height - kLanes);
      LINREG_UNROLL for (int c = 0; c < Width; ++c) {
        sums[c] = hn::MulAdd(kept(load_as_double(kTag, x[c] + row), hn::Load(kTag, ones + i)), weighted, sums[c]);
      }
    }
    LINREG_UNROLL for (int c = 0; c < Width; ++c) add(sums[c], sums_.data() + kTotals + (left + c) * kLanes);
  }

  MatrixView x_;
  Rows rest_;
  bool by_column_;
  Index width_;
  bool in_strips_;
  Index end_ = x_.rows, next_ = end_;  // Of the rows in hand, and the first that is wanted after them.
  double b_ = 0;
  std::vector<double> w_;
  std::vector<const T*> starts_;  // Of the columns, if `by_column_`.
  Frame frame_{2};
  Panel panel_;  // Of y and the weights, or of the predictions.
  Prefetcher prefetcher_;
  LongSums sums_;
  std::vector<double> answer_;
};

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
