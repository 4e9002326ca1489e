#include "solve/basis.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "base/errors.hpp"
#include "solve/cholesky_qr.hpp"
#include "solve/gram_pivoting.hpp"
#include "solve/relations.hpp"

namespace linreg {
namespace {

constexpr Index kRowsForRounding = 255;
/// So few rows usually show that each column fills f64, which no further row can change.
constexpr Index kRowsForFullDigits = 7;
/// After this many factorisations that each kept one more column, the next keeps all whose relations have failed.
constexpr int kCarefulRounds = 3;
/// Narrower data gains little from pivoting its Gram matrix, and has its relations to more digits from a factor.
constexpr Index kLeastColumnsForGram = 32;

/// A stream cannot see that a few rows have made most of a column's length. So the rounding that it allows for is never
/// that of more than this many times the column's usual size; lognormal values of spread 3 reach about 100.
constexpr double kMostRoundedSize = 1e3;
/// Past this many times its usual size, a factor shows under six digits of a column's ordinary rows.
constexpr double kMostResolvedSize = 1e7;

/// Pivots in an order that ignores the columns' units, which settles the rank. If that leaves a huge column
/// depending on a small one, it looks for a basis of the same rank that keeps the huge ones.
template <class Pivot>
std::optional<Pivoted> choose_basis(Pivot pivot_by, const Moments& moments, const Indices& columns) {
  std::optional<Pivoted> found = pivot_by(moments.norm(columns).cwiseQuotient(moments.size(columns)));
  if (!found) return found;
  Vector length(columns.size());  // The logarithm of each centred column's length in the caller's units.
  for (Index j = 0; j < length.size(); ++j) {
    length[j] = std::log2(moments.norm[columns[j]]) - moments.exponent(columns[j]);
  }
  const auto is_lopsided = [&](const Relation& relation) {
    const Eigen::ArrayXd gaps = length[relation.column] - length(pick(found->kept, relation.support)).array();
    return (relation.t.array().abs().log2() + gaps > std::log2(kLargestShare)).any();
  };
  if (std::ranges::none_of(found->relations, is_lopsided)) return found;
  const double middle = (length.maxCoeff() + length.minCoeff()) / 2;
  std::optional<Pivoted> by_length =
      pivot_by(length.unaryExpr([&](double value) { return std::exp2(value - middle); }));
  return by_length && by_length->kept.size() == found->kept.size() ? std::move(by_length) : std::move(found);
}

/// The length that a column would have if all its rows had its usual size.
double usual_length(Passes& passes, const Moments& moments, const std::vector<ColumnDigits>& digits, Index j) {
  const auto rows = static_cast<double>(passes.weight_totals().rows);
  const double unit = moments.scale(j) * std::sqrt(moments.frame.weight_scale);
  const double usual = digits[j].usual_size() * unit;
  // Among a few rows, one that makes the whole length moves even a geometric mean, so its share is taken out.
  const double others = digits[j].count - 1;
  const bool has_outlier = others >= 1 && moments.size[j] > usual;
  return usual * (has_outlier ? std::pow(usual / moments.size[j], 1 / others) : 1) * std::sqrt(rows);
}

/// The length of each column's rounding errors, if each value had the largest.
Vector rounding_lengths(Passes& passes, const Moments& moments, const std::vector<ColumnDigits>& digits) {
  return Vector::NullaryExpr(moments.features, [&](Index j) {
    if (const auto noise = passes.column_noise(); !noise.empty())
      return noise[j] * moments.scale(j) * std::sqrt(moments.frame.weight_scale);
    if (passes.has_rows()) return digits[j].rounding() * moments.size[j];
    return digits[j].rounding() *
           std::min(moments.size[j], kMostRoundedSize * usual_length(passes, moments, digits, j));
  });
}

/// "columns 0, 2 and 5", or the first few of many.
std::string name_columns(const Indices& kept, const ColumnDependency& link) {
  constexpr std::size_t kMostNamed = 6;
  Indices columns = pick(kept, link.support);
  columns.push_back(link.column);
  std::ranges::sort(columns);
  std::string text = join(columns.size() > 1 ? "columns " : "column ", columns[0]);
  for (std::size_t i = 1; i < std::min(kMostNamed, columns.size()); ++i)
    text += join(i + 1 == columns.size() ? " and " : ", ", columns[i]);
  return columns.size() > kMostNamed ? join(text, " and ", columns.size() - kMostNamed, " more") : text;
}

constexpr const char* kRemedy =
    " (counting from 0). Leave out the rows whose values or weights dwarf the rest, or one of those columns; or set "
    "rank_tolerance to 1e-12, to count them as dependent";

/// Finds the basis, once a factor cannot rule out that some columns are dependent.
class Decision {
 public:
  Decision(Passes& passes, const Moments& moments, const std::vector<ColumnDigits>& digits, const Indices& columns,
           RankRule rule)
      : passes_(passes), moments_(moments), digits_(digits), columns_(columns), rule_(std::move(rule)) {
    rule_.is_real.resize(columns.size());
    const Vector lengths = Vector::NullaryExpr(
        std::ssize(columns), [&](Index i) { return moments.norm[columns[i]] / moments.scale(columns[i]); });
    rule_.may_truncate = !columns.empty() && lengths.maxCoeff() <= kLargestShare * lengths.minCoeff();
  }

