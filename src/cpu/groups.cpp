// Easy groups, each summed and solved by one thread, in buffers that the thread allocates once.
#include <atomic>

#include "backend/small_fit.hpp"
#include "base/parallel.hpp"
#include "cpu/passes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/groups.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/triangle-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// Past this many columns, `fit` is faster than an explicit inverse, and needs less memory.
constexpr Index kWidest = 256;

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
    Index counted = rows.count();
    sums_.clear();
    for (Index first = 0; first < rows.count(); first += panel_.height()) {
      panel_.load_weighted(rows, first, frame_);
      if (rows.weighted()) counted -= std::count(panel_.weights(), panel_.weights() + panel_.count(), 0.0);
      multiply(panel_.columns(), 0, tiles_, sums_, prefetcher_.beyond(top + first));
    }
    place(tiles_, sums_.total(), m_, m_, gram_.data());
    record[fit_.rows()] = static_cast<double>(rows.count());
    return SmallSolver<OneThread>(fit_, gram_.data(), frame_.shift.data(), scratch_.data())
        .solve(static_cast<double>(counted), record);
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
    for (Index first = next.fetch_add(turn); first < count; first = next.fetch_add(turn)) {
      poll_interrupt();
      for (Index g = first; g < std::min(count, first + turn); ++g) {
        double* const record = static_cast<double*>(records.writable()) + g * records.row_stride;
        const Index top = cuts[g] - cuts[0];
        solved[g] = static_cast<char>(worker.solve(rows.slice(top, cuts[g + 1] - cuts[g]), top, record));
      }
    }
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
