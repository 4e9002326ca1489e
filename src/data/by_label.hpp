// Answers that have a part for each label.
#pragma once

#include <algorithm>

#include "data/collective.hpp"

namespace linreg {

/// Values in the order of their labels.
template <class T, class Label = Index>
struct ByLabel {
  std::vector<std::pair<Label, T>> items;

  auto tie() { return std::tie(items); }

  void merge(const ByLabel& other) {
    std::vector<std::pair<Label, T>> both;
    auto mine = items.begin();
    for (const auto& [label, value] : other.items) {
      while (mine != items.end() && mine->first <= label) both.push_back(std::move(*mine++));
      if (both.empty() || both.back().first != label) {
        both.emplace_back(label, value);
      } else {
        merge_answers(both.back().second, value);
      }
    }
    std::move(mine, items.end(), std::back_inserter(both));
    items = std::move(both);
  }
};

}  // namespace linreg
