#include "core/runs.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace linreg {
namespace {

/// A radix sort from the lowest digit up, over the bits in which the labels differ.
std::vector<Index> sorted_order(std::span<const Index> labels) {
  constexpr int kBits = 11;
  const auto [least, most] = std::ranges::minmax(labels);
  const auto key = [&, base = least](Index label) {
    return static_cast<std::uint64_t>(label) - static_cast<std::uint64_t>(base);
  };
  std::vector<Index> order(labels.size());
  std::iota(order.begin(), order.end(), Index{0});
  std::vector<Index> next(labels.size());
  for (int shift = 0; shift < 64 && key(most) >> shift != 0; shift += kBits, order.swap(next)) {
    const auto digit = [&](Index label) { return key(label) >> shift & ((1U << kBits) - 1); };
    std::vector<Index> places(1 << kBits);
    for (const Index label : labels) ++places[digit(label)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), Index{0});
    for (const Index row : order) next[places[digit(labels[row])]++] = row;
  }
  return order;
}

}  // namespace

Runs::Runs(std::span<const Index> of) {
  if (!std::ranges::is_sorted(of)) order = sorted_order(of);
  for (Index i = 0; i < std::ssize(of); ++i) {
    const Index label = of[order.empty() ? i : order[i]];
    if (i > 0 && label == labels.back()) continue;
    labels.push_back(label);
    starts.push_back(i);
  }
  starts.push_back(std::ssize(of));
}

}  // namespace linreg
