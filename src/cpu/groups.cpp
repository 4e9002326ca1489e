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

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// Past this many columns, `fit` is faster than an explicit inverse, and needs less memory.
constexpr Index kWidest = 256;
/// A larger group is faster with its rows along the vectors, and goes to a lane only if it is hard. With AVX-512,
/// lanes won at 40 x 3 and 38 x 8, and lost at 76 x 3, 48 x 6 and 24 x 14.
constexpr Index kMostTinyRows = Index{5} * kLanes;
constexpr Index kMostTinyColumns = kLanes + 2;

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
  [[gnu::flatten]] bool solve(const Rows& rows, Index top, double* record) {
    if (rows.count() <= fit_.d) return false;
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
    return SmallSolver<OneThread>(fit_, gram_.data(), frame_.shift.data(), scratch_.data()).solve(counted, record);
  }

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

/// Collects tiny groups until there is one for each lane.
class LaneWorker {
 public:
  /// Marks each group that it solves in `solved`.
  LaneWorker(const Rows& rows, const SmallFit& fit, const OutputView& records, char* solved)
      : rows_(rows, fit.intercept),
        fit_(fit),
        records_(records),
        solved_(solved),
        prefetcher_(rows, kFetchedRows, fetches_of(rows)),
        fetches_(fetches_of(rows)) {}

  static bool serves(const SmallFit& fit) {
    return fit.ridge == 0 && !fit.statistics && 1 + fit.d + fit.k <= kMostLaneColumns;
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
    if (!solve<Vec>()) solve_hard();
    count_ = 0;
  }

 private:
  static constexpr Index kFetchedRows = 32;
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
    hn::Store(hn::IfThenElseZero(LaneFit<Real>(rows_, fit_).solve(record), all_lanes(1)), kTag, is_solved);
    record[fit_.rows()] = hn::Zero(kTag);
    const int size = fit_.record_size();
    HWY_ALIGN double values[std::size(record)][kLanes];
    for (int i = 0; i < size; ++i) hn::Store(record[i], kTag, values[i]);
    bool all = true;
    for (int lane = 0; lane < count_; ++lane) {
      if (solved_[groups_[lane]] != 0) continue;
      all = all && is_solved[lane] != 0;
      if (is_solved[lane] == 0) continue;
      double* const to = static_cast<double*>(records_.writable()) + groups_[lane] * records_.row_stride;
      for (int i = 0; i < size; ++i) to[i] = values[i][lane];
      to[fit_.rows()] = static_cast<double>(ranges_[lane].count);
      solved_[groups_[lane]] = 1;
    }
    return all;
  }

  LaneRows rows_;
  const SmallFit& fit_;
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
    if (rows.columns() > kWidest) return;
    Worker worker(rows, fit);
    std::optional<LaneWorker> lanes;
    if (LaneWorker::serves(fit)) lanes.emplace(rows, fit, records, solved.data());
    for (Index first = next.fetch_add(turn); first < count; first = next.fetch_add(turn)) {
      poll_interrupt();
      for (Index g = first; g < std::min(count, first + turn); ++g) {
        double* const record = static_cast<double*>(records.writable()) + g * records.row_stride;
        const Range own{cuts[g] - cuts[0], cuts[g + 1] - cuts[g]};
        const bool fits_lane = lanes && LaneWorker::takes(own);
        if (!fits_lane || own.count > kMostTinyRows || rows.columns() > kMostTinyColumns)
          solved[g] = static_cast<char>(worker.solve(rows.slice(own.first, own.count), own.first, record));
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
