// The passes of backend/projection.hpp. Each reads each row once, for up to 2 p (width + models) flops. Bound by
// arithmetic.
#include <numeric>

#include "base/parallel.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/passes.hpp"
#include "cpu/series.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/project.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/triangle-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// How many of its p rows matter, up to each column of a matrix. A triangular one needs only half the work.
std::vector<Index> depths_of(const MatrixRef& matrix) {
  std::vector<Index> depths;
  for (Index j = 0, depth = 0; j < matrix.cols; ++j) {
    for (Index i = depth; i < matrix.rows; ++i) depth = matrix(i, j) != 0 ? i + 1 : depth;
    depths.push_back(depth);
  }
  return depths;
}

int threads_for(const Rows& rows, const Projection& projection, int threads) {
  return useful_threads(rows, 1 + static_cast<double>(projection.width()) / 8, threads);
}

/// The panel holds Z, then -q, a scratch copy of it, -g and r.
class Projector {
 public:
  Projector(const Rows& rows, const Projection& projection)
      : rows_(rows),
        projection_(projection),
        p_(rows.predictors()),
        k_(projection.targets),
        width_(projection.width()),
        variants_(projection.variants()),
        models_(projection.models()),
        q_(rows.columns()),
        scratch_(q_ + width_),
        g_(scratch_ + width_),
        r_(g_ + variants_),
        panel_(panel_height(rows.count(), r_ + models_, 24576, std::clamp<Index>(p_, 64, 128)), r_ + models_),
        depths_(depths_of(projection.basis)),
        prefetcher_(rows, panel_.height(),
                    std::reduce(depths_.begin(), depths_.end()) / kTile * panel_.height() / kRowGroup) {}

  template <class Output>
  bool write(const Output& output, const MatrixView& out) {
    bool finite = true;
    for_each_panel({.needs_g = true, .clears_weightless = false}, [&](Index first) {
      for (Index column = 0; column < out.cols; ++column) {
        for (Index i = 0; i < panel_.count(); ++i) {
          const auto r = [&](Index c) { return panel_.column(r_ + c)[i]; };
          const auto g = [&](Index v) { return -panel_.column(g_ + v)[i]; };
          const double value = output(column, weights()[i], r, g);
          const bool fits = store(out, first + i, column, value) || std::isnan(value);
          finite = finite && fits && std::isfinite(r(column % k_)) && weights()[i] >= 0;
        }
      }
    });
    return finite;
  }

  std::vector<double> meat(int leverage_power) {
    const std::vector<Tile> tiles = list_tiles(width_, width_);
    std::vector<LongSums> sums(k_, LongSums(std::ssize(tiles) * kTileSize));
    for_each_panel({.needs_g = leverage_power > 0}, [&](Index /*first*/) {
      for (Index t = 0; t < k_; ++t) {
        scale_by_scores(t, leverage_power);
        multiply(panel_.columns(), scratch_, tiles, sums[t]);
      }
    });
    // `place` appends the diagonal, which the next target then overwrites.
    std::vector<double> squares((k_ * width_ + 1) * width_);
    for (Index t = 0; t < k_; ++t) place(tiles, sums[t].finish(), width_, width_, &squares[t * width_ * width_]);
    squares.resize(k_ * width_ * width_);
    return squares;
  }

  /// These rows start at the first of the `cuts`. Writes the sums of each run, which end with that of the weights.
  void runs(std::span<const Index> cuts, double* to) {
    const Index size = k_ * width_ + 1;
    std::size_t run = 0;
    for_each_panel({.needs_g = false}, [&](Index first) {
      const Index top = cuts[0] + first;
      while (cuts[run + 1] <= top) ++run;
      const auto add = [&](const double* columns, Index count, Index place) {
        for (std::size_t at = run; cuts[at] < top + panel_.count(); ++at) {
          const Index start = std::max(Index{0}, cuts[at] - top);
          const Index end = std::min(panel_.count(), cuts[at + 1] - top);
          double* const sums = to + at * size + place;
          const double* column = columns;
          for (Index j = 0; j < count; ++j, column += panel_.stride())
            sums[j] += std::reduce(column + start, column + end);
        }
      };
      for (Index t = 0; t < k_; ++t) {
        scale_by_scores(t, 0);
        add(panel_.column(scratch_), width_, t * width_);
      }
      add(weights(), 1, size - 1);
    });
  }

