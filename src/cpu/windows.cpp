// Moving windows, with a stretch of them in each lane of a vector. Bound by arithmetic.
#include <hwy/aligned_allocator.h>

#include <atomic>

#include "base/parallel.hpp"
#include "cpu/passes.hpp"
#include "cpu/series.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/windows.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/double_double-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kFixedStride = kLanes;

HWY_INLINE Vec all_lanes(double value) { return hn::Set(kTag, value); }
HWY_INLINE Vec load_lanes(const double* from) { return hn::Load(kTag, from); }
HWY_INLINE void store_lanes(Vec value, double* to) { hn::Store(value, kTag, to); }
HWY_INLINE Vec square_root(Vec value) { return hn::Sqrt(value); }
HWY_INLINE Vec larger(Vec a, Vec b) { return hn::Max(a, b); }
HWY_INLINE bool in_any_lane(hn::Mask<Tag> holds) { return !hn::AllFalse(kTag, holds); }
HWY_INLINE Vec add_up(Vec a, Vec b) { return a + b; }
HWY_INLINE DoubleDoubles add_up(DoubleDoubles a, DoubleDoubles b) { return tidied(plus(a, b)); }
HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec c) { return hn::MulAdd(a, b, c); }
HWY_INLINE DoubleDoubles multiply_add(DoubleDoubles a, DoubleDoubles b, DoubleDoubles c) {
  return add_up(times(a, b), c);
}

#include "backend/window_fit-inl.hpp"

/// Calls `work(worker, first)` for each vector of `count` items. Each lane's answer is its own, whoever takes it.
template <class Real, class Work>
void for_each_vector(const WindowJob& job, Index count, int threads, Work work) {
  constexpr Index kTurn = Index{4} * kLanes;
  std::atomic<Index> next = 0;
  for_each_part(static_cast<int>(std::clamp<Index>(divide_up(count, kTurn), 1, threads)), [&](int /*part*/) {
    const auto scratch = hwy::AllocateAligned<double>(job.scratch_size() * kLanes);
    if (!scratch) throw std::bad_alloc();
    const WindowWorker<Real> worker(job, {scratch.get(), kLanes});
    for (Index turn = next.fetch_add(kTurn); turn < count; turn = next.fetch_add(kTurn)) {
      poll_interrupt();
      for (Index first = turn; first < std::min(count, turn + kTurn); first += kLanes) work(worker, first);
    }
  });
}

template <class Real>
void run_job(const WindowJob& job, std::span<const Stretch> stretches, int threads) {
  for (int level = 0; level < job.levels; ++level) {
    for_each_vector<Real>(job, job.nodes_at(level), threads,
                          [&](const WindowWorker<Real>& worker, Index first) { worker.sum_nodes(level, first); });
  }
  for_each_vector<Real>(job, std::ssize(stretches), threads, [&](const WindowWorker<Real>& worker, Index first) {
    worker.fit_stretches(&stretches[first], std::ssize(stretches) - first);
  });
}

}  // namespace

void fit_windows(const Rows& rows, const WindowRequest& request, const MatrixRef& records, int threads) {
  WindowJob job(rows, request, records);
  const std::shared_ptr<double[]> nodes = allocate(job.nodes_below(job.levels) * job.sums_size);
  job.nodes = nodes.get();
  request.extended ? run_job<DoubleDoubles>(job, request.stretches, threads)
                   : run_job<Vec>(job, request.stretches, threads);
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(fit_windows);

void fit_windows(const Rows& rows, const WindowRequest& request, const MatrixRef& records, int threads) {
  HWY_DYNAMIC_DISPATCH(fit_windows)(rows, request, records, threads);
}

}  // namespace linreg::cpu
#endif
