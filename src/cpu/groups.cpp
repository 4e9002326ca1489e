// Small groups, each summed and solved by one thread, in buffers that the thread allocates once. Tiny ones share
// vectors.
#include <atomic>
#include <optional>

#include "backend/small_fit.hpp"
#include "base/parallel.hpp"
#include "cpu/passes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/groups.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/lane_fit-inl.hpp"
#include "cpu/triangle-inl.hpp"
#include "cpu/unit_fits-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// Past this many columns, `fit` is faster than an explicit inverse, and needs less memory.
constexpr Index kWidest = 256;
/// A larger group is faster with its rows along the vectors, and goes to a lane only if it is hard. With AVX-512,
/// lanes won at 40 x 3 and 38 x 8, and lost at 76 x 3, 48 x 6 and 24 x 14.
constexpr Index kMostTinyRows = Index{5} * kLanes;
constexpr Index kMostTinyColumns = kLanes + 2;

/// Unit fits repay their cost from so many targets, and as many as there are columns.
constexpr int kLeastTargetsForUnitFits = 8;
/// They are read again for each panel of targets, so a group with more of their values than this is left to others.
constexpr Index kMostUnitValues = Index{1} << 17;

Rows without_targets(Rows rows) {
  rows.y = rows.y.slice_cols(0, 0);
  return rows;
}

SmallFit without_targets(SmallFit fit) {
  fit.k = 0;
  return fit;
}

class Worker {
 public:
  Worker(const Rows& rows, const SmallFit& fit)
      : fit_(fit),
        m_(rows.columns()),
        frame_(m_),
        panel_(panel_height(rows.count(), m_, 16384, 128), m_),
        tiles_(list_tiles(rows.predictors(), m_)),
        prefetcher_(rows, panel_.height(), std::ssize(tiles_) * panel_.height() / kLanes),
        sums_(std::ssize(tiles_) * kTileSize),
        gram_((m_ + 1) * m_),
        scratch_(fit.scratch_size()) {}

  /// `top` is the number of the group's first row among all.
  bool solve(const Rows& rows, Index top, double* record) { return solver_of(rows, top, record).has_value(); }

  /// The same, but it returns what solved the group. That is valid until the next call.
  [[gnu::flatten]] std::optional<SmallSolver<OneThread>> solver_of(const Rows& rows, Index top, double* record) {
    if (rows.count() <= fit_.d) return std::nullopt;
    if (fit_.intercept) choose_shift(rows);
    CountedRows counted{rows.weighted() ? 0 : static_cast<double>(rows.count())};
    sums_.clear();
    for (Index first = 0; first < rows.count(); first += panel_.height()) {
      panel_.load_weighted(rows, first, frame_);
      for (Index i = 0; rows.weighted() && i < panel_.count(); ++i) counted.add(panel_.weights()[i]);
      multiply(panel_.columns(), 0, tiles_, sums_, prefetcher_.beyond(top + first));
    }
    place(tiles_, sums_.total(), m_, m_, gram_.data());
    record[fit_.rows()] = static_cast<double>(rows.count());
    SmallSolver<OneThread> solver(fit_, gram_.data(), frame_.shift.data(), scratch_.data());
    return solver.solve(counted, record) ? std::optional(solver) : std::nullopt;
  }

  /// That of the last group.
  [[nodiscard]] const Frame& frame() const { return frame_; }

 private:
  void choose_shift(const Rows& rows) {
    Index chosen[SmallFit::kShiftRows];
    for (Index i = 0; i < SmallFit::kShiftRows; ++i) chosen[i] = SmallFit::shift_row(rows, 0, rows.count(), i);
    double* shift = &frame_.shift[1];
    for (const MatrixView* view : {&rows.x, &rows.y}) {
      for (Index j = 0; j < view->cols; ++j, ++shift) {
        *shift = 0;
        for (const Index row : chosen) *shift += element(*view, row, j) / SmallFit::kShiftRows;
      }
    }
  }

  const SmallFit& fit_;
  Index m_;
  Frame frame_;
  Panel panel_;
  std::vector<Tile> tiles_;
  Prefetcher prefetcher_;
  LongSums sums_;
  std::vector<double> gram_, scratch_;
};

/// Solves X once, and then all targets by its unit fits. It finds no statistics.
class ManyTargetWorker {
 public:
  ManyTargetWorker(const Rows& rows, const SmallFit& fit)
      : fit_(fit),
        of_x_(without_targets(fit)),
        p_(rows.predictors()),
        worker_(without_targets(rows), of_x_),
        panel_(panel_height(rows.count(), p_, 8192, kRowGroup), 2 * p_),
        map_(p_ * p_),
        units_(p_),
        combiner_(fit) {}

  static bool serves(const SmallFit& fit) {
    return !fit.statistics && fit.d < kWidest && fit.k >= std::max(kLeastTargetsForUnitFits, fit.d);
  }
  [[nodiscard]] bool takes(Range rows) const { return rows.count * p_ <= kMostUnitValues; }