  void scores(const MatrixRef& out) {
    for_each_panel({.needs_g = false}, [&](Index first) {
      const double* const s = weights();
      for (Index t = 0; t < k_; ++t) {
        double* const r = panel_.column(r_ + t);
        for (Index i = 0, end = panel_.padded(); i < end && rows_.weighted(); i += kLanes)
          hn::Store(hn::Load(kTag, r + i) * hn::Sqrt(hn::Load(kTag, s + i)), kTag, panel_.column(scratch_) + i);
        std::copy_n(rows_.weighted() ? panel_.column(scratch_) : r, panel_.count(), &out(first, k_ * width_ + t));
        scale_by_scores(t, 0);
        for (Index j = 0; j < width_; ++j)
          std::copy_n(panel_.column(scratch_ + j), panel_.count(), &out(first, t * width_ + j));
      }
    });
  }

  LeftOutErrors left_out(Index offset) {
    LeftOutErrors result;
    LongSums sums(models_);
    double* const s = panel_.column(scratch_);
    std::vector<double> terms(panel_.height());
    for_each_panel({.needs_g = true}, [&](Index first) {
      const Index count = panel_.count();
      for (Index i = 0; i < count; ++i) {
        const bool pivotal = is_pivotal(weights()[i], -panel_.column(g_)[i]);
        if (pivotal) result.pivotal.push_back(offset + first + i);
        s[i] = pivotal ? 0 : weights()[i];
      }
      for (Index c = 0; c < models_; ++c) {
        const double* const r = panel_.column(r_ + c);
        const double* const g = panel_.column(g_ + c / k_);
        for (Index i = 0; i < count; ++i) terms[i] = left_out_square(s[i], r[i], -g[i]);
        sums.data()[c] += std::reduce(terms.begin(), terms.begin() + count);
      }
      sums.end_panel();
    });
    result.sums = sums.finish();
    return result;
  }

 private:
  [[nodiscard]] const double* weights() const { return rows_.weighted() ? panel_.weights() : panel_.column(0); }

  struct Steps {
    bool needs_g;
    bool clears_weightless = true;  // In sums, a row of weight zero must not count even if it overflows.
  };

  /// Finds q, g and r for each panel, and then calls `visit` with the number of its first row.
  template <class F>
  void for_each_panel(Steps steps, F visit) {
    const auto depth = [&](Index j) { return depths_[j]; };
    for (Index first = 0; first < rows_.count(); first += panel_.height()) {
      panel_.load(rows_, first, projection_.frame);
      if (rows_.weighted() && steps.clears_weightless) panel_.clear_weightless_rows();
      const Columns z = panel_.columns();
      subtract_all(z, depth, {projection_.basis.data, 1, p_}, q_, width_, prefetcher_.beyond(first));
      for (Index c = 0; c < models_ && rows_.y.cols > 0; ++c)
        std::copy_n(z.column(p_ + c % k_), z.rows, z.column(r_ + c));
      subtract_all(z, Always{p_}, {projection_.coefficients.data, 1, p_}, r_, models_);
      for (Index j = 0; j < width_ && steps.needs_g; ++j) multiply_columns(q_ + j, z.column(q_ + j), scratch_ + j);
      if (steps.needs_g) subtract_all(z, Always{width_}, {projection_.gains.data, 1, width_, scratch_}, g_, variants_);
      visit(first);
    }
  }

  void multiply_columns(Index from, const double* by, Index to) const {
    const double* const in = panel_.column(from);
    double* const out = panel_.column(to);
    for (Index i = 0, end = panel_.padded(); i < end; i += kLanes)
      hn::Store(hn::Load(kTag, in + i) * hn::Load(kTag, by + i), kTag, out + i);
  }

