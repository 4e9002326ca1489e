// The passes that apply coefficients. Each reads a row once, for at most 4 d flops for each target. Bound by memory.
#include "base/huge_pages.hpp"
#include "base/parallel.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/passes.hpp"
#include "cpu/predict_one.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gradient.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/in_place-inl.hpp"
#include "cpu/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// Targets go kTile at a time while there are so many, and then one by one against this many columns.
constexpr int kLoneWidth = 8;
/// Very many targets go in groups, whose coefficients and sums stay in the second cache. Each group packs X again,
/// which costs little beside the products of the least number of targets.
constexpr Index kCachedCoefficients = Index{1} << 15;
constexpr Index kLeastGroup = 64;

/// Any rows of the problem, with a column for each target whether or not they have y.
class Residuals {
 public:
  /// `in_turn` rows are taken at a time, at most.
  Residuals(const Rows& rows, Index targets, Index in_turn, bool with_gradient)
      : rows_(rows),
        p_(rows.predictors()),
        k_(targets),
        tiled_(k_ / kTile * kTile),
        tiles_(divide_up(p_, kTile)),
        lones_(divide_up(p_, kLoneWidth)),
        lone_start_(tiled_ / kTile * tiles_ * kTileSize),
        squares_start_(lone_start_ + (k_ - tiled_) * lones_ * kLoneWidth),
        frame_(rows.columns()),
        panel_(panel_height(in_turn, p_ + k_, 8192, runs_along_rows(rows.x) ? 32 : 64), p_ + k_),
        prefetcher_(rows, std::min(in_turn, panel_.height()), steps(with_gradient)),
        sums_(with_gradient ? squares_start_ + (k_ + 1) * kLanes : 0) {}

  /// As Backend::gradient, for some rows. Those from `next` on will be wanted after them.
  const std::vector<double>& gradient(std::span<const double> coefficients, Range range, Index next) {
    const auto [top, count] = range;
    const Rows some = rows_.slice(top, count);
    if (rows_.weighted() && rows_.y.cols > 0) coefficients = shift_by_intercepts(coefficients);
    sums_.clear();
    for (Index first = 0; first < count; first += panel_.height()) {
      Fetches fetches = first + panel_.height() < count ? prefetcher_.beyond(top + first) : prefetcher_.at(next);
      const Columns z = subtract(some, first, coefficients, fetches);
      double* to = sums_.data();
      for (Index t = 0; t < tiled_; t += kTile) {
        for (Index j = 0; j < p_; j += kTile, to += kTileSize) add_products<kTile, kTile>(z, j, p_ + t, to, fetches);
      }
      for (Index t = tiled_; t < k_; ++t) {
        for (Index j = 0; j < p_; j += kLoneWidth, to += kLoneWidth)
          add_products<kLoneWidth, 1>(z, j, p_ + t, to, fetches);
      }
      for (Index t = 0; t < k_; ++t, to += kLanes) add_products<1, 1>(z, p_ + t, p_ + t, to);
      add_products<1, 1>(z, 0, 0, to);
      sums_.end_panel();
    }

    const std::vector<double>& totals = sums_.total();
    answer_.resize(k_ * (p_ + 2));
    for (Index t = 0; t < k_; ++t) {
      double* const to = &answer_[t * (p_ + 2)];
      for (Index tile = 0; tile < tiles_ && t < tiled_; ++tile) {
        const double* const from = &totals[(t / kTile * tiles_ + tile) * kTileSize + t % kTile * kTile];
        for (Index j = 0; j < std::min<Index>(kTile, p_ - tile * kTile); ++j) to[tile * kTile + j] = 0 - from[j];
      }
      for (Index j = 0; j < p_ && t >= tiled_; ++j)
        to[j] = 0 - totals[lone_start_ + (t - tiled_) * lones_ * kLoneWidth + j];
      to[p_] = totals[squares_start_ + t * kLanes];
      to[p_ + 1] = totals[squares_start_ + k_ * kLanes];
    }
    return answer_;
  }

  /// As Backend::predict.
  bool predict(std::span<const double> coefficients, const OutputView& out) {
    std::vector<double> negated(coefficients.size());
    std::ranges::transform(coefficients, negated.begin(), std::negate());
    bool finite = true;
    for (Index first = 0; first < rows_.count(); first += panel_.height()) {
      Fetches fetches = prefetcher_.beyond(first);
      const Columns z = subtract(rows_, first, negated, fetches);
      finite = unpack(z.from(p_), out.slice_rows(first, panel_.count())) && finite;
    }
    return finite;
  }

 private:
  [[nodiscard]] Index steps(bool with_gradient) const {
    const Index products = with_gradient ? tiled_ / kTile * tiles_ + (k_ - tiled_) * lones_ : 0;
    return calls_for(k_) * p_ * panel_.height() / kRowGroup + products * panel_.height() / kLanes;
  }

  /// A large intercept must cancel against y before the weight rounds either. Returns the coefficients without it.
  std::span<const double> shift_by_intercepts(std::span<const double> coefficients) {
    slopes_.assign(coefficients.begin(), coefficients.end());
    for (Index t = 0; t < k_; ++t) frame_.shift[p_ + t] = std::exchange(slopes_[t * p_], 0);
    return slopes_;
  }

  /// Leaves y - [1 X] c in the targets' columns.
  HWY_INLINE Columns subtract(const Rows& rows, Index first, std::span<const double> c, Fetches& fetches) {
    panel_.load_weighted(rows, first, frame_);
    subtract_all(panel_.columns(), Always{p_}, {c.data(), 1, p_}, p_, k_, fetches);
    return panel_.columns();
  }

