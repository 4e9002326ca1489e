#include "solve/relations.hpp"

#include <deque>

#include "backend/small_fit.hpp"
#include "solve/refine.hpp"
#include "solve/relation_matrix.hpp"

namespace linreg {
namespace {

/// Relations are refined and tested in batches of about this many terms, to bound the memory of a pass.
constexpr Index kRelationBatchTerms = Index{1} << 18;
/// A term takes the room of about this many doubles.
constexpr Index kDoublesForTerm = 64;

/// The factor's own accuracy counts as a rounding when coefficients are guessed.
constexpr double kFactorAccuracy = 1e-14;
/// After refinement, a term under this share of the relation's column is the compensated gradient's own rounding.
constexpr double kLeastRefinedShare = 1e-25;
/// An error of this share of a relation's largest term is lost in the rounding of f32.
constexpr double kTestableError = 1e-3 * kSingleRounding;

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

/// Zero or a number of few bits that is within `tolerance` of the value, if there is one.
std::optional<double> simple_near(double value, double tolerance) {
  if (std::abs(value) <= tolerance) return 0.0;
  const int exponent = std::ilogb(value) - kSimpleBits + 1;
  const double simple = std::ldexp(std::round(std::ldexp(value, -exponent)), exponent);
  return std::abs(simple - value) <= tolerance ? std::optional(simple) : std::nullopt;
}

/// One relation on its way through the attempts below.
struct Candidate {
  Index place;
  Indices support;
  const TriangularFactor* solver;
  Regression fit;
  bool is_noise;     // As in Relation.
  bool is_accurate;  // Enough for its use, as the factor gave it.
  std::optional<Index> breaking_row{};
};

class Batch {
 public:
  Batch(Passes& passes, const Moments& moments, const TriangularFactor& kept, RowTest* test)
      : passes_(passes), moments_(moments), kept_(kept), test_(test) {}

  [[nodiscard]] bool is_full() const { return terms_ >= kRelationBatchTerms; }

  void add(Index place, const Relation& relation, bool needs_test) {
    const Index count = relation.t.size();
    const bool uses_all = count == std::ssize(kept_.columns());
    const TriangularFactor& solver = uses_all ? kept_ : subsets_.emplace_back(kept_.subset(moments_, relation.support));
    const double norm = moments_.norm[relation.column];
    const Vector t = norm * relation.t.cwiseQuotient(solver.norm());
    Regression fit(moments_, relation.column, solver.columns(), t);
    const double error = solver.error_of_relation(t, norm * relation.residual) / fit.largest_term(moments_);
    const bool suffices =
        relation.rank_only ? error <= kTestableError : meets_contract(error * imbalance(moments_, fit), 1);
    const bool is_accurate = !is_small(passes_.rows()) && (relation.is_truncated || suffices);
    Candidate& candidate =
        all_.emplace_back(Candidate{place, relation.support, &solver, std::move(fit), relation.is_noise, is_accurate});
    (needs_test ? open_ : trusted_).push_back(&candidate);
    terms_ += 2 + count + (uses_all ? 0 : count * count / kDoublesForTerm);
  }

  /// Each attempt costs more than the one before, and takes only the relations that failed that.
  void finish(std::vector<std::optional<ColumnDependency>>& links, std::vector<BrokenRelation>& broken) {
    std::erase_if(trusted_, [](const Candidate* candidate) { return candidate->is_accurate; });
    refine_all(trusted_);
    if (!open_.empty()) {
      try_simple_coefficients();
      try_own_terms();
      try_all_terms();
    }
    for (Candidate& candidate : all_) {
      if (candidate.breaking_row) broken.push_back({candidate.place, *candidate.breaking_row});
      links[candidate.place] = {candidate.fit.target, std::move(candidate.support), std::move(candidate.fit.w),
                                candidate.fit.b};
    }
  }

 private:
  void refine_all(std::span<Candidate* const> candidates) {
    std::vector<Refinement> jobs;
    for (Candidate* candidate : candidates) jobs.push_back({&candidate->fit, candidate->solver});
    refine(passes_, moments_, std::move(jobs), nullptr, Goal::double_double);
  }

  [[nodiscard]] double coarsest_rounding(const Regression& fit) const {
    double most = test_->rounding(fit.target);
    for (const Index j : fit.columns) most = std::max(most, test_->rounding(j));
    return most;
  }