  /// Leaves q times the target's score in the scratch columns. It spends the target's r.
  void scale_by_scores(Index t, int leverage_power) const {
    double* const r = panel_.column(r_ + t);
    const double* const g = panel_.column(g_);
    const double* const s = weights();
    for (Index i = 0, end = panel_.padded(); i < end; ++i) r[i] = -robust_score(s[i], r[i], -g[i], leverage_power);
    for (Index j = 0; j < width_; ++j) multiply_columns(q_ + j, r, scratch_ + j);
  }

  const Rows& rows_;
  const Projection& projection_;
  Index p_, k_, width_, variants_, models_;
  Index q_, scratch_, g_, r_;
  Panel panel_;
  std::vector<Index> depths_;  // Of the basis.
  Prefetcher prefetcher_;
};

}  // namespace

bool write_rows(const Rows& rows, const Projection& projection, const RowOutput& output, const OutputView& out,
                int threads) {
  const auto write = [&](const Rows& share, Index first) -> int {
    const MatrixView part = out.slice_rows(first, share.count());
    return std::visit([&](const auto& kind) { return Projector(share, projection).write(kind, part); }, output);
  };
  return std::ranges::all_of(map_shares(rows, threads_for(rows, projection, threads), write), std::identity());
}

std::vector<double> robust_meat(const Rows& rows, const Projection& projection, int leverage_power, int threads) {
  // Each thread sums squares of its own, which must stay smaller than its rows.
  const Index parts =
      std::clamp<Index>(rows.count() / (2 * projection.width()), 1, threads_for(rows, projection, threads));
  return sum_shares(rows, static_cast<int>(parts),
                    [&](const Rows& share) { return Projector(share, projection).meat(leverage_power); });
}

void run_scores(const Rows& rows, const Projection& projection, std::span<const Index> cuts, const MatrixRef& sums,
                int threads) {
  const int parts = threads_for(rows, projection, threads);
  const auto first_run = [&](Index part) {
    return std::ranges::lower_bound(cuts, rows.count() * part / parts) - cuts.begin();
  };
  for_each_part(parts, [&](int part) {
    const Index first = first_run(part);
    const Index last = first_run(part + 1);
    const Rows share = rows.slice(cuts[first], cuts[last] - cuts[first]);
    Projector(share, projection).runs(cuts.subspan(first, last - first + 1), sums.data + first * sums.rows);
  });
}

void row_scores(const Rows& rows, const Projection& projection, const MatrixRef& scores, int threads) {
  map_shares(rows, threads_for(rows, projection, threads), [&](const Rows& share, Index first) {
    Projector(share, projection).scores(scores.block(first, 0, share.count(), scores.cols));
    return 0;
  });
}

LeftOutErrors leave_one_out(const Rows& rows, const Projection& projection, int threads) {
  const auto score = [&](const Rows& share, Index first) { return Projector(share, projection).left_out(first); };
  LeftOutErrors all;
  for (const LeftOutErrors& part : map_shares(rows, threads_for(rows, projection, threads), score)) all.merge(part);
  return all;
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(write_rows);
HWY_EXPORT(robust_meat);
HWY_EXPORT(run_scores);
HWY_EXPORT(row_scores);
HWY_EXPORT(leave_one_out);

bool write_rows(const Rows& rows, const Projection& projection, const RowOutput& output, const OutputView& out,
                int threads) {
  return HWY_DYNAMIC_DISPATCH(write_rows)(rows, projection, output, out, threads);
}

std::vector<double> robust_meat(const Rows& rows, const Projection& projection, int leverage_power, int threads) {
  return HWY_DYNAMIC_DISPATCH(robust_meat)(rows, projection, leverage_power, threads);
}

void run_scores(const Rows& rows, const Projection& projection, std::span<const Index> cuts, const MatrixRef& sums,
                int threads) {
  HWY_DYNAMIC_DISPATCH(run_scores)(rows, projection, cuts, sums, threads);
}

void row_scores(const Rows& rows, const Projection& projection, const MatrixRef& scores, int threads) {
  HWY_DYNAMIC_DISPATCH(row_scores)(rows, projection, scores, threads);
}

LeftOutErrors leave_one_out(const Rows& rows, const Projection& projection, int threads) {
  return HWY_DYNAMIC_DISPATCH(leave_one_out)(rows, projection, threads);
}

}  // namespace linreg::cpu
#endif
