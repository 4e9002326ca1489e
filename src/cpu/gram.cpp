// The Gram pass: reads each row once, for m^2 flops. Bound by memory up to about 32 columns, and by arithmetic beyond.
#include <optional>

#include "base/parallel.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/passes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gram.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/single_panel-inl.hpp"
#include "cpu/triangle-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// Past this many tiles, threads share the tiles rather than the rows, so that none needs a copy of G.
constexpr Index kMostPrivateTiles = (Index{1} << 18) / kTileSize;
/// From this many columns on, the next panel is loaded between the tiles of this one, beside their arithmetic.
constexpr Index kFewestOverlapped = 88;

void load(Panel& panel, const Rows& rows, Index first, const GramRequest& request, bool has_x = false) {
  panel.load_weighted(rows, first, request.frame, has_x);
  const MatrixRef& r = request.whitener;
  if (!r.empty()) substitute(panel.columns(), request.leading, {r.data, r.row_stride, r.col_stride});
}

void load(SinglePanel& panel, const Rows& rows, Index first, const GramRequest& request) {
  panel.load_weighted(rows, first, request.frame);
}

/// A low panel overlaps best with memory. A high one spreads the cost of adding up each tile's lanes, of which f32 has
/// twice as many.
template <class Kind = Panel>
Kind make_panel(const Rows& rows, Index least_height) {
  if (std::is_same_v<Kind, SinglePanel>) least_height *= 2;
  return {panel_height(rows.count(), rows.columns(), 12288, least_height), rows.columns()};
}

/// Multiplies the tiles of `panel`, and between them loads `next` with a full panel of the rows from `first` on.
void multiply_and_load(const Panel& panel, std::span<const Tile> tiles, LongSums& sums, const Fetches& fetches,
                       Panel& next, const Rows& rows, Index first, const GramRequest& request) {
  const Index parts = next.parts(rows.x);
  Index part = 0;
  // A part is due after its share of the tiles, and once the lines fetched for it have had time to arrive.
  Index credit = -std::ssize(tiles) * divide_up(kLeastBytesAhead / 2 * parts, next.height() * bytes_per_row(rows.x));
  multiply(panel.columns(), 0, tiles, sums, fetches, [&] {
    for (credit += parts; credit >= std::ssize(tiles); credit -= std::ssize(tiles))
      next.load_part(rows.x, first, request.frame, part++);
  });
  while (part < parts) next.load_part(rows.x, first, request.frame, part++);
  load(next, rows, first, request, true);
}

std::vector<double> sum_all_tiles(const Rows& rows, const GramRequest& request, std::span<const Tile> tiles) {
  Panel panel = make_panel(rows, rows.columns() < kFewestOverlapped ? 128 : 192);
  const Index height = panel.height();
  const Prefetcher prefetcher(rows, height, std::ssize(tiles) * height / kLanes);
  LongSums sums(std::ssize(tiles) * kTileSize);
  std::optional<Panel> spare;
  if (request.leading >= kFewestOverlapped && rows.count() >= 4 * height) spare.emplace(height, rows.columns());
  load(panel, rows, 0, request);
  for (Index first = 0; first < rows.count(); first += height) {
    const Index next = first + height;
    if (spare && next + height <= rows.count()) {
      multiply_and_load(panel, tiles, sums, prefetcher.at(next), *spare, rows, next, request);
      std::swap(panel, *spare);
    } else {
      multiply(panel.columns(), 0, tiles, sums, prefetcher.beyond(first));
      if (next < rows.count()) load(panel, rows, next, request);
    }
  }
  return sums.finish();
}

std::vector<double> sum_all_tiles_in_f32(const Rows& rows, const GramRequest& request, std::span<const Tile> tiles) {
  auto panel = make_panel<SinglePanel>(rows, 192);
  const Prefetcher prefetcher(rows, panel.height(), std::ssize(tiles) * panel.height() / kLanes / 2);
  LongSums sums(std::ssize(tiles) * kTileSize);
  for (Index first = 0; first < rows.count(); first += panel.height()) {
    load(panel, rows, first, request);
    multiply(panel.columns(), 0, tiles, sums, prefetcher.beyond(first));
  }
  return sums.finish();
}

/// In each round every thread loads one panel, and then multiplies its own tiles on all of them.
template <class Kind>
void share_tiles(const Rows& rows, const GramRequest& request, std::span<const Tile> tiles, int threads,
                 double* answer) {
  const auto tiles_of = [&](int part) {
    const std::size_t first = tiles.size() * part / threads;
    return tiles.subspan(first, tiles.size() * (part + 1) / threads - first);
  };
  std::vector<Kind> panels;
  while (panels.empty() || (std::ssize(panels) < threads && std::ssize(panels) * panels[0].height() < rows.count()))
    panels.push_back(make_panel<Kind>(rows, 256));
  std::vector<LongSums> sums(threads, LongSums(0));
  // Memory lands near the thread that first writes it.
  for_each_part(threads, [&](int part) { sums[part] = LongSums(std::ssize(tiles_of(part)) * kTileSize); });
  const Index height = panels[0].height();
  for (Index first = 0; first < rows.count(); first += height * threads) {
    const Index loaded = std::min<Index>(threads, divide_up(rows.count() - first, height));
    for_each_part(threads, [&](int part) {
      if (part < loaded) load(panels[part], rows, first + part * height, request);
    });
    for_each_part(threads, [&](int part) {
      for (Index i = 0; i < loaded; ++i) multiply(panels[i].columns(), 0, tiles_of(part), sums[part]);
    });
  }
  for_each_part(threads,
                [&](int part) { place(tiles_of(part), sums[part].finish(), request.leading, rows.columns(), answer); });
}

}  // namespace

void gram(const Rows& rows, const GramRequest& request, double* answer, int threads) {
  const Index m = rows.columns();
  const std::vector<Tile> tiles = list_tiles(request.leading, m);
  const bool in_f64 = request.precision == Precision::f64;
  if (std::ssize(tiles) > kMostPrivateTiles)
    return (in_f64 ? share_tiles<Panel> : share_tiles<SinglePanel>)(rows, request, tiles, threads, answer);
  const int parts = useful_threads(rows, 1 + static_cast<double>(request.leading) / 16, threads);
  const auto sum = in_f64 ? sum_all_tiles : sum_all_tiles_in_f32;
  const auto sums = sum_shares(rows, parts, [&](const Rows& share) { return sum(share, request, tiles); });
  place(tiles, sums, request.leading, m, answer);
}

const char* instruction_set() { return kLanes == 8 ? "AVX-512" : hwy::TargetName(HWY_TARGET); }

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(gram);
HWY_EXPORT(instruction_set);

void gram(const Rows& rows, const GramRequest& request, double* answer, int threads) {
  GramRequest shifted = request;
  std::copy_n(request.shift.data, request.shift.rows, shifted.frame.shift.begin());
  HWY_DYNAMIC_DISPATCH(gram)(rows, shifted, answer, threads);
}

const char* instruction_set() { return HWY_DYNAMIC_DISPATCH(instruction_set)(); }

}  // namespace linreg::cpu
#endif
