// Sorting rows by their labels.
#include <algorithm>
#include <boost/sort/spreadsort/integer_sort.hpp>
#include <cstdint>
#include <numeric>
#include <optional>

#include "cpu/passes.hpp"

namespace linreg::cpu {
namespace {

/// Lists the runs of `label_at(0)`, `label_at(1)`, ..., or gives nothing if they are not in order.
template <class LabelAt>
std::optional<Runs> list_runs(Index count, LabelAt label_at) {
  Runs runs;
  for (Index i = 0; i < count;) {
    const Index label = label_at(i);
    if (i > 0 && label < runs.labels.back()) return std::nullopt;
    runs.labels.push_back(label);
    runs.starts.push_back(i);
    while (i < count && label_at(i) == label) ++i;
  }
  runs.starts.push_back(count);
  return runs;
}

/// A counting sort, for labels among the `range` integers from `least` on. On 100,000 to 4 million rows it took a third
/// to a sixth of the time of the general sort below.
Runs sort_close_labels(std::span<const Index> labels, Index least, Index range, std::vector<Index>& order) {
  std::vector<Index> places(range);
  for (const Index label : labels) ++places[label - least];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), Index{0});
  for (Index i = 0; i < std::ssize(labels); ++i) order[places[labels[i] - least]++] = i;
  Runs runs;
  runs.starts = {0};
  for (Index distance = 0; distance < range; ++distance) {
    if (places[distance] == runs.starts.back()) continue;
    runs.labels.push_back(least + distance);
    runs.starts.push_back(places[distance]);
  }
  return runs;
}

Runs sort_any_labels(std::span<const Index> labels, std::vector<Index>& order) {
  using boost::sort::spreadsort::integer_sort;
  // Unsigned keys, which order as the labels do, cannot overflow when the sort subtracts them.
  using Row = std::pair<std::uint64_t, Index>;
  std::vector<Row> rows(labels.size());
  for (Index i = 0; i < std::ssize(labels); ++i) rows[i] = {static_cast<std::uint64_t>(labels[i]) ^ 1ULL << 63, i};
  integer_sort(
      rows.begin(), rows.end(), [](const Row& row, unsigned bits) { return row.first >> bits; },
      [](const Row& a, const Row& b) { return a.first < b.first; });
  std::ranges::transform(rows, order.begin(), &Row::second);
  Runs runs =
      list_runs(std::ssize(rows), [&](Index i) { return static_cast<Index>(rows[i].first ^ 1ULL << 63); }).value();
  // That sort is not stable.
  for (std::size_t run = 0; run < runs.labels.size(); ++run)
    integer_sort(order.begin() + runs.starts[run], order.begin() + runs.starts[run + 1]);
  return runs;
}

}  // namespace

Runs find_runs(std::span<const Index> labels) {
  const Index count = std::ssize(labels);
  if (std::optional<Runs> in_order = list_runs(count, [&](Index i) { return labels[i]; })) return std::move(*in_order);
  const auto order = std::make_shared<std::vector<Index>>(count);
  const auto [least, most] = std::ranges::minmax(labels);
  const bool close = static_cast<std::uint64_t>(most) - static_cast<std::uint64_t>(least) < labels.size();
  Runs runs = close ? sort_close_labels(labels, least, most - least + 1, *order) : sort_any_labels(labels, *order);
  runs.order = {{order->data(), count}, order};
  return runs;
}

}  // namespace linreg::cpu
