// Answers that have a part for each label.
#pragma once

#include <algorithm>

#include "data/streaming_qr.hpp"

namespace linreg {

/// Values in the order of their labels.
template <class T>
struct ByLabel {
  std::vector<std::pair<Index, T>> items;

  auto tie() { return std::tie(items); }

  void merge(const ByLabel& other) {
    std::vector<std::pair<Index, T>> both;
    auto mine = items.begin();
    for (const auto& [label, value] : other.items) {
      while (mine != items.end() && mine->first <= label) both.push_back(std::move(*mine++));
      if (both.empty() || both.back().first != label) {
        both.emplace_back(label, value);
      } else {
        both.back().second.merge(value);
      }
    }
    std::move(mine, items.end(), std::back_inserter(both));
    items = std::move(both);
  }
};

struct Tallies {
  ByLabel<StreamingQr> bins;
  Index passes = 0;  ///< The most that any rows took.

  auto tie() { return std::tie(bins, passes); }
  void merge(const Tallies& other) {
    bins.merge(other.bins);
    passes = std::max(passes, other.passes);
  }
};

/// For each target, the sum over clusters of u^T u, where u is the sum of q score over a cluster's rows.
struct ClusterMeat {
  Projected finished;
  Index count = 0;          ///< Of the finished clusters that have weight.
  ByLabel<Projected> open;  ///< Clusters that may have rows on other ranks: each u, and then the sum of the weights.

  auto tie() { return std::tie(finished, count, open); }
  void merge(const ClusterMeat& other) { open.merge(other.open); }
  /// Takes in whole clusters, each as the sums of a run. One without weight does not count.
  void finish(std::span<const double> sums, Index targets, Index width, int threads);
};

}  // namespace linreg
