#include "cli/names.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/spelling.hpp"
#include "cli/cells.hpp"
#include "cli/failure.hpp"
#include "cli/unicode.hpp"

namespace linreg::cli {

Names::Names(const std::vector<std::string>& names) : names_(names) {
  for (Index j = 0; j < std::ssize(names); ++j) {
    if (!names[j].empty()) by_folded_[case_folded(names[j])].push_back(j);
  }
}

std::string Names::nearest(const std::string& name) const {
  const std::string folded = case_folded(name);
  std::vector<std::pair<std::size_t, Index>> ranked;
  ranked.reserve(by_folded_.size());
  for (const auto& [other, columns] : by_folded_) ranked.emplace_back(edit_distance(folded, other), columns[0]);
  std::ranges::sort(ranked);
  std::vector<std::string> best;
  for (std::size_t i = 0; i < std::min<std::size_t>(3, ranked.size()); ++i)
    best.push_back(in_quotes(names_[ranked[i].second]));
  return fmt::format("{}", fmt::join(best, ", "));
}

Index Names::find(const std::string& name) const {
  const auto alike = by_folded_.find(case_folded(name));
  if (alike == by_folded_.end())
    fail(Status::usage, "there is no column {}; the nearest are {}", in_quotes(name), nearest(name));
  std::vector<Index> found = alike->second;
  if (std::ranges::any_of(found, [&](Index j) { return names_[j] == name; })) {
    std::erase_if(found, [&](Index j) { return names_[j] != name; });
  }
  if (found.size() > 1) {
    fail(Status::bad_data, "columns {} and {} are both named {}: rename one", found[0] + 1, found[1] + 1,
         in_quotes(name));
  }
  return found[0];
}

std::vector<Index> Names::find_all(const std::vector<std::string>& arguments) const {
  std::vector<Index> columns;
  for (const std::string& argument : arguments) {
    if (by_folded_.contains(case_folded(argument))) {
      columns.push_back(find(argument));
      continue;
    }
    for (const std::string_view name : comma_separated(argument)) columns.push_back(find(std::string(name)));
  }
  return columns;
}

}  // namespace linreg::cli
