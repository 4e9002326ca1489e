// The pass of backend/ridge_path.hpp. It reads each row once, for 2 w (p + r k) flops, where r is the rank of the
// filters in their bands: about 9, or the number of penalties if that is less. Bound by arithmetic.
#include "backend/ridge_path.hpp"

#include "base/parallel.hpp"
#include "cpu/filter_bands.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/passes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ridge_path.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// The basis and the models stream past a panel, so its height sets the arithmetic for each of their values.
constexpr Index kPanelRows = 128;
/// So many columns of a panel stay in the second cache: of Z while it meets the basis, and of errors.
constexpr Index kCachedWidth = 256;

/// The panel holds Z, then -q, then a factor on each row's error for each penalty, and then for a group of targets
/// their y, their errors and their products with a band's shapes.
class PathScorer {
 public:
  PathScorer(const Rows& rows, const RidgePath& path, const std::vector<FilterBand>& bands)
      : rows_(rows),
        path_(path),
        bands_(bands),
        p_(rows.predictors()),
        penalties_(path.penalties()),
        group_(std::min(path.targets(), round_up(divide_up(kCachedWidth / 2, penalties_), kTile))),
        factors_(p_ + path.width()),
        y_(factors_ + penalties_ + kTile),
        errors_(y_ + group_),
        parts_(errors_ + group_ * penalties_ + kTile),
        panel_(panel_height(rows.count(), 1, 0, kPanelRows), parts_ + group_ * most_mixed(bands) + kTile),
        ones_(path.width(), 1.0),
        tile_(kTile * path.width()),
        weights_(panel_.height()) {}

  PathErrors run() {
    PathErrors found;
    LongSums sums(penalties_ * path_.targets());
    for (Index first = 0; first < rows_.count(); first += panel_.height()) {
      const Index q = project(first);
      found.magnification += find_factors(q);
      for (Index t = 0; t < path_.targets(); t += group_) {
        const Index count = std::min(group_, path_.targets() - t);
        start_errors(first, t, count);
        subtract_filtered(q, &path_.products(0, t), count, errors_);
        for (Index c = 0; c < count * penalties_; ++c)
          sums.data()[c % penalties_ * path_.targets() + t + c / penalties_] += squared_errors(c);
      }
      sums.end_panel();
    }
    found.sums = sums.finish();
    return found;
  }

 private:
  static Index most_mixed(const std::vector<FilterBand>& bands) {
    Index most = 0;
    for (const FilterBand& band : bands) most = std::max(most, band.mixtures.empty() ? 0 : band.rank);
    return most;
  }

  [[nodiscard]] bool is_dual() const { return path_.kind == RidgePath::Kind::dual; }

  /// Loads a panel, and returns the first column of -q, or of q if there is no y.
  Index project(Index first) {
    panel_.load({rows_.x, {}, rows_.weights, rows_.masked}, first, path_.frame);
    if (rows_.weighted()) panel_.clear_weightless_rows();
    std::copy_n(rows_.weighted() ? panel_.weights() : panel_.column(0), panel_.padded(), weights_.begin());
    if (is_dual()) return 1;
    const Index step = divide_up(p_, divide_up(p_, kCachedWidth));
    for (Index j = 0; j < p_; j += step)
      subtract_all(panel_.columns(), Always{std::min(step, p_ - j)}, {&path_.basis(j, 0), 1, p_, j}, p_, path_.width());
    return p_;
  }

  /// Each is the root of the row's weight over its divisor. Returns the panel's part of PathErrors::magnification.
  double find_factors(Index q) {
    const Columns z = panel_.columns();
    const Index squares = is_dual() ? p_ : 0;  // Whichever columns do not hold q.
    for (Index j = 0; j < path_.width(); ++j) {
      for (Index i = 0; i < z.rows; i += kLanes) {
        const Vec value = hn::Load(kTag, z.column(q + j) + i);
        hn::Store(value * value, kTag, z.column(squares + j) + i);
      }
    }
    subtract_filtered(squares, ones_.data(), 1, factors_);
    double magnification = 0;
    for (Index i = 0; i < z.rows; ++i) {
      const double s = weights_[i];
      const double root = std::sqrt(s);
      for (Index l = 0; l < penalties_; ++l) {
        double& factor = z.column(factors_ + l)[i];
        const double inverse = s == 0 ? 0 : 1 / divisor_of(path_.kind, s, -factor);
        if (l == 0) magnification += inverse * inverse;
        factor = root * inverse;
      }
    }
    return magnification;
  }

