// A fit is linear in its target. So a group with many targets is fitted once for each column of the identity, and all
// its targets come from one product with those unit fits. Vectors run along the targets.
#if defined(LINREG_CPU_UNIT_FITS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_UNIT_FITS_INL
#undef LINREG_CPU_UNIT_FITS_INL
#else
#define LINREG_CPU_UNIT_FITS_INL
#endif

#include "backend/small_fit.hpp"
#include "cpu/tiles-inl.hpp"
#include "cpu/unpack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// Predictors are counted as in Z, with the intercept first.
struct UnitFits {
  explicit UnitFits(Index predictors) : peaks(predictors), lengths(predictors) {}

  /// For each predictor, a column with the negated fit for each row. Rows of weight zero have zeros.
  std::vector<double> negated;
  std::vector<double> peaks;  ///< No more than each predictor's largest magnitude.
  /// A fit meets the contract if its largest term is at least this times the sum of two lengths: that of the weighted
  /// target, and that of the coefficients times `lengths`.
  double least_share = 0;
  std::vector<double> lengths;
};

class UnitFitCombiner {
 public:
  explicit UnitFitCombiner(const SmallFit& fit)
      : fit_(fit),
        p_(1 + fit.d),
        panel_(panel_height(fit.k, p_ + kRowsInTurn, kCombinedBytes, kRowGroup), p_ + kMeasures + kRowsInTurn),
        ones_(kRowsInTurn, 1.0),
        zeros_(kRowsInTurn, 0.0) {}

  /// Writes the coefficients and intercepts of a group that has some weight. Returns whether all meet the contract.
  HWY_NOINLINE bool combine(const Rows& rows, const UnitFits& units, double* record) {
    const MatrixView y = rows.y;
    const MatrixView turned{y.data, y.type, y.memory, y.cols, y.rows, y.col_stride, y.row_stride};
    const Index n = rows.count();
    for (Index first = 0; first < fit_.k; first += panel_.height()) {
      const Index count = std::min(panel_.height(), fit_.k - first);
      std::fill(panel_.column(0), panel_.column(p_ + kMeasures), 0.0);
      bool needs_shift = fit_.intercept;
      for (Index top = 0; top < n; top += kRowsInTurn) {
        const Index depth = std::min(kRowsInTurn, n - top);
        const Columns z = panel_.load_at(p_ + kMeasures, turned.slice_rows(first, count).slice_cols(top, depth),
                                         ones_.data(), zeros_.data());
        for (Index i = 0; i < depth; ++i) {
          const double weight = rows.weighted() ? element(rows.weights, top + i, 0) : 1;
          double* const values = z.column(p_ + kMeasures + i);
          if (weight > 0 && std::exchange(needs_shift, false)) std::copy_n(values, z.rows, z.column(p_ + kShift));
          if (weight > 0) shift_and_measure(z, weight, values);
          if (rows.leaves_out(weight)) std::fill_n(values, z.rows, 0.0);
        }
        subtract_all(z, Always{depth}, {&units.negated[top], 1, n, p_ + kMeasures}, 0, p_);
      }
      const Columns z = panel_.columns();
      if (!finish(z, units) || !unpack(z, column(record + fit_.intercepts() + first, count))) return false;
      if (!unpack(z.from(1), row_major(record + first * fit_.d, count, fit_.d))) return false;
    }
    return true;
  }

 private:
  /// The panel's columns are the fits, then these for each target, and then up to kRowsInTurn rows of Y. An intercept
  /// takes up the first value, so that no offset costs digits.
  enum : Index { kShift, kSquares, kPeak, kMeasures };
  static constexpr Index kRowsInTurn = 16;
  static constexpr Index kCombinedBytes = 32768;

  void shift_and_measure(Columns z, double weight, double* values) const {
    const double* const shifts = z.column(p_ + kShift);
    double* const squares = z.column(p_ + kSquares);
    double* const peaks = z.column(p_ + kPeak);
    for (Index t = 0; t < z.rows; t += kLanes) {
      const Vec given = hn::Load(kTag, values + t);
      const Vec value = given - hn::Load(kTag, shifts + t);
      hn::Store(value, kTag, values + t);
      hn::Store(hn::MulAdd(hn::Set(kTag, weight) * value, value, hn::Load(kTag, squares + t)), kTag, squares + t);
      hn::Store(hn::Max(hn::Abs(given), hn::Load(kTag, peaks + t)), kTag, peaks + t);
    }
  }

  /// Gives the intercepts their shifts back, and judges the fits.
  [[nodiscard]] bool finish(Columns z, const UnitFits& units) const {
    for (Index t = 0; t < z.rows; t += kLanes) {
      const auto at = [&](Index j) { return hn::Load(kTag, z.column(j) + t); };
      hn::Store(at(0) + at(p_ + kShift), kTag, z.column(0) + t);
      const Vec peak = at(p_ + kPeak);
      Vec largest = hn::Max(peak, hn::Abs(at(0)));
      Vec squares = hn::Zero(kTag);
      for (Index j = 1; j < p_; ++j) {
        largest = hn::Max(largest, hn::Abs(at(j)) * hn::Set(kTag, units.peaks[j]));
        const Vec scaled = at(j) * hn::Set(kTag, units.lengths[j]);
        squares = hn::MulAdd(scaled, scaled, squares);
      }
      const Vec least = hn::Set(kTag, units.least_share) * (hn::Sqrt(at(p_ + kSquares)) + hn::Sqrt(squares));
      const auto has_squares = hn::Or(peak == hn::Zero(kTag), peak >= hn::Set(kTag, 1 / kMagnitudeRange));
      if (!hn::AllTrue(kTag, hn::And(has_squares, least <= largest))) return false;
    }
    return true;
  }

  const SmallFit& fit_;
  Index p_;
  Panel panel_;
  std::vector<double> ones_, zeros_;
};

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