  Rows rows_;
  Index p_, k_;
  Index tiled_, tiles_, lones_;       // Targets that go in tiles; tiles in a row; and loops for each other target.
  Index lone_start_, squares_start_;  // In the sums.
  Frame frame_;
  Panel panel_;
  Prefetcher prefetcher_;
  LongSums sums_;
  std::vector<double> slopes_, answer_;
};

/// Returns `use(kernel)` for the gradient kernel that suits the rows, which takes `in_turn` of them at a time.
template <class Use>
auto with_gradient_kernel(const Rows& rows, Index targets, Index in_turn, Use use) {
  // Short runs of a column are scattered over memory, and only a packed panel fetches them in time.
  const bool is_scattered = in_turn < rows.count() && !runs_along_rows(rows.x);
  if (targets > 1 || !suits_in_place(rows.x.slice_rows(0, in_turn)) || is_scattered)
    return use(Residuals(rows, targets, in_turn, true));
  return with_float_type(rows.x.type, [&]<class T>(T) {
    return rows.masked ? use(InPlace<T, true, true>(rows, in_turn)) : use(InPlace<T, true>(rows, in_turn));
  });
}

std::vector<double> gradient_of_share(const Rows& rows, std::span<const double> coefficients) {
  const Index n = rows.count();
  return with_gradient_kernel(rows, std::ssize(coefficients) / rows.predictors(), n, [&](auto&& kernel) {
    return kernel.gradient(coefficients, {0, n}, n);
  });
}

bool predict_share(const Rows& rows, std::span<const double> coefficients, const OutputView& out) {
  if (suits_predict_one(rows.x, out)) return cpu::predict_one(rows.x, coefficients, out);
  if (out.cols > 1 || !suits_in_place(rows.x))
    return Residuals(rows, out.cols, rows.count(), false).predict(coefficients, out);
  return with_float_type(rows.x.type,
                         [&]<class T>(T) { return InPlace<T, false>(rows, rows.count()).predict(coefficients, out); });
}

int threads_for(const Rows& rows, std::span<const double> coefficients, int threads) {
  return useful_threads(rows, 1 + static_cast<double>(coefficients.size()) / static_cast<double>(4 * rows.predictors()),
                        threads);
}

}  // namespace

std::vector<double> gradient(const Rows& rows, std::span<const double> coefficients, int threads) {
  const auto of_targets = [&](const Rows& some, std::span<const double> own) {
    return sum_shares(some, threads_for(some, own, threads),
                      [&](const Rows& share) { return gradient_of_share(share, own); });
  };
  const Index p = rows.predictors();
  const Index k = std::ssize(coefficients) / p;
  const Index group = round_up(std::max(kLeastGroup, kCachedCoefficients / p), kTile);
  if (k < 2 * group) return of_targets(rows, coefficients);
  std::vector<double> sums = room_for(k * (p + 2));
  for (Index first = 0; first < k; first += group) {
    const Index count = std::min(group, k - first);
    Rows some = rows;
    if (rows.y.cols > 0) some.y = rows.y.slice_cols(first, count);
    const std::vector<double> more = of_targets(some, coefficients.subspan(first * p, count * p));
    sums.insert(sums.end(), more.begin(), more.end());
  }
  return sums;
}

void take_steps(const Rows& rows, const Batches& batches, std::span<double> coefficients, int threads) {
  const Index p = rows.predictors();
  const Index size = std::min(batches.size, rows.count());
  const auto step_by = [&](auto gradient_of) {
    for (std::size_t i = 0; i < batches.order.size(); ++i) {
      const auto [range, step] = batches.at(batches.order[i], rows.count());
      const Index next = batches.order[std::min(i + 1, batches.order.size() - 1)] * batches.size;
      step.apply_all(coefficients, gradient_of(range, next), p);
    }
  };
  if (size >= 8 * kBlockRows || threads_for(rows.slice(0, size), coefficients, threads) > 1) {
    return step_by([&](Range range, Index /*next*/) {
      return gradient(rows.slice(range.first, range.count), coefficients, threads);
    });
  }
  // Short batches share one set of buffers, and each fetches the next.
  with_gradient_kernel(rows, std::ssize(coefficients) / p, size, [&](auto&& kernel) {
    step_by([&](Range range, Index next) { return std::span(kernel.gradient(coefficients, range, next)); });
  });
}

bool predict(const MatrixView& x, std::span<const double> coefficients, const OutputView& out, int threads) {
  const Rows rows{x, {}, {}};
  const auto finite = map_shares(rows, threads_for(rows, coefficients, threads), [&](const Rows& share, Index first) {
    return static_cast<int>(predict_share(share, coefficients, out.slice_rows(first, share.count())));
  });
  return std::ranges::min(finite) == 1;
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(gradient);
HWY_EXPORT(take_steps);
HWY_EXPORT(predict);

std::vector<double> gradient(const Rows& rows, std::span<const double> coefficients, int threads) {
  return HWY_DYNAMIC_DISPATCH(gradient)(rows, coefficients, threads);
}

void take_steps(const Rows& rows, const Batches& batches, std::span<double> coefficients, int threads) {
  HWY_DYNAMIC_DISPATCH(take_steps)(rows, batches, coefficients, threads);
}

bool predict(const MatrixView& x, std::span<const double> coefficients, const OutputView& out, int threads) {
  return HWY_DYNAMIC_DISPATCH(predict)(x, coefficients, out, threads);
}

}  // namespace linreg::cpu
#endif
