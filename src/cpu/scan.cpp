// The largest value of each column, and the first bad one. Reads each row once.
#include <cfloat>

#include "base/parallel.hpp"
#include "cpu/passes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/scan.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

Scan scan_share(const Rows& rows, Index offset) {
  const Index m = rows.columns();
  const Frame frame(m);
  Panel panel(panel_height(rows.count(), m, 16384, 128), m);
  const double* const weights = rows.weighted() ? panel.weights() : panel.column(0);
  Scan found{std::vector<double>(m, 0.0)};
  for (Index first = 0; first < rows.count() && found.first_bad == Scan::kClean; first += panel.height()) {
    panel.load(rows, first, frame);
    for (Index j = 0; j < m; ++j) {
      const double* const z = j == 0 ? weights : panel.column(j);
      const Vec least = hn::Set(kTag, j == 0 ? 0 : -DBL_MAX);
      Vec largest = hn::Set(kTag, found.largest[j]);
      for (Index i = 0; i < panel.padded(); i += kLanes) {
        const Vec value = hn::Load(kTag, z + i);
        const auto good = hn::And(value >= least, value <= hn::Set(kTag, DBL_MAX));
        if (!hn::AllTrue(kTag, good)) {
          const Index row = offset + first + i + hn::FindFirstTrue(kTag, hn::Not(good));
          found.first_bad = std::min(found.first_bad, row * m + j);
          break;
        }
        largest = hn::Max(largest, hn::IfThenElseZero(hn::Load(kTag, weights + i) > hn::Zero(kTag), hn::Abs(value)));
      }
      found.largest[j] = hn::GetLane(hn::MaxOfLanes(kTag, largest));
    }
  }
  return found;
}

}  // namespace

Scan scan(const Rows& rows, int threads) {
  Scan all;
  for (const Scan& part : map_shares(rows, useful_threads(rows, 1, threads), scan_share)) all.merge(part);
  return all;
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(scan);

Scan scan(const Rows& rows, int threads) { return HWY_DYNAMIC_DISPATCH(scan)(rows, threads); }

}  // namespace linreg::cpu
#endif
