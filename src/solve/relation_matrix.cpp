#include "solve/relation_matrix.hpp"

#include <deque>

#include "base/interrupt.hpp"
#include "data/row_passes.hpp"
#include "solve/gram_pivoting.hpp"

namespace linreg {
namespace {

/// About this many values are copied at a time, and never fewer rows than make a product efficient.
constexpr Index kRelationCopyValues = Index{1} << 17;
constexpr Index kLeastRelationRows = 256;
/// Each pass tests the relations and then corrects them. The second is for those that were too rough to hold.
constexpr int kMostRelationPasses = 2;
/// The relations are not adjusted to single rows, so this share of their allowance leaves room for the correction.
constexpr double kShareOfAllowance = 0.9;

/// The relations that have the same terms.
class RelationMatrix {
 public:
  RelationMatrix(const Moments& moments, const TriangularFactor& kept, std::span<const Relation> relations,
                 Indices places)
      : moments_(moments), solver_(kept.subset(moments, relations[places[0]].support)), places_(std::move(places)) {
    for (const Index place : places_) {
      const Relation& relation = relations[place];
      targets_.push_back(relation.column);
      fits_.emplace_back(moments, relation.column, solver_.columns(),
                         moments.norm[relation.column] * relation.t.cwiseQuotient(solver_.norm()));
    }
  }
  RelationMatrix(const RelationMatrix&) = delete;
  RelationMatrix& operator=(const RelationMatrix&) = delete;

  void begin_pass(RowTest& test) {
    const Index r = std::ssize(solver_.columns());
    t_.resize(1 + r, std::ssize(fits_));
    allowances_.resize(2 + r, t_.cols());
    for (Index c = 0; c < t_.cols(); ++c) {
      const Regression& fit = fits_[c];
      DoubleDouble constant = fit.b - DoubleDouble{moments_.frame.shift[1 + fit.target]};
      for (Index i = 0; i < r; ++i) constant += fit.w[i] * moments_.frame.shift[1 + fit.columns[i]];
      t_.col(c) << rounded(constant), rounded(fit.w);
      allowances_.col(c) = kShareOfAllowance * test.allowances(fit);
    }
    gradient_ = Matrix::Zero(t_.rows(), t_.cols());
    holds_.assign(t_.cols(), true);
  }

  /// Takes rows of [s X], all of which have weight.
  void add(const Eigen::Ref<const Matrix>& rows, Backend& host) {
    const auto scaled = [&](Index j) { return rows.col(1 + j).array() * moments_.scale(j); };
    Matrix z(rows.rows(), t_.rows());
    z.col(0).setOnes();
    // A row is allowed no less than one with the least magnitude in each column would be.
    Vector least = Vector::Ones(allowances_.rows());
    for (Index i = 1; i < z.cols(); ++i) {
      const Index j = solver_.columns()[i - 1];
      z.col(i) = scaled(j) - moments_.frame.shift[1 + j];
      least[1 + i] = scaled(j).abs().minCoeff();
    }
    const DenseMatrix residuals = product(lend(host, z), ref_of(t_));
    for (Index c = 0; c < t_.cols(); ++c) {
      auto r = map_of(residuals).col(c).array();
      r -= scaled(targets_[c]) - moments_.frame.shift[1 + targets_[c]];
      least[1] = scaled(targets_[c]).abs().minCoeff();
      holds_[c] = holds_[c] && (r.abs() <= allowances_.col(c).dot(least)).all();
      r *= rows.col(0).array() * moments_.frame.weight_scale;
    }
    host.gemm(1, ref_of(z).transposed(), residuals, 1, ref_of(gradient_));
  }

  /// Takes a step of refinement. Returns whether all relations held before it.
  bool end_pass() {
    if (!moments_.intercept) gradient_.row(0).setZero();
    const Matrix steps =
        solver_.solve(moments_.offset(solver_.columns()) * gradient_.row(0) - gradient_.bottomRows(t_.rows() - 1));
    for (Index c = 0; c < t_.cols(); ++c) fits_[c].advance(moments_, steps.col(c), gradient_(0, c) / moments_.weight);
    return std::ranges::count(holds_, false) == 0;
  }

  void hand_over(std::span<const Relation> relations, std::vector<std::optional<ColumnDependency>>& links) {
    for (Index c = 0; c < t_.cols(); ++c) {
      if (holds_[c])
        links[places_[c]] = {targets_[c], relations[places_[c]].support, std::move(fits_[c].w), fits_[c].b};
    }
  }

 private:
  const Moments& moments_;
  TriangularFactor solver_;
  Indices places_, targets_;
  std::vector<Regression> fits_;
  Matrix t_, gradient_;  // For [1 X] as the frame shifts it.
  Matrix allowances_;
  std::vector<bool> holds_;
};

void read_rows(RowPasses& passes, const std::vector<RelationMatrix*>& matrices) {
  const Index n = passes.rows().count();
  const Index height = std::max(kLeastRelationRows, kRelationCopyValues / passes.rows().columns());
  passes.count_reads(1);
  for (Index top = 0; top < n; top += height) {
    poll_interrupt();
    Indices chosen = first_indices(std::min(height, n - top));
    for (Index& row : chosen) row += top;
    DenseMatrix rows = passes.sample(chosen, passes.host());
    Indices weighted = first_indices(rows.rows);
    if (std::erase_if(weighted, [&](Index i) { return rows(i, 0) == 0; }) > 0)
      rows = upload(passes.host(), map_of(rows)(weighted, Eigen::all));
    if (weighted.empty()) continue;
    for (RelationMatrix* matrix : matrices) matrix->add(map_of(rows), passes.host());
  }
}

}  // namespace

std::vector<std::optional<ColumnDependency>> confirm_as_matrices(Passes& passes, const Moments& moments,
                                                                 const TriangularFactor& kept,
                                                                 std::span<const Relation> relations, RowTest& test) {
  std::vector<std::optional<ColumnDependency>> links(relations.size());
  // A team's rows would all have to travel to one rank.
  auto* const rows = dynamic_cast<RowPasses*>(&passes);
  if (rows == nullptr || rows->has_team() || kept.gram_condition() != TriangularFactor::kFromGram) return links;
  std::map<Indices, Indices> alike;
  for (Index i = 0; i < std::ssize(relations); ++i) {
    if (test.rounding(relations[i].column) > kExactRounding) alike[relations[i].support].push_back(i);
  }
  std::deque<RelationMatrix> all;
  std::vector<RelationMatrix*> open;
  for (const auto& [support, places] : alike) {
    if (are_many(std::ssize(places), std::ssize(support)))
      open.push_back(&all.emplace_back(moments, kept, relations, places));
  }
  for (int pass = 0; pass < kMostRelationPasses && !open.empty(); ++pass) {
    for (RelationMatrix* matrix : open) matrix->begin_pass(test);
    read_rows(*rows, open);
    std::erase_if(open, [](RelationMatrix* matrix) { return matrix->end_pass(); });
  }
  for (RelationMatrix& matrix : all) matrix.hand_over(relations, links);
  return links;
}

}  // namespace linreg