  /// Gives nothing if all columns are kept, unless `always` is set.
  std::optional<Basis> decide(const Matrix& factor, double gram_condition, bool always) {
    for (int round = 0;; ++round) {
      const auto pivot_by = [&](const Vector& priority) { return pivot(factor, rule_, priority, passes_.host()); };
      Pivoted found = choose_basis(pivot_by, moments_, columns_).value();
      if (found.relations.empty() && !always) return std::nullopt;
      const Indices kept = pick(columns_, found.kept);
      const bool falls_smoothly = has_no_gap(found.r.diagonal().cwiseAbs());
      Basis basis{{moments_, kept, upload(passes_.host(), std::move(found.r)), moments_.norm(kept), gram_condition},
                  {},
                  {},
                  {}};
      if (found.relations.empty()) return basis;
      Indices places;
      for (Relation& relation : found.relations)
        places.push_back(std::exchange(relation.column, columns_[relation.column]));

      const bool tests = passes_.has_rows();
      const bool spans = spans_all_rows(kept);
      if (tests && !test_) test_.emplace(passes_, moments_);
      basis.is_truncated = falls_smoothly && (!test_ || is_smooth(kept));
      if (found.expects_truncation && !basis.is_truncated) {
        rule_.may_truncate = false;
        --round;
        continue;
      }
      for (Relation& relation : found.relations) {
        relation.is_truncated = basis.is_truncated && relation.is_noise;
        relation.rank_only = rule_.rank_only;
      }
      Confirmed confirmed = confirm_relations(
          passes_, moments_, basis.kept, found.relations, test_ ? &*test_ : nullptr, [&](const Relation& relation) {
            return tests && !relation.is_tolerated && !(spans && relation.support.size() == kept.size()) &&
                   !relation.is_truncated;
          });

      if (spans) confirmed.broken.clear();

      // The best resolved goes first, since keeping it may explain the others.
      Indices real;
      for (const BrokenRelation& broken : confirmed.broken) {
        if (!found.relations[broken.place].is_noise) real.push_back(broken.place);
      }
      std::ranges::stable_sort(real, std::greater(), [&](Index place) { return found.relations[place].residual; });
      if (round < kCarefulRounds && !real.empty()) real = {real.front()};
      for (const Index place : real) rule_.is_real[places[place]] = true;
      if (!real.empty()) continue;

      basis.links = std::move(confirmed.links);
      if (!confirmed.broken.empty()) {
        const BrokenRelation& first = confirmed.broken.front();
        basis.unresolved.emplace(ErrorCode::invalid_data,
                                 join("f64 cannot resolve this fit: ", name_columns(kept, basis.links[first.place]),
                                      " depend on each other to 13 digits of their lengths, but row ", first.row,
                                      " shows that they are independent", kRemedy));
      }
      if (!passes_.has_rows() && !basis.is_truncated) doubt_stream(basis, found.relations);
      note_rounding(basis);
      return basis;
    }
  }