  [[nodiscard]] std::optional<Regression> simplified(const Candidate& candidate) const {
    const Regression& fit = candidate.fit;
    const double share = kSimpleRoundings * std::max(candidate.is_noise ? 0 : coarsest_rounding(fit), kFactorAccuracy);
    Vector t(fit.w.size());
    for (Index i = 0; i < t.size(); ++i) {
      const std::optional<double> simple = simple_near(fit.w[i].high, share * std::abs(fit.w[i].high));
      if (!simple) return std::nullopt;
      t[i] = *simple;
    }
    Regression simple(moments_, fit.target, fit.columns, t);
    const std::optional<double> constant = simple_near(rounded(simple.b), share * simple.largest_term(moments_));
    if (!constant) return std::nullopt;
    simple.b = {*constant};
    return simple;
  }

  /// A guess that passes the test needs no refinement.
  void try_simple_coefficients() {
    std::deque<Regression> guesses;
    std::vector<Regression*> tested;
    std::vector<Candidate*> guessed;
    std::vector<Candidate*> left;
    for (Candidate* candidate : open_) {
      std::optional<Regression> guess = simplified(*candidate);
      (guess ? guessed : left).push_back(candidate);
      if (guess) tested.push_back(&guesses.emplace_back(std::move(*guess)));
    }
    const std::vector<std::optional<Index>> rows = test_->check(tested);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (rows[i]) left.push_back(guessed[i]);
      if (!rows[i]) guessed[i]->fit = std::move(guesses[i]);
    }
    open_ = std::move(left);
  }

  void test_open() {
    std::vector<Regression*> fits;
    fits.reserve(open_.size());
    for (Candidate* candidate : open_) fits.push_back(&candidate->fit);
    const std::vector<std::optional<Index>> rows = test_->check_and_adjust(fits);
    for (std::size_t i = 0; i < rows.size(); ++i) open_[i]->breaking_row = rows[i];
    std::erase_if(open_, [](const Candidate* candidate) { return !candidate->breaking_row; });
  }

  /// The test means nothing until the relation is known to well below the rounding.
  void try_own_terms() {
    std::vector<Candidate*> rough = open_;
    std::erase_if(rough, [&](const Candidate* candidate) {
      return candidate->is_accurate && coarsest_rounding(candidate->fit) == kSingleRounding;
    });
    refine_all(rough);
    test_open();
  }

  /// A term that seemed to be the factor's noise may be real, where it stands beside a huge row or column.
  void try_all_terms() {
    const Index rank = std::ssize(kept_.columns());
    std::erase_if(open_, [&](const Candidate* candidate) { return std::ssize(candidate->support) == rank; });
    for (Candidate* candidate : open_) {
      Vector t = Vector::Zero(rank);
      t(candidate->support) = rounded(candidate->fit.w);
      candidate->fit = Regression(moments_, candidate->fit.target, kept_.columns(), t);
      candidate->solver = &kept_;
    }
    refine_all(open_);
    for (Candidate* candidate : open_) drop_negligible_terms(*candidate);
    test_open();
  }

  void drop_negligible_terms(Candidate& candidate) {
    Regression& fit = candidate.fit;
    Indices& columns = column_lists_.emplace_back();
    DoubleDoubles w;
    candidate.support.clear();
    for (Index i = 0; i < std::ssize(fit.w); ++i) {
      const Index j = fit.columns[i];
      if (std::abs(fit.w[i].high) * moments_.norm[j] < kLeastRefinedShare * moments_.norm[fit.target]) {
        fit.b += fit.w[i] * moments_.centre(j);
        continue;
      }
      candidate.support.push_back(i);
      columns.push_back(j);
      w.push_back(fit.w[i]);
    }
    fit.columns = columns;
    fit.w = std::move(w);
  }

  Passes& passes_;
  const Moments& moments_;
  const TriangularFactor& kept_;
  RowTest* test_;
  // Candidates point into these.
  std::deque<TriangularFactor> subsets_;
  std::deque<Indices> column_lists_;
  std::deque<Candidate> all_;
  std::vector<Candidate*> open_, trusted_;
  Index terms_ = 0;
};

}  // namespace

Confirmed confirm_relations(Passes& passes, const Moments& moments, const TriangularFactor& kept,
                            std::span<const Relation> relations, RowTest* test,
                            const std::function<bool(const Relation&)>& needs_test) {
  Confirmed out;
  std::vector<std::optional<ColumnDependency>> links(relations.size());
  if (test != nullptr) links = confirm_as_matrices(passes, moments, kept, relations, *test);
  for (Index next = 0; next < std::ssize(relations);) {
    Batch batch(passes, moments, kept, test);
    for (; next < std::ssize(relations) && !batch.is_full(); ++next) {
      if (!links[next]) batch.add(next, relations[next], needs_test(relations[next]));
    }
    batch.finish(links, out.broken);
  }
  for (std::optional<ColumnDependency>& link : links) out.links.push_back(std::move(link).value());
  return out;
}

}  // namespace linreg
