#include "data/runs.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>

namespace linreg {
namespace {

/// A label's distance from the least, which cannot overflow.
std::uint64_t key_of(Index label, Index least) {
  return static_cast<std::uint64_t>(label) - static_cast<std::uint64_t>(least);
}

/// Puts `row_at(0)`, `row_at(1)`, ... in the order of their labels' digits. Returns where each digit's rows end.
template <class Digit, class RowAt>
std::vector<Index> sort_by_digit(std::span<const Index> labels, std::size_t digits, Digit digit, RowAt row_at,
                                 std::vector<Index>& sorted) {
  std::vector<Index> places(digits);
  for (const Index label : labels) ++places[digit(label)];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), Index{0});
  sorted.resize(labels.size());
  for (Index i = 0; i < std::ssize(labels); ++i) sorted[places[digit(labels[row_at(i)])]++] = row_at(i);
  return places;
}

/// Lists the runs of `label_at(0)`, `label_at(1)`, ..., or returns false if they are not in order.
template <class LabelAt>
bool list_runs(Index count, LabelAt label_at, Runs& runs) {
  runs.labels.clear();
  runs.starts.clear();
  for (Index i = 0; i < count;) {
    const Index label = label_at(i);
    if (i > 0 && label < runs.labels.back()) return false;
    runs.labels.push_back(label);
    runs.starts.push_back(i);
    while (i < count && label_at(i) == label) ++i;
  }
  runs.starts.push_back(count);
  return true;
}

}  // namespace

Runs::Runs(std::span<const Index> of) {
  if (list_runs(
          std::ssize(of), [&](Index i) { return of[i]; }, *this))
    return;
  const auto extremes = std::ranges::minmax(of);
  const auto key = [&](Index label) { return key_of(label, extremes.min); };
  if (key(extremes.max) < of.size()) {  // A whole label can be one digit.
    const std::vector<Index> ends = sort_by_digit(of, key(extremes.max) + 1, key, std::identity(), order);
    labels.clear();
    starts = {0};
    for (Index digit = 0; digit < std::ssize(ends); ++digit) {
      if (ends[digit] == starts.back()) continue;
      labels.push_back(extremes.min + digit);
      starts.push_back(ends[digit]);
    }
    return;
  }
  constexpr int kBits = 11;
  std::vector<Index> before;
  for (int shift = 0; shift < 64 && key(extremes.max) >> shift != 0; shift += kBits) {
    before.swap(order);
    const auto digit = [&](Index label) { return key(label) >> shift & ((1U << kBits) - 1); };
    sort_by_digit(
        of, 1 << kBits, digit, [&](Index i) { return shift == 0 ? i : before[i]; }, order);
  }
  list_runs(
      std::ssize(of), [&](Index i) { return of[order[i]]; }, *this);
}

}  // namespace linreg
