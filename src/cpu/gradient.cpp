// The passes that apply coefficients. Each reads a row once, for at most 4 d flops for each target. Bound by memory.
#include "cpu/long_sums.hpp"
#include "cpu/parallel.hpp"
#include "cpu/passes.hpp"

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

/// Fills `out` from columns that lie `stride` apart. Returns whether all that it wrote is finite.
bool write_negated(const double* from, Index stride, const OutputView& out) {
  return with_element_type(out.type, [&](auto type) {
    using T = decltype(type);
    const bool by_row = runs_along_rows(out);
    const Index length = by_row ? out.cols : out.rows;
    const Index step = by_row ? stride : 1;
    const Index out_step = by_row ? out.col_stride : out.row_stride;
    int bad = 0;
    for (Index line = 0; line < (by_row ? out.rows : out.cols); ++line) {
      const double* const values = from + line * (by_row ? 1 : stride);
      T* const to = static_cast<T*>(out.writable()) + line * (by_row ? out.row_stride : out.col_stride);
      for (Index i = 0; i < length; ++i) {
        const auto value = static_cast<T>(0 - values[i * step]);
        to[i * out_step] = value;
        bad |= static_cast<int>(!std::isfinite(value));
      }
    }
    return bad == 0;
  });
}

/// The rows, with a column for each target whether or not they have y.
class Residuals {
 public:
  Residuals(const Rows& rows, std::span<const double> coefficients)
      : rows_(rows),
        c_(coefficients.data()),
        p_(rows.predictors()),
        k_(std::ssize(coefficients) / p_),
        tiled_(k_ / kTile * kTile),
        frame_(rows.columns()),
        panel_(panel_height(rows.count(), p_ + k_, 4096, runs_along_rows(rows.x) ? 32 : 64), p_ + k_),
        prefetcher_(rows, panel_.height()) {}

  /// As Backend::gradient.
  std::vector<double> gradient() {
    const Index tiles = divide_up(p_, kTile);
    const Index lones = divide_up(p_, kLoneWidth);
    const Index loops = tiled_ / kTile * tiles + (k_ - tiled_) * lones;
    const Index tile_size = sums_size(kTile, kTile);
    const Index lone_start = tiled_ / kTile * tiles * tile_size;
    const Index squares_start = lone_start + (k_ - tiled_) * lones * kLoneWidth;
    LongSums sums(squares_start + (k_ + 1) * kLanes);
    for (Index first = 0; first < rows_.count(); first += panel_.height()) {
      load_negated(first, loops);
      double* to = sums.data();
      for (Index t = 0; t < tiled_; t += kTile) {
        for (Index j = 0; j < p_; j += kTile, to += tile_size) {
          add_products<kTile, kTile>(panel_, j, p_ + t, to, prefetcher_.take_share());
        }
      }
      for (Index t = tiled_; t < k_; ++t) {
        for (Index j = 0; j < p_; j += kLoneWidth, to += kLoneWidth) {
          add_products<kLoneWidth, 1>(panel_, j, p_ + t, to, prefetcher_.take_share());
        }
      }
      for (Index t = 0; t < k_; ++t, to += kLanes) add_products<1, 1>(panel_, p_ + t, p_ + t, to);
      add_products<1, 1>(panel_, 0, 0, to);
      sums.end_panel();
    }

    const std::vector<double> totals = sums.finish();
    std::vector<double> answer;
    answer.reserve(k_ * (p_ + 2));
    for (Index t = 0; t < k_; ++t) {
      for (Index j = 0; j < p_; ++j) {
        answer.push_back(0 -
                         totals[t < tiled_ ? (t / kTile * tiles + j / kTile) * tile_size + t % kTile * kTile + j % kTile
                                           : lone_start + (t - tiled_) * lones * kLoneWidth + j]);
      }
      answer.push_back(totals[squares_start + t * kLanes]);
      answer.push_back(totals[squares_start + k_ * kLanes]);
    }
    return answer;
  }

  /// As Backend::predict.
  bool predict(const OutputView& out) {
    bool finite = true;
    for (Index first = 0; first < rows_.count(); first += panel_.height()) {
      load_negated(first, 0);
      finite = write_negated(panel_.column(p_), panel_.stride(), out.slice_rows(first, panel_.count())) && finite;
    }
    return finite;
  }

