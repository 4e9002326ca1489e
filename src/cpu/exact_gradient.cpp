// The passes in double-double arithmetic. Each reads each row once, the gradient for about 22 operations for each term.
#include "base/parallel.hpp"
#include "cpu/passes.hpp"
#include "cpu/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/exact_gradient.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/double_double-inl.hpp"
#include "cpu/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE DoubleDoubles load(const double* high, const double* low) {
  return {hn::LoadU(kTag, high), hn::LoadU(kTag, low)};
}

HWY_INLINE void store(DoubleDoubles value, double* high, double* low) {
  const DoubleDoubles tidy = two_sum(value.high, value.low);
  hn::StoreU(tidy.high, kTag, high);
  hn::StoreU(tidy.low, kTag, low);
}

/// Adds combination c to `r`, for two vectors of rows from row i on.
HWY_INLINE void add_terms(const Panel& panel, const Combinations& residuals, Index c, Index i, Fetches& fetches,
                          DoubleDoubles (&r)[2]) {
  for (Index term = residuals.starts[c]; term < residuals.starts[c + 1]; ++term) {
    fetches.step();
    const DoubleDouble coefficient = residuals.coefficients[term];
    if (coefficient.high == 0 && coefficient.low == 0) continue;  // Such a term is there only to be multiplied by r.
    const double* const z = panel.column(residuals.columns[term]) + i;
    LINREG_UNROLL for (Index v = 0; v < 2; ++v) {
      r[v] = plus(r[v], times(hn::Load(kTag, z + v * kLanes),
                              {hn::Set(kTag, coefficient.high), hn::Set(kTag, coefficient.low)}));
    }
  }
}

/// `offset` is the number of the first of these rows.
std::vector<WorstRow> find_worst(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                 std::span<const double> allowances, Index offset) {
  Panel panel(panel_height(rows.count(), rows.columns(), 16384, 128), rows.columns());
  const Prefetcher prefetcher(rows, panel.height(), std::ssize(residuals.columns) * panel.height() / kLanes / 2);
  std::vector<WorstRow> worst(residuals.count());
  const DoubleDoubles zero{hn::Zero(kTag), hn::Zero(kTag)};
  for (Index first = 0; first < rows.count(); first += panel.height()) {
    panel.load(rows, first, frame);
    if (rows.weighted()) panel.clear_weightless_rows();
    Fetches fetches = prefetcher.beyond(first);
    for (Index c = 0; c < residuals.count(); ++c) {
      for (Index i = 0; i < panel.padded(); i += Index{2} * kLanes) {
        DoubleDoubles r[2] = {zero, zero};
        add_terms(panel, residuals, c, i, fetches, r);
        for (Index v = 0; v < 2; ++v) {
          const Index at = i + v * kLanes;
          Vec allowed = hn::Zero(kTag);
          for (Index term = residuals.starts[c]; term < residuals.starts[c + 1]; ++term) {
            const Vec size = hn::Abs(hn::Load(kTag, panel.column(residuals.columns[term]) + at));
            allowed = hn::MulAdd(size, hn::Set(kTag, allowances[term]), allowed);
          }
          const Vec residual = hn::Abs(r[v].high + r[v].low);
          if (hn::AllFalse(kTag, residual > allowed * hn::Set(kTag, std::max(1.0, worst[c].excess)))) continue;
          HWY_ALIGN double excess[kLanes];
          hn::Store(residual / allowed, kTag, excess);
          for (Index lane = 0; lane < kLanes; ++lane) worst[c].merge({excess[lane], offset + first + at + lane});
        }
      }
    }
  }
  return worst;
}

int threads_for(const Rows& rows, const Combinations& residuals, int threads) {
  return useful_threads(
      rows, 1 + 3 * static_cast<double>(residuals.columns.size()) / static_cast<double>(rows.columns()), threads);
}

std::vector<DoubleDouble> sum_rows(const Rows& rows, const Frame& frame, const Combinations& residuals) {
  const Index m = rows.columns();
  const Index terms = std::ssize(residuals.columns);
  Panel panel(panel_height(rows.count(), m, 16384, 128), m + 2);
  double* const high = panel.column(m);  // Of S r.
  double* const low = panel.column(m + 1);
  const Prefetcher prefetcher(rows, panel.height(), terms * panel.height() / kLanes * 3 / 2);
  std::vector<double> lanes(terms * 2 * kLanes, 0.0);
  const DoubleDoubles zero{hn::Zero(kTag), hn::Zero(kTag)};

  for (Index first = 0; first < rows.count(); first += panel.height()) {
    panel.load(rows, first, frame);
    if (rows.weighted()) panel.clear_weightless_rows();
    Fetches fetches = prefetcher.beyond(first);
    const Index end = panel.padded();
    for (Index c = 0; c < residuals.count(); ++c) {
      for (Index i = 0; i < end; i += Index{2} * kLanes) {
        DoubleDoubles r[2] = {zero, zero};
        add_terms(panel, residuals, c, i, fetches, r);
        LINREG_UNROLL for (Index v = 0; v < 2; ++v) {
          const Index at = i + v * kLanes;
          if (rows.weighted()) r[v] = times(hn::Load(kTag, panel.weights() + at), two_sum(r[v].high, r[v].low));
          store(r[v], high + at, low + at);
        }
      }
      for (Index term = residuals.starts[c]; term < residuals.starts[c + 1]; ++term) {
        const double* const z = panel.column(residuals.columns[term]);
        DoubleDoubles sum = zero;
        for (Index i = 0; i < end; i += kLanes) {
          fetches.step();
          sum = plus(sum, times(hn::Load(kTag, z + i), load(high + i, low + i)));
        }
        double* const total = &lanes[term * 2 * kLanes];
        store(plus(load(total, total + kLanes), sum), total, total + kLanes);
      }
    }
  }

  std::vector<DoubleDouble> sums(terms);
  for (Index term = 0; term < terms; ++term) {
    const double* const total = &lanes[term * 2 * kLanes];
    for (int lane = 0; lane < kLanes; ++lane) sums[term] += DoubleDouble{total[lane], total[kLanes + lane]};
  }
  return sums;
}

}  // namespace

std::vector<DoubleDouble> exact_gradient(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                         int threads) {
  return sum_shares(rows, threads_for(rows, residuals, threads),
                    [&](const Rows& share) { return sum_rows(share, frame, residuals); });
}

std::vector<WorstRow> worst_rows(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                 std::span<const double> allowances, int threads) {
  const auto work = [&](const Rows& share, Index first) {
    return find_worst(share, frame, residuals, allowances, first);
  };
  std::vector<WorstRow> all(residuals.count());
  for (const std::vector<WorstRow>& part : map_shares(rows, threads_for(rows, residuals, threads), work)) {
    for (std::size_t c = 0; c < all.size(); ++c) all[c].merge(part[c]);
  }
  return all;
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(exact_gradient);
HWY_EXPORT(worst_rows);

std::vector<WorstRow> worst_rows(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                 std::span<const double> allowances, int threads) {
  return HWY_DYNAMIC_DISPATCH(worst_rows)(rows, frame, residuals, allowances, threads);
}

std::vector<DoubleDouble> exact_gradient(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                         int threads) {
  return HWY_DYNAMIC_DISPATCH(exact_gradient)(rows, frame, residuals, threads);
}

}  // namespace linreg::cpu
#endif
