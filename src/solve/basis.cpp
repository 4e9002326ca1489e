#include "solve/basis.hpp"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <cmath>
#include <deque>
#include <iterator>

#include "backend/accuracy.hpp"
#include "solve/cholesky_qr.hpp"
#include "solve/rank.hpp"
#include "solve/refine.hpp"

namespace linreg {
namespace {

/// A column of a QR factor errs by a modest multiple of the roundoff, as a share of its length. This is a thousand.
constexpr double kFactorNoise = 1e-13;
/// Columns that determine each other to about four digits are reported as nearly dependent.
constexpr double kNearDependence = 1e-4;
/// The solution of least norm is well conditioned while no entry of T, in the caller's units, is above this.
constexpr double kLargestShare = 100;
/// Relations are refined in batches of about this many terms, to bound the memory of a pass.
constexpr Index kBatchTerms = Index{1} << 18;

Indices pick(const Indices& from, const Indices& positions) {
  Indices picked(positions.size());
  std::ranges::transform(positions, picked.begin(), [&](Index position) { return from[position]; });
  return picked;
}

/// Pivots in an order that ignores the columns' units, which settles the rank. If that leaves a huge column
/// depending on a small one, it looks for a basis of the same rank that keeps the huge ones.
Pivoted choose_basis(const Matrix& factor, const RankRule& rule, const Moments& moments, const Indices& columns) {
  Pivoted found = pivot(factor, rule, rule.ratio.cwiseInverse());
  Vector length(factor.cols());  // The logarithm of each centred column's length in the caller's units.
  for (Index j = 0; j < length.size(); ++j) {
    length[j] = std::log2(moments.norm[columns[j]]) - moments.exponent(columns[j]);
  }
  const auto is_lopsided = [&](const Relation& relation) {
    const Eigen::ArrayXd gaps = length[relation.column] - length(pick(found.kept, relation.support)).array();
    return (relation.t.array().abs().log2() + gaps > std::log2(kLargestShare)).any();
  };
  if (std::ranges::none_of(found.relations, is_lopsided)) return found;
  const double middle = (length.maxCoeff() + length.minCoeff()) / 2;
  Pivoted by_length = pivot(factor, rule, length.unaryExpr([&](double value) { return std::exp2(value - middle); }));
  return by_length.kept.size() == found.kept.size() ? by_length : found;
}

/// The solution of least norm magnifies an error in a relation by the square of the ratio of its columns' sizes.
double imbalance(const Moments& moments, const Regression& relation) {
  const auto size = [&](Index j) { return moments.size[j] / moments.scale(j); };
  double least = size(relation.target);
  double most = least;
  for (const Index j : relation.columns) {
    least = std::min(least, size(j));
    most = std::max(most, size(j));
  }
  return (most / least) * (most / least);
}

/// Takes relations from the front of `waiting`, and appends them to `links` with every digit that matters.
void link_batch(Passes& passes, const Moments& moments, const TriangularFactor& kept, std::span<Relation>& waiting,
                std::vector<ColumnDependency>& links) {
  std::deque<TriangularFactor> subsets;
  std::deque<Regression> regressions;
  std::vector<Refinement> jobs;
  Index terms = 0;
  for (std::size_t i = 0; i < waiting.size() && terms < kBatchTerms; ++i) {
    const Relation& relation = waiting[i];
    const bool uses_all = relation.support.size() == kept.columns().size();
    const TriangularFactor& solver = uses_all ? kept : subsets.emplace_back(kept.subset(moments, relation.support));
    const double norm = moments.norm[relation.column];
    const Vector t = norm * relation.t.cwiseQuotient(solver.norm());
    Regression& regression = regressions.emplace_back(moments, relation.column, solver.columns(), t);
    const double error = solver.error_of_relation(t, norm * relation.residual) * imbalance(moments, regression);
    if (is_small(passes.rows()) || !meets_contract(error, regression.largest_term(moments))) {
      jobs.push_back({&regression, &solver});
    }
    terms += t.size() + (uses_all ? 0 : t.size() * t.size() / 64);  // A term takes the room of some 64 doubles.
  }
  refine(passes, moments, std::move(jobs), nullptr);
  for (Regression& regression : regressions) {
    links.push_back({regression.target, std::move(waiting[0].support), std::move(regression.w), regression.b});
    waiting = waiting.subspan(1);
  }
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

Indices varying_columns(const Rows& rows, const Moments& moments, double rank_tolerance) {
  const double tolerance = std::max(rounding_of(rows.x), rank_tolerance);
  Indices columns = first_indices(moments.features);
  std::erase_if(columns, [&](Index j) { return is_constant(moments.norm[j], moments.size[j], tolerance); });
  return columns;
}

Basis find_basis(Passes& passes, Moments& moments, double rank_tolerance) {
  const Rows& rows = passes.rows();
  const Indices columns = varying_columns(rows, moments, rank_tolerance);
  Indices constants;
  std::ranges::set_difference(first_indices(moments.features), columns, std::back_inserter(constants));
  const RankRule rule{.ratio = moments.size(columns).cwiseQuotient(moments.norm(columns)),
                      .rounding = rounding_of(rows.x),
                      .noise = kFactorNoise,
                      .own = rank_tolerance};

  Pivoted found;
  double gram_condition = 1;
  if (is_wide(rows)) {
    found = choose_basis(centred_rows(passes, moments, columns), rule, moments, columns);
  } else {
    std::optional<Solved> solved = NormalEquations(moments, columns, {}, true).finish();
    TriangularFactor all = solved ? std::move(solved->triangle) : reorthogonalise(passes, moments, columns);
    if (!rule.rules_out_dependence(all.inverse_norm())) found = choose_basis(to_host(all.u()), rule, moments, columns);
    if (found.relations.empty()) {
      return {std::move(all), {}, constants, solved ? std::optional(std::move(solved->solutions)) : std::nullopt};
    }
    gram_condition = all.gram_condition();
  }

  const Indices kept = pick(columns, found.kept);
  Basis basis{
      TriangularFactor(moments, kept, upload(passes.host(), std::move(found.r)), moments.norm(kept), gram_condition),
      {},
      constants,
      {}};
  for (Relation& relation : found.relations) relation.column = columns[relation.column];
  for (std::span waiting(found.relations); !waiting.empty();) {
    link_batch(passes, moments, basis.kept, waiting, basis.links);
  }
  return basis;
}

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

  const RankRule rule{.ratio = Vector::Ones(std::ssize(kept)), .noise = kFactorNoise, .near = kNearDependence};
  if (rule.rules_out_dependence(basis.kept.inverse_norm())) return all;
  const Pivoted near = pivot(to_host(basis.kept.u()), rule, rule.ratio);
  const auto near_members = [&](const Relation& relation) {
    return members(kept[relation.column], pick(near.kept, relation.support));
  };
  append_groups(near.relations, near_members, features, false, all);
  return all;
}

}  // namespace linreg
