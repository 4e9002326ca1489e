#include "solve/dependencies.hpp"

#include <boost/pending/disjoint_sets.hpp>

#include "data/lease.hpp"
#include "solve/condition.hpp"
#include "solve/rank.hpp"

namespace linreg {
namespace {

/// Columns that determine each other to about four digits are reported as nearly dependent.
constexpr double kNearDependence = 1e-4;

/// With hardly more rows than columns, the columns come near to a dependency only as the last few are added.
constexpr Index kLastFewColumns = 32;

/// All but the last few columns of a factor, if they hold no near dependency; and else 0.
Index count_settled(const DenseMatrix& u, const RankRule& rule) {
  const Index count = u.rows - kLastFewColumns;
  if (count < kLastFewColumns) return 0;
  ConditionEstimate estimate(u.backend(), count);
  estimate.queue(u.share(u.block(0, 0, count, count)), false);
  return rule.rules_out_dependence(estimate.inverse_norm()) ? count : 0;
}

/// Joins relations that share a column into groups, and appends each group.
template <class Relations, class Members>
void append_groups(const Relations& relations, Members members, Index features, bool exact,
                   std::vector<Dependency>& out) {
  if (relations.empty()) return;
  boost::disjoint_sets_with_storage<> sets(features);
  for (const auto& relation : relations) {
    const Indices columns = members(relation);
    for (const Index j : columns) sets.union_set(j, columns[0]);
  }
  std::vector<Indices> groups(features);
  for (Index j = 0; j < features; ++j) groups[sets.find_set(j)].push_back(j);
  std::erase_if(groups, [](const Indices& group) { return group.size() < 2; });
  std::ranges::sort(groups);
  for (Indices& group : groups) out.push_back({std::move(group), exact});
}

}  // namespace

std::vector<Dependency> dependencies(const Basis& basis, Index features) {
  const Indices& kept = basis.kept.columns();
  const auto members = [&](Index column, const Indices& positions) {
    Indices columns = pick(kept, positions);
    columns.push_back(column);
    return columns;
  };
  std::vector<Dependency> all;
  for (const Index j : basis.constants) all.push_back({{j}, true});
  append_groups(
      basis.links, [&](const ColumnDependency& link) { return members(link.column, link.support); }, features, true,
      all);

  const RankRule rule{.rounding = Vector::Zero(std::ssize(kept)), .near = kNearDependence};
  if (rule.rules_out_dependence(basis.kept.inverse_norm())) return all;
  const DenseMatrix& u = basis.kept.u();
  const std::unique_ptr<Backend> one_thread = make_host_backend(1);
  const Pivoted near = pivot(to_host(u), rule, Vector::Ones(std::ssize(kept)),
                             u.memory() == Memory::host ? u.backend() : *one_thread, count_settled(u, rule));
  const auto near_members = [&](const Relation& relation) {
    return members(kept[relation.column], pick(near.kept, relation.support));
  };
  append_groups(near.relations, near_members, features, false, all);
  return all;
}

}  // namespace linreg