  /// As Worker::solve.
  HWY_NOINLINE bool solve(const Rows& rows, Index top, double* record) {
    const Rows x = without_targets(rows);
    // A record without targets is the end of one with them.
    const auto solver = worker_.solver_of(x, top, record + fit_.rank());
    if (!solver) return false;
    solver->write_map(map_.data());
    units_.least_share = solver->sensitivity() / kSafeError;
    for (int j = 1; j < p_; ++j) {
      units_.peaks[j] = solver->root_mean_square(j);
      units_.lengths[j] = solver->length(j);
    }
    const Index n = rows.count();
    units_.negated.resize(n * p_);
    for (Index first = 0; first < n; first += panel_.height()) {
      panel_.load_weighted(x, first, worker_.frame());
      const Columns z = panel_.columns();
      subtract_all(z, Always{p_}, {map_.data(), 1, p_}, p_, p_);
      for (Index j = 0; j < p_; ++j) {
        std::transform(z.column(0), z.column(0) + panel_.count(), z.column(p_ + j), &units_.negated[j * n + first],
                       std::multiplies());
      }
    }
    return combiner_.combine(rows, units_, record);
  }

 private:
  const SmallFit& fit_;
  SmallFit of_x_;
  Index p_;
  Worker worker_;
  Panel panel_;
  std::vector<double> map_;
  UnitFits units_;
  UnitFitCombiner combiner_;
};

/// Collects tiny groups until there is one for each lane. Targets that the lanes have no room for go by unit fits.
class LaneWorker {
 public:
  /// Marks each group that it solves in `solved`.
  LaneWorker(const Rows& rows, const SmallFit& fit, const OutputView& records, char* solved)
      : given_(rows),
        fit_(fit),
        in_lanes_(has_room(fit) ? fit : without_targets(fit)),
        rows_(has_room(fit) ? rows : without_targets(rows), fit.intercept),
        records_(records),
        solved_(solved),
        prefetcher_(rows, kFetchedRows, fetches_of(rows)),
        fetches_(has_room(fit) ? fetches_of(rows) : 0) {
    if (!has_room(fit)) combiner_.emplace(fit);
  }

  static bool takes(Range rows) { return rows.count > 0 && rows.count <= kMostLaneRows; }

  void add(Index group, Range rows) {
    // The rows of the next vector of groups arrive while this one is solved.
    fetched_ = std::max(fetched_, rows.first + rows.count * kLanes);
    for (; fetched_ < rows.first + rows.count * (kLanes + 1); fetched_ += kFetchedRows) {
      Fetches fetches = prefetcher_.at(fetched_);
      for (Index step = 0; step < fetches_; ++step) fetches.step();
    }
    groups_[count_] = group;
    ranges_[count_++] = rows;
    if (count_ == kLanes) flush();
  }

  [[gnu::flatten, gnu::noinline]] void flush() {
    if (count_ == 0) return;
    std::fill(ranges_.begin() + count_, ranges_.end(), ranges_[0]);
    rows_.load(ranges_);
    if (combiner_ || !solve<Vec>()) solve_hard();
    count_ = 0;
  }

 private:
  static constexpr Index kFetchedRows = 32;
  static bool has_room(const SmallFit& fit) { return 1 + fit.d + fit.k <= kMostLaneColumns; }
  static Index fetches_of(const Rows& rows) {
    return kFetchedRows * rows.columns() * Index{sizeof(double)} / kLineBytes;
  }

  /// Inlining all of this too would gain little, and double the time to compile.
  [[gnu::noinline]] void solve_hard() { solve<DoubleDoubles>(); }

  /// Writes the records that are still missing, where it can. Returns whether none is left.
  template <class Real>
  bool solve() {
    Vec record[kMostLaneColumns * kMostLaneColumns / 4 + 3];
    HWY_ALIGN double is_solved[kLanes];
    LaneFit<Real> lanes(rows_, in_lanes_);
    hn::Store(hn::IfThenElseZero(lanes.solve(record), all_lanes(1)), kTag, is_solved);
    if constexpr (std::is_same_v<Real, DoubleDoubles>) {
      if (combiner_) combine_unit_fits(lanes, is_solved);
    }
    record[in_lanes_.rows()] = hn::Zero(kTag);
    const int size = in_lanes_.record_size();
    HWY_ALIGN double values[std::size(record)][kLanes];
    for (int i = 0; i < size; ++i) hn::Store(record[i], kTag, values[i]);
    bool all = true;
    for (int lane = 0; lane < count_; ++lane) {
      if (solved_[groups_[lane]] != 0) continue;
      all = all && is_solved[lane] != 0;
      if (is_solved[lane] == 0) continue;
      // A record without targets is the end of one with them.
      double* const to = record_of(lane) + fit_.record_size() - size;
      for (int i = 0; i < size; ++i) to[i] = values[i][lane];
      to[in_lanes_.rows()] = static_cast<double>(ranges_[lane].count);
      solved_[groups_[lane]] = 1;
    }
    return all;
  }

