// The rows of tiny groups, one group in each lane of a vector, and what their values show of each column.
#if defined(LINREG_CPU_LANE_ROWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_LANE_ROWS_INL
#undef LINREG_CPU_LANE_ROWS_INL
#else
#define LINREG_CPU_LANE_ROWS_INL
#endif

#include <hwy/aligned_allocator.h>

#include "backend/small_fit.hpp"
#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

using Lanes = hn::Mask<Tag>;

HWY_INLINE Vec all_lanes(double value) { return hn::Set(kTag, value); }
HWY_INLINE Lanes lanes_if(bool condition) { return hn::FirstN(kTag, condition ? kLanes : 0); }
template <class... More>
HWY_INLINE Lanes all_of(Lanes first, More... more) {
  ((first = hn::And(first, more)), ...);
  return first;
}

/// Each lane holds those rows of its group that have weight, and then repeats the last with weight zero. So neither the
/// other lanes' lengths nor their values change a bit of its answer.
class LaneRows {
 public:
  struct Column {
    /// What was subtracted from the values, with no rounding. It is zero unless they lie within a factor of two, so
    /// what is left of an offset is never large beside their range.
    Vec shift;
    Vec peak;       ///< The largest magnitude.
    Vec bits;       ///< The union of the values' bits.
    Lanes is_flat;  ///< Whether the shift left only zeros.
  };

  LaneRows(const Rows& rows, bool intercept)
      : rows_(rows),
        m_(static_cast<int>(rows.columns())),
        intercept_(intercept),
        values_(hwy::AllocateAligned<double>(kPitch * m_ * kLanes)) {
    if (!values_) throw std::bad_alloc();
  }

  /// Takes a group for each lane. None is empty.
  void load(const std::array<Range, kLanes>& groups) {
    height_ = static_cast<int>(std::ranges::max(groups, {}, &Range::count).count);
    for (int lane = 0; lane < kLanes; ++lane) load_lane(lane, groups[lane]);
    for (int j = 1; j < m_; ++j) describe_and_shift(j);
  }

  [[nodiscard]] int height() const { return height_; }
  [[nodiscard]] Vec weight(int i) const { return hn::Load(kTag, place(i, 0)); }
  /// Of a column of [X Y], counted as in Z, less its shift.
  [[nodiscard]] Vec value(int i, int j) const { return hn::Load(kTag, place(i, j)); }
  [[nodiscard]] Vec original(int i, int j) const { return value(i, j) + columns_[j].shift; }
  [[nodiscard]] const Column& column(int j) const { return columns_[j]; }

  /// Whether a column's values have more significant bits than so many.
  [[nodiscard]] Lanes has_more_bits(int j, int count) const {
    const Vec beyond =
        hn::And(columns_[j].bits, all_lanes(std::bit_cast<double>((std::uint64_t{1} << (53 - count)) - 1)));
    return hn::Or(beyond, all_lanes(1)) > all_lanes(1);
  }

  [[nodiscard]] Lanes is_whole(int j) const {
    Lanes all = lanes_if(true);
    for (int i = 0; i < height_; ++i) all = all_of(all, hn::Round(original(i, j)) == original(i, j));
    return all;
  }

  /// Where ColumnDigits::rounding may be that of f32.
  [[nodiscard]] Lanes may_be_single(int j) const {
    const Lanes fills = hn::AndNot(has_more_bits(j, 24), has_more_bits(j, kMostUnroundedSingleBits));
    if (hn::AllFalse(kTag, fills)) return fills;
    return hn::AndNot(all_of(is_whole(j), columns_[j].peak <= all_lanes(0x1p24)), fills);
  }

