// The rank rule's test of a relation row by row (solve/row_test.hpp), for a group in each lane. Wherever it is simpler
// than that test it allows less, so a relation that holds here holds there.
#if defined(LINREG_CPU_LANE_ROW_TEST_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_LANE_ROW_TEST_INL
#undef LINREG_CPU_LANE_ROW_TEST_INL
#else
#define LINREG_CPU_LANE_ROW_TEST_INL
#endif

#include "cpu/double_double-inl.hpp"
#include "cpu/lane_rows-inl.hpp"
#include "cpu/sorting_network.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// A relation is confirmed here only within this share of each of the rule's bounds. Nearer than that, the last digits
/// of another computation might decide otherwise.
inline constexpr double kShareOfBounds = 0.9;

class LaneRowTest {
 public:
  /// For the columns of X, counted as in Z. `sizes` are their weighted lengths, and `weight` is the sum of the weights.
  LaneRowTest(const LaneRows& rows, int p, const Vec* sizes, Vec weight) : rows_(rows), p_(p), sizes_(sizes) {
    for (int j = 1; j < p; ++j) describe(j, sizes[j] / hn::Sqrt(weight));
  }

  /// The least that a column was rounded.
  [[nodiscard]] Vec rounding(int j) const { return roundings_[j]; }

  struct Verdict {
    Lanes holds;
    Vec residual;  ///< Its weighted length.
  };

  /// Tests that v[0] plus the sum of v[j] times the shifted columns is zero.
  [[nodiscard]] Verdict check(const DoubleDoubles* v) const {
    Vec shares[kMostLaneColumns];
    Vec least = hn::Zero(kTag);
    Vec largest = hn::Zero(kTag);
    for (int j = 1; j < p_; ++j) {
      shares[j] = hn::Abs(v[j].high) * roundings_[j];
      least += hn::Abs(v[j].high) * least_errors_[j];
      largest = hn::Max(largest, shares[j] * sizes_[j]);
    }
    Vec terms = hn::Zero(kTag);
    for (int j = 1; j < p_; ++j)
      terms += hn::IfThenElseZero(shares[j] * sizes_[j] >= all_lanes(kLeastCountedShare) * largest, all_lanes(1));
    const Vec most = all_lanes(kShareOfBounds * kMostBackwardError) * hn::Sqrt(terms);

    Lanes holds = lanes_if(true);
    Vec squares = hn::Zero(kTag);
    for (int i = 0; i < rows_.height(); ++i) {
      DoubleDoubles sum = v[0];
      Vec allowed = least;
      for (int j = 1; j < p_; ++j) {
        sum = plus(sum, times(rows_.value(i, j), v[j]));
        allowed += shares[j] * hn::Abs(rows_.original(i, j));
      }
      holds = all_of(holds, hn::Abs(rounded(sum)) <= most * allowed);
      squares += rows_.weight(i) * rounded(sum) * rounded(sum);
    }
    return {holds, hn::Sqrt(squares)};
  }

 private:
  /// The value that so large a `share` of the others lie below, among those that are finite; or minus infinity.
  /// It sorts them.
  [[nodiscard]] HWY_NOINLINE Vec quantile(Vec* values, double share) const {
    for_each_exchange(rows_.height(), [&](int low, int high) {
      const Vec least = hn::Min(values[low], values[high]);
      values[high] = hn::Max(values[low], values[high]);
      values[low] = least;
    });
    Vec count = hn::Zero(kTag);
    for (int i = 0; i < rows_.height(); ++i) count += hn::IfThenElseZero(values[i] < all_lanes(INFINITY), all_lanes(1));
    const Vec place = (count - all_lanes(1)) * all_lanes(share);
    Vec found = all_lanes(-INFINITY);
    for (int i = 0; i < rows_.height(); ++i) found = hn::IfThenElse(all_lanes(i) <= place, values[i], found);
    return found;
  }

  /// Twice the lower quartile of the values' distances from `centre` that are not zero.
  [[nodiscard]] Vec ordinary_distance(const Vec* values, Vec centre) const {
    Vec distances[kMostLaneRows];
    for (int i = 0; i < rows_.height(); ++i)
      distances[i] = hn::IfThenElse(values[i] == centre, all_lanes(INFINITY), hn::Abs(values[i] - centre));
    return all_lanes(2) * hn::Max(quantile(distances, 0.25), hn::Zero(kTag));
  }

  /// As RowTest::column, but values count as exact unless they were clearly rounded.
  void describe(int j, Vec typical) {
    Vec values[kMostLaneRows];
    Vec least = typical;
    for (int i = 0; i < rows_.height(); ++i) {
      const Vec value = rows_.original(i, j);
      values[i] = hn::IfThenElse(rows_.weight(i) > hn::Zero(kTag), value, all_lanes(INFINITY));
      least = hn::IfThenElse(value == hn::Zero(kTag), least, hn::Min(least, hn::Abs(value)));
    }
    const Lanes is_single = rows_.is_single(j);
    const Lanes is_rounded =
        hn::Or(is_single, hn::AndNot(rows_.is_whole(j), rows_.has_more_bits(j, kMostUnroundedBits)));
    const Vec median = quantile(values, 0.5);
    const Vec spread = hn::Min(ordinary_distance(values, hn::Zero(kTag)), ordinary_distance(values, median));
    roundings_[j] = hn::IfThenElse(is_single, all_lanes(kSingleRounding),
                                   hn::IfThenElse(is_rounded, all_lanes(kRoundoff), all_lanes(kExactRounding)));
    const Vec share = hn::Max(roundings_[j], all_lanes(kPeakOverMean * kFactorNoise));
    least_errors_[j] = hn::Max(hn::IfThenElseZero(is_rounded, share * spread), all_lanes(kConstantError) * least);
  }

  Vec roundings_[kMostLaneColumns], least_errors_[kMostLaneColumns];
  const LaneRows& rows_;
  int p_;
  const Vec* sizes_;
};

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