  /// Where the gap between the independent columns and the rest is so wide that their Gram matrix shows it, and the
  /// rows confirm every relation, no more accurate factor is needed. Gives nothing otherwise.
  std::optional<Basis> decide_from_gram() {
    const Matrix h = to_host(moments_.sums.scaled_gram(columns_, moments_.norm(columns_)));
    const auto pivot_by = [&](const Vector& priority) { return pivot_gram(h, rule_, priority, passes_.host()); };
    std::optional<Pivoted> found = choose_basis(pivot_by, moments_, columns_);
    if (!found) return std::nullopt;
    const Indices kept = pick(columns_, found->kept);
    Basis basis{
        {moments_, kept, upload(passes_.host(), std::move(found->r)), moments_.norm(kept), TriangularFactor::kFromGram},
        {},
        {},
        {}};
    for (Relation& relation : found->relations) {
      relation.column = columns_[relation.column];
      relation.rank_only = rule_.rank_only;
    }
    RowTest test(passes_, moments_);
    Confirmed confirmed =
        confirm_relations(passes_, moments_, basis.kept, found->relations, &test, [](const Relation&) { return true; });
    if (!confirmed.broken.empty()) return std::nullopt;
    basis.links = std::move(confirmed.links);
    note_rounding(basis);
    return basis;
  }

 private:
  /// Then any other column is a combination of them, and the test serves only to find its terms.
  bool spans_all_rows(const Indices& kept) {
    if (!weighted_rows_) weighted_rows_ = passes_.weight_totals().rows;
    const Index parameters = std::ssize(kept) + (moments_.intercept ? 1 : 0);
    return parameters >= *weighted_rows_;
  }

  /// Whether small pivots come from the columns themselves, and not from rows that dwarf the rest or from exact values.
  bool is_smooth(const Indices& kept) {
    return test_->rows_are_even() &&
           std::ranges::any_of(kept, [&](Index j) { return test_->rounding(j) > kExactRounding; });
  }

  /// Without rows, a relation among columns that a few rows dominate can be neither confirmed nor refuted.
  void doubt_stream(Basis& basis, const std::vector<Relation>& relations) const {
    // Kept columns that nearly depend on each other magnify the factor's noise in a relation's small terms.
    const double most = std::clamp(1 / (kFactorNoise * basis.kept.inverse_norm()), kMostRoundedSize, kMostResolvedSize);
    const auto is_dominated = [&](Index j) {
      return moments_.norm[j] > most * usual_length(passes_, moments_, digits_, j);
    };
    for (std::size_t i = 0; i < relations.size() && !basis.unresolved; ++i) {
      const Indices others = pick(basis.kept.columns(), relations[i].support);
      const bool is_doubtful = is_dominated(relations[i].column) || std::ranges::any_of(others, is_dominated);
      if (relations[i].is_tolerated || !relations[i].is_noise || !is_doubtful) continue;
      basis.unresolved.emplace(ErrorCode::invalid_data,
                               join("f64 cannot resolve this fit: ", name_columns(basis.kept.columns(), basis.links[i]),
                                    " depend on each other in a few huge rows, and the sums that were kept do not show "
                                    "whether they do in the rest",
                                    kRemedy));
    }
  }

  void note_rounding(Basis& basis) const {
    for (const ColumnDependency& link : basis.links) {
      basis.rounding = std::max(basis.rounding, digits_[link.column].rounding());
      for (const Index place : link.support)
        basis.rounding = std::max(basis.rounding, digits_[basis.kept.columns()[place]].rounding());
    }
  }