  /// Sets the errors to -y, since q is negated too. A row of weight zero may hold anything, and is cleared.
  void start_errors(Index first, Index target, Index count) {
    const Columns z = panel_.columns();
    if (is_dual()) return std::fill(z.column(errors_), z.column(errors_ + count * penalties_), 0.0);
    panel_.load_at(y_, rows_.y.slice_rows(first, panel_.count()).slice_cols(target, count),
                   &path_.frame.scale[p_ + target], &path_.frame.shift[p_ + target]);
    for (Index t = 0; t < count; ++t) {
      for (Index i = 0; i < z.rows; i += kLanes) {
        const Vec y = hn::IfThenZeroElse(hn::LoadU(kTag, &weights_[i]) == hn::Zero(kTag),
                                         hn::Neg(hn::Load(kTag, z.column(y_ + t) + i)));
        for (Index l = 0; l < penalties_; ++l) hn::Store(y, kTag, z.column(errors_ + t * penalties_ + l) + i);
      }
    }
  }

  /// For `count` columns of `products`, and each penalty: takes the columns at `from`, times filters and products, away
  /// from a column at `to`.
  void subtract_filtered(Index from, const double* products, Index count, Index to) {
    const Columns z = panel_.columns();
    for (const FilterBand& band : bands_) {
      if (band.mixtures.empty()) {
        subtract_shaped(band, 1, from, products, count, to);
        continue;
      }
      std::fill(z.column(parts_), z.column(parts_ + round_up(count * band.rank, kTile)), 0.0);
      subtract_shaped(band, -1, from, products, count, parts_);
      for (Index t = 0; t < count; ++t) {
        subtract_all(z, Always{band.rank}, {band.mixtures.data(), 1, band.rank, parts_ + t * band.rank},
                     to + t * penalties_, penalties_);
      }
    }
  }

  /// The same for one band's shapes, times a sign. The coefficients are made a tile at a time, and the last tile is
  /// padded with zeros.
  void subtract_shaped(const FilterBand& band, double sign, Index from, const double* products, Index count, Index to) {
    const Index length = band.count;
    for (Index first = 0; first < count * band.rank; first += kTile) {
      for (Index c = first; c < first + kTile; ++c) {
        const double factor = c < count * band.rank ? sign : 0;
        const double* const shape = &band.shapes[c % band.rank * length];
        const double* const product = products + std::min(c / band.rank, count - 1) * path_.width() + band.first;
        double* const out = &tile_[(c - first) * length];
        for (Index j = 0; j < length; ++j) out[j] = factor * shape[j] * product[j];
      }
      subtract_combinations<kTile>(panel_.columns(), length, {tile_.data(), 1, length, from + band.first}, to + first);
    }
  }

  [[nodiscard]] double squared_errors(Index c) const {
    const double* const errors = panel_.column(errors_ + c);
    const double* const factors = panel_.column(factors_ + c % penalties_);
    Vec sums[2] = {hn::Zero(kTag), hn::Zero(kTag)};
    for (Index i = 0, end = panel_.padded(); i < end;) {
      LINREG_UNROLL for (Vec& sum : sums) {
        const Vec error = hn::Load(kTag, errors + i) * hn::Load(kTag, factors + i);
        sum = hn::MulAdd(error, error, sum);
        i += kLanes;
      }
    }
    return hn::GetLane(hn::SumOfLanes(kTag, sums[0] + sums[1]));
  }

  const Rows& rows_;
  const RidgePath& path_;
  const std::vector<FilterBand>& bands_;
  Index p_, penalties_, group_;
  Index factors_, y_, errors_, parts_;
  Panel panel_;
  std::vector<double> ones_, tile_, weights_;
};

}  // namespace

PathErrors score_share(const Rows& rows, const RidgePath& path, const std::vector<FilterBand>& bands) {
  return PathScorer(rows, path, bands).run();
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(score_share);

PathErrors score_path(const Rows& rows, const RidgePath& path, int threads) {
  const std::vector<FilterBand> bands = split_into_bands(path.filters, path.kind != RidgePath::Kind::dual);
  const auto score = [&](const Rows& share, Index /*first*/) {
    return HWY_DYNAMIC_DISPATCH(score_share)(share, path, bands);
  };
  PathErrors all;
  for (const PathErrors& part :
       map_shares(rows, useful_threads(rows, static_cast<double>(path.width()) / 8, threads), score))
    all.merge(part);
  return all;
}

}  // namespace linreg::cpu
#endif