  /// Where it is that of f32, with room to spare for a sample of the rows: few of the values are short.
  [[nodiscard]] Lanes is_single(int j) const {
    const Lanes may_be = may_be_single(j);
    if (hn::AllFalse(kTag, may_be)) return may_be;
    const Vec fraction_bits = all_lanes(std::bit_cast<double>((std::uint64_t{1} << 52) - 1));
    Vec lead = hn::Zero(kTag);  // Of the long values over three times the short ones.
    for (int i = 0; i < height_; ++i) {
      const Vec significand = hn::Or(hn::And(original(i, j), fraction_bits), all_lanes(0x1p23));
      const auto leaves_rest = [&](double divisor) {
        return hn::Abs(significand - hn::Round(significand * all_lanes(1 / divisor)) * all_lanes(divisor)) >
               hn::Zero(kTag);
      };
      const Lanes counts = all_of(weight(i) > hn::Zero(kTag), hn::Abs(original(i, j)) > hn::Zero(kTag));
      lead += hn::IfThenElseZero(
          counts, hn::IfThenElse(all_of(leaves_rest(256), leaves_rest(125)), all_lanes(1), all_lanes(-3)));
    }
    return all_of(may_be, lead >= hn::Zero(kTag));
  }

 private:
  /// The vectors from one column to the next. A power of two would put all columns in the same sets of the cache.
  static constexpr Index kPitch = kMostLaneRows + 13;

  [[nodiscard]] double* place(int i, int j) const { return &values_[(j * kPitch + i) * kLanes]; }

  /// A group with a bad weight, or with no weight at all, gets weights of NaN, which spoil its answer.
  void load_lane(int lane, Range group) {
    Index chosen[kMostLaneRows];
    int count = 0;
    bool is_good = true;
    for (Index row = group.first; row < group.first + group.count; ++row) {
      const double weight = rows_.weighted() ? element(rows_.weights, row, 0) : 1;
      if (weight > 0) {
        place(count, 0)[lane] = weight;
        chosen[count++] = row;
      } else {
        is_good = is_good && weight == 0 && (rows_.leaves_out(weight) || is_finite(row));
      }
    }
    for (int i = count; i < height_; ++i) {
      place(i, 0)[lane] = 0;
      chosen[i] = count > 0 ? chosen[count - 1] : group.first;
    }
    if (!is_good || count == 0) place(0, 0)[lane] = kUnknown;

    double* to = place(0, 1) + lane;
    for (const MatrixView* view : {&rows_.x, &rows_.y}) {
      if (is_small_type(view->type)) {
        to = load_small(*view, chosen, to);
        continue;
      }
      with_float_type(view->type, [&](auto type) {
        const Index stride = view->row_stride;
        for (Index j = 0; j < view->cols; ++j, to += kPitch * kLanes) {
          const auto* const from = static_cast<const decltype(type)*>(view->data) + j * view->col_stride;
          for (Index i = 0; i < height_; ++i) to[i * kLanes] = from[chosen[i] * stride];
        }
      });
    }
  }

  /// Returns the place of the next column. Inlined, it would add half to the time that the solvers take to compile.
  HWY_NOINLINE double* load_small(const MatrixView& view, const Index* chosen, double* to) const {
    for (Index j = 0; j < view.cols; ++j, to += kPitch * kLanes) {
      for (Index i = 0; i < height_; ++i) to[i * kLanes] = element(view, chosen[i], j);
    }
    return to;
  }

  [[nodiscard]] bool is_finite(Index row) const {
    for (const MatrixView* view : {&rows_.x, &rows_.y}) {
      for (Index j = 0; j < view->cols; ++j) {
        if (!std::isfinite(element(*view, row, j))) return false;
      }
    }
    return true;
  }

  void describe_and_shift(int j) {
    Vec low = value(0, j);
    Vec high = low;
    Vec bits = low;
    for (int i = 1; i < height_; ++i) {
      low = hn::Min(low, value(i, j));
      high = hn::Max(high, value(i, j));
      bits = hn::Or(bits, value(i, j));
    }
    // The difference of two numbers within a factor of two is exact (Sterbenz, 1974).
    const Lanes shifts = all_of(lanes_if(intercept_), high - low <= hn::Min(hn::Abs(low), hn::Abs(high)));
    const Vec shift = hn::IfThenElseZero(shifts, value(0, j));
    columns_[j] = {shift, hn::Max(hn::Abs(low), hn::Abs(high)), bits, all_of(low == shift, high == shift)};
    for (int i = 0; i < height_; ++i) hn::Store(value(i, j) - shift, kTag, place(i, j));
  }

  Column columns_[kMostLaneColumns];
  Rows rows_;
  int m_;
  bool intercept_;
  int height_ = 0;
  hwy::AlignedFreeUniquePtr<double[]> values_;
};

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