  Passes& passes_;
  const Moments& moments_;
  const std::vector<ColumnDigits>& digits_;
  const Indices& columns_;
  RankRule rule_;
  std::optional<RowTest> test_;
  std::optional<Index> weighted_rows_;  // Counting them reads all weights, so it is done once.
};

}  // namespace

bool is_rounding_outweighed(const Moments& moments, const Indices& columns, const Penalty& penalty) {
  if (penalty.ridge == 0) return false;
  const Vector roots = MinimumNormMap(moments, columns, {}, penalty).penalty_diagonal();
  return (roots.array() >= kLeastOutweighingRoot * moments.size(columns).array()).all();
}

Vector column_roundings(Passes& passes) {
  const auto from_rows = [&](Index count) -> Vector {
    const std::vector<ColumnDigits> digits = passes.digits(count);
    return Vector::NullaryExpr(passes.rows().x.cols, [&](Index j) { return digits[j].rounding(); });
  };
  if (passes.rows().x.type == ElementType::f64) {
    if (Vector few = from_rows(kRowsForFullDigits); (few.array() == kRoundoff).all()) return few;
  }
  return from_rows(kRowsForRounding);
}

Indices varying_columns(Passes& passes, const Moments& moments, double rank_tolerance) {
  Indices columns = first_indices(moments.features);
  std::erase_if(columns, [&](Index j) { return moments.norm[j] <= rank_tolerance * moments.size[j]; });
  const auto may_be_rounding = [&](Index j) {
    return moments.norm[j] <= kSuspectRoundings * kSingleRounding * moments.size[j];
  };
  if (std::ranges::none_of(columns, may_be_rounding)) return columns;

  // A constant is a relation of one term.
  const Vector lengths = rounding_lengths(passes, moments, passes.digits(kRowsForRounding));
  std::vector<Regression> suspects;
  for (const Index j : columns) {
    if (moments.norm[j] <= kMostBackwardError * lengths[j])
      suspects.emplace_back(moments, j, std::span<const Index>(), Vector());
  }
  std::vector<std::optional<Index>> breaking(suspects.size());
  if (passes.has_rows() && !suspects.empty()) {
    std::vector<Regression*> relations(suspects.size());
    std::ranges::transform(suspects, relations.begin(), [](Regression& suspect) { return &suspect; });
    breaking = RowTest(passes, moments).check(relations);
  }
  for (std::size_t i = 0; i < suspects.size(); ++i) {
    if (!breaking[i]) std::erase(columns, suspects[i].target);
  }
  return columns;
}

Basis find_basis(Passes& passes, Moments& moments, const Indices& columns, double rank_tolerance, BasisUse use) {
  const auto norms = moments.norm(columns);
  // Until it matters, every column is taken to have the coarsest rounding.
  RankRule rule{.rounding = kSingleRounding * moments.size(columns).cwiseQuotient(norms),
                .rows_decide = passes.has_rows(),
                .rank_only = use == BasisUse::rank};
  if (rank_tolerance > 0) rule.own = rule.rounding * (rank_tolerance / kSingleRounding);
  std::vector<ColumnDigits> digits;
  const auto measure_rounding = [&] {
    if (!digits.empty()) return;  // It samples the rows, so it is done once.
    digits = passes.digits(kRowsForRounding);
    rule.rounding = rounding_lengths(passes, moments, digits)(columns).cwiseQuotient(norms);
  };

  if (!passes.column_noise().empty()) measure_rounding();  // It may be coarser still.

  std::optional<Basis> basis;
  if (is_wide(passes.rows())) {
    measure_rounding();
    basis = Decision(passes, moments, digits, columns, rule).decide(centred_rows(passes, moments, columns), 1, true);
  } else {
    const bool solves = use == BasisUse::least_squares;
    std::optional<Solved> solved =
        NormalEquations(moments, columns, {}, true, solves ? Solutions::all : Solutions::none).finish();
    if (!solved && passes.has_rows() && rank_tolerance == 0 && std::ssize(columns) >= kLeastColumnsForGram) {
      measure_rounding();
      basis = Decision(passes, moments, digits, columns, rule).decide_from_gram();
    }
    if (!basis) {
      TriangularFactor all = solved ? std::move(solved->triangle) : reorthogonalise(passes, moments, columns);
      if (!rule.rules_out_dependence(all.inverse_norm())) measure_rounding();
      if (!rule.rules_out_dependence(all.inverse_norm()))
        basis = Decision(passes, moments, digits, columns, rule).decide(to_host(all.u()), all.gram_condition(), false);
      if (!basis) {
        basis = Basis{std::move(all), {}, {}, {}};
        if (solved && solves) basis->solutions = std::move(solved->solutions);
      }
    }
  }
  if (std::ssize(columns) == moments.features) return std::move(basis).value();

  std::ranges::set_difference(first_indices(moments.features), columns, std::back_inserter(basis->constants));
  for (const Index j : basis->constants) {
    if (moments.norm[j] > 0) basis->rounding = std::max(basis->rounding, moments.norm[j] / moments.size[j]);
  }
  return std::move(basis).value();
}

}  // namespace linreg
