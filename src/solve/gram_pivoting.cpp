#include "solve/gram_pivoting.hpp"

#include <boost/pending/disjoint_sets.hpp>

#include "solve/condition.hpp"
#include "solve/pivoted_cholesky.hpp"

namespace linreg {
namespace {

/// A pivot above this has eight digits or more.
constexpr double kLeastPivot = 1e-4;
/// Up to this norm of the kept factor's inverse, a relation's coefficients have about seven.
constexpr double kMostKeptInverseNorm = 3e4;
/// An entry of H errs by a modest multiple of the roundoff. This is a hundred.
constexpr double kGramNoise = 1e-14;

/// Where many relations among rounded columns have most of their terms in common, as in data of low rank, a few terms
/// of each are small by chance. They all get the same terms, and so share one factor.
void share_terms(Pivoted& found, const RankRule& rule) {
  const Index rank = std::ssize(found.kept);
  boost::disjoint_sets_with_storage<> sets(rank);
  std::vector<Relation*> rounded;
  for (Relation& relation : found.relations) {
    if (relation.support.empty() || rule.rounding[relation.column] < kRoundoff) continue;
    rounded.push_back(&relation);
    for (const Index i : relation.support) sets.union_set(i, relation.support[0]);
  }
  std::vector<Indices> members(rank);
  for (Index i = 0; i < rank; ++i) members[sets.find_set(i)].push_back(i);
  Indices relations(rank);
  Indices terms(rank);
  for (const Relation* relation : rounded) {
    ++relations[sets.find_set(relation->support[0])];
    terms[sets.find_set(relation->support[0])] += std::ssize(relation->support);
  }
  for (Relation* relation : rounded) {
    const auto set = sets.find_set(relation->support[0]);
    const Index size = std::ssize(members[set]);
    if (are_many(relations[set], size) && 2 * terms[set] >= relations[set] * size) relation->support = members[set];
  }
}

/// Regresses each relation's column on its own terms. `on_all` has the coefficients on all kept columns.
void solve_relations(Pivoted& found, const Matrix& h, const MatrixRef& on_all, Backend& host) {
  std::map<Indices, Indices> alike;
  for (Index i = 0; i < std::ssize(found.relations); ++i) alike[found.relations[i].support].push_back(i);
  for (const auto& [support, places] : alike) {
    const Indices terms = pick(found.kept, support);
    Indices columns;
    for (const Index place : places) columns.push_back(found.relations[place].column);
    const Matrix t = terms.size() == found.kept.size()
                         ? Matrix(map_of(on_all)(Eigen::all, places))
                         : solve_normal_equations(cholesky(upload(host, h(terms, terms))), h(terms, columns));
    for (Index i = 0; i < t.cols(); ++i) found.relations[places[i]].t = t.col(i);
  }
}

}  // namespace

std::optional<Pivoted> pivot_gram(const Matrix& h, const RankRule& rule, const Vector& priority, Backend& host) {
  const PivotedCholesky factor(h, kLeastPivot, priority, host);
  const Index rank = factor.rank;
  const Index others = h.cols() - rank;
  if (rank == 0 || others == 0) return std::nullopt;
  Pivoted found{factor.kept(), factor.l.topRows(rank).transpose(), {}};
  const DenseMatrix r = lend(host, found.r);
  ConditionEstimate estimate(host, rank);
  estimate.queue(r, false);
  RankRule of_kept = rule;
  of_kept.rounding = Vector(rule.rounding(found.kept));
  if (!(estimate.inverse_norm() < kMostKeptInverseNorm) || !of_kept.rules_out_dependence(estimate.inverse_norm()))
    return std::nullopt;

  const DenseMatrix inverse = inverse_of_upper(r);
  const DenseMatrix all_t = product(inverse, ref_of(factor.l).block(rank, 0, others, rank).transposed());
  // Without term i alone, a residual gains |t_i| over the length of row i of R^-1.
  const Vector inverse_rows = row_squares(map_of(inverse)).cwiseSqrt();
  for (Index i = 0; i < others; ++i) {
    const Index column = factor.order[rank + i];
    const auto t = map_of(all_t).col(i);
    const double length = std::sqrt(1 + t.squaredNorm());
    const double rounding = rule.rounding[column] + t.cwiseAbs().dot(of_kept.rounding);
    const double bound = std::max(kSuspectRoundings * rounding, kFactorNoise * (1 + t.lpNorm<1>()));
    if (factor.squares[rank + i] > bound * bound + kGramNoise * length * length) return std::nullopt;
    const double budget = std::max(bound, kGramNoise * length * estimate.inverse_norm());
    Indices support = first_indices(rank);
    std::erase_if(support, [&](Index j) { return std::abs(t[j]) <= budget * inverse_rows[j]; });
    found.relations.push_back({column, std::move(support), {}, rounding, kSuspectRoundings * rounding < bound});
  }
  share_terms(found, rule);
  solve_relations(found, h, all_t, host);
  return found;
}

}  // namespace linreg