 private:
  /// Leaves -r in the targets' columns, and some of the next panel for `later_loops` of add_products to fetch.
  void load_negated(Index first, Index later_loops) {
    panel_.load_weighted(rows_, first, frame_);
    const Index loops = tiled_ / kTile + k_ - tiled_;
    // A loop here has about as many steps as `weight` of the later ones.
    const Index weight = divide_up(p_, 4);
    prefetcher_.advance(loops * weight + later_loops, panel_.height() / kLanes);
    for (Index t = 0; t < tiled_; t += kTile) {
      subtract_combinations<kTile>(panel_, p_, {c_ + t * p_, 1, p_}, p_ + t, prefetcher_.take_share(weight));
    }
    for (Index t = tiled_; t < k_; ++t) {
      subtract_combinations<1>(panel_, p_, {c_ + t * p_, 1, p_}, p_ + t, prefetcher_.take_share(weight));
    }
  }

  const Rows& rows_;
  const double* c_;
  Index p_, k_, tiled_;
  Frame frame_;
  Panel panel_;
  Prefetcher prefetcher_;
};

/// How many of the rows to take in place. The rest are packed.
template <class T>
Index rows_in_place(const Rows& rows, std::span<const double> coefficients) {
  const Index height = InPlace<T>::height(rows.x);
  const bool suits = std::ssize(coefficients) == rows.predictors() && InPlace<T>::suits(rows);
  return suits && rows.count() >= 4 * height ? rows.count() / height * height : 0;
}

template <class T>
std::vector<double> gradient_of_share(const Rows& rows, std::span<const double> coefficients) {
  const Index whole = rows_in_place<T>(rows, coefficients);
  std::vector<double> sums = Residuals(rows.slice(whole, rows.count() - whole), coefficients).gradient();
  if (whole == 0) return sums;
  std::ranges::transform(sums, InPlace<T>(rows.slice(0, whole), coefficients).gradient(), sums.begin(), std::plus());
  return sums;
}

template <class T>
bool predict_share(const Rows& rows, std::span<const double> coefficients, const OutputView& out) {
  const Index whole = rows_in_place<T>(rows, coefficients);
  const Index rest = rows.count() - whole;
  bool finite = Residuals(rows.slice(whole, rest), coefficients).predict(out.slice_rows(whole, rest));
  if (whole == 0) return finite;
  InPlace<T>(rows.slice(0, whole), coefficients).predict([&](Index top, Index count, const double* values) {
    finite = write_negated(values, 0, out.slice_rows(top, count)) && finite;
  });
  return finite;
}

int threads_for(const Rows& rows, std::span<const double> coefficients, int threads) {
  return useful_threads(rows, 1 + static_cast<double>(coefficients.size()) / static_cast<double>(4 * rows.predictors()),
                        threads);
}

}  // namespace

std::vector<double> gradient(const Rows& rows, std::span<const double> coefficients, int threads) {
  return sum_shares(rows, threads_for(rows, coefficients, threads), [&](const Rows& share) {
    return (rows.x.type == ElementType::f32 ? gradient_of_share<float> : gradient_of_share<double>)(share,
                                                                                                    coefficients);
  });
}

bool predict(const MatrixView& x, std::span<const double> coefficients, const OutputView& out, int threads) {
  const Rows rows{x, {}, {}};
  const auto finite = map_shares(rows, threads_for(rows, coefficients, threads), [&](const Rows& share, Index first) {
    const auto typed = x.type == ElementType::f32 ? predict_share<float> : predict_share<double>;
    return static_cast<int>(typed(share, coefficients, out.slice_rows(first, share.count())));
  });
  return std::ranges::min(finite) == 1;
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(gradient);
HWY_EXPORT(predict);

std::vector<double> gradient(const Rows& rows, std::span<const double> coefficients, int threads) {
  return HWY_DYNAMIC_DISPATCH(gradient)(rows, coefficients, threads);
}

bool predict(const MatrixView& x, std::span<const double> coefficients, const OutputView& out, int threads) {
  return HWY_DYNAMIC_DISPATCH(predict)(x, coefficients, out, threads);
}

}  // namespace linreg::cpu
#endif