  [[nodiscard]] double* record_of(int lane) const {
    return static_cast<double*>(records_.writable()) + groups_[lane] * records_.row_stride;
  }

  /// Writes the fits of the lanes that are solved, and unmarks any that miss the contract.
  HWY_NOINLINE void combine_unit_fits(LaneFit<DoubleDoubles>& lanes, double* is_solved) {
    const Index p = 1 + fit_.d;
    // Each row of the lanes' unit fits, then their peaks, and last their shares.
    lane_units_.resize((rows_.height() * p + p + 1) * kLanes);
    double* to = lane_units_.data();
    const auto put = [&](Vec value) { hn::StoreU(value, kTag, std::exchange(to, to + kLanes)); };
    Vec squares = hn::Zero(kTag);
    for (int row = 0; row < rows_.height(); ++row) {
      Vec fit[kMostLaneColumns];
      const Vec share = lanes.solve_unit_target(row, fit);
      squares += share * share;
      for (Index j = 0; j < p; ++j) put(hn::Neg(fit[j]));
    }
    for (int j = 0; j < p; ++j) put(j == 0 ? all_lanes(1) : rows_.column(j).peak);
    put(hn::Sqrt(squares));

    for (int lane = 0; lane < count_; ++lane) {
      if (is_solved[lane] == 0) continue;
      const auto value = [&](Index row, Index j) { return lane_units_[(row * p + j) * kLanes + lane]; };
      const Rows own = given_.slice(ranges_[lane].first, ranges_[lane].count);
      const Index n = own.count();
      units_.negated.assign(n * p, 0.0);
      for (Index i = 0, row = 0; i < n; ++i) {
        if (own.weighted() && !(element(own.weights, i, 0) > 0)) continue;
        for (Index j = 0; j < p; ++j) units_.negated[j * n + i] = value(row, j);
        ++row;
      }
      for (Index j = 0; j < p; ++j) units_.peaks[j] = value(rows_.height(), j);
      units_.least_share = value(rows_.height() + 1, 0);
      if (!combiner_ || !combiner_->combine(own, units_, record_of(lane))) is_solved[lane] = 0;
    }
  }

  Rows given_;
  const SmallFit& fit_;
  SmallFit in_lanes_;
  LaneRows rows_;
  std::optional<UnitFitCombiner> combiner_;
  UnitFits units_{1 + fit_.d};
  std::vector<double> lane_units_;
  const OutputView& records_;
  char* solved_;
  Prefetcher prefetcher_;
  Index fetches_;      // For kFetchedRows rows.
  Index fetched_ = 0;  // The first row that has not been asked for.
  std::array<Index, kLanes> groups_{};
  std::array<Range, kLanes> ranges_{};
  int count_ = 0;
};

}  // namespace

std::vector<Index> fit_groups(const Rows& rows, std::span<const Index> cuts, const SmallFit& fit,
                              const OutputView& records, int threads) {
  const Index count = std::ssize(cuts) - 1;
  std::vector<char> solved(count, 0);
  const int parts = useful_threads(rows, 4, threads);
  const Index turn = std::clamp<Index>(count / parts / 16, 1, 1024);
  std::atomic<Index> next = 0;
  for_each_part(parts, [&](int /*part*/) {
    std::optional<Worker> worker;
    if (rows.columns() <= kWidest) worker.emplace(rows, fit);
    std::optional<ManyTargetWorker> many;
    if (ManyTargetWorker::serves(fit)) many.emplace(rows, fit);
    std::optional<LaneWorker> lanes;
    if (fit.suits_lanes()) lanes.emplace(rows, fit, records, solved.data());
    for (Index first = next.fetch_add(turn); first < count; first = next.fetch_add(turn)) {
      poll_interrupt();
      for (Index g = first; g < std::min(count, first + turn); ++g) {
        double* const record = static_cast<double*>(records.writable()) + g * records.row_stride;
        const Range own{cuts[g] - cuts[0], cuts[g + 1] - cuts[g]};
        const bool fits_lane = lanes && LaneWorker::takes(own);
        const Index in_lane = many ? rows.predictors() + 1 : rows.columns();
        if (!fits_lane || own.count > kMostTinyRows || in_lane > kMostTinyColumns) {
          const Rows group = rows.slice(own.first, own.count);
          solved[g] = static_cast<char>(many && many->takes(own) ? many->solve(group, own.first, record)
                                                                 : worker && worker->solve(group, own.first, record));
        }
        if (fits_lane && solved[g] == 0) lanes->add(g, own);
      }
    }
    if (lanes) lanes->flush();
  });
  std::vector<Index> hard;
  for (Index g = 0; g < count; ++g) {
    if (solved[g] == 0) hard.push_back(g);
  }
  return hard;
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(fit_groups);

std::vector<Index> fit_groups(const Rows& rows, std::span<const Index> cuts, const SmallFit& fit,
                              const OutputView& records, int threads) {
  return HWY_DYNAMIC_DISPATCH(fit_groups)(rows, cuts, fit, records, threads);
}

}  // namespace linreg::cpu
#endif
