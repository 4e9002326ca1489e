#include "solve/queued_factor.hpp"

#include "solve/refine.hpp"

namespace linreg {
namespace {

KeptMatrix keep(const Lease& lease, const Matrix& values) { return {lease, lend(lease.host(), values)}; }

Matrix as_column(const Indices& indices) {
  return Eigen::Map<const Eigen::Matrix<Index, Eigen::Dynamic, 1>>(indices.data(), std::ssize(indices)).cast<double>();
}

/// Entries that become unified::SparseRows.
class SparseEntries {
 public:
  explicit SparseEntries(Index rows) : rows_(rows) {}

  void add(Index row, Index column, DoubleDouble value) {
    if (value.high != 0) rows_[row].emplace_back(column, value);
  }

  /// The infinity norm of diag(row_factors) A diag(column_sizes)^-1.
  [[nodiscard]] double scaled_norm(const Vector& row_factors, const Vector& column_sizes) const {
    double norm = 0;
    for (Index i = 0; i < row_factors.size(); ++i) {
      double sum = 0;
      for (const auto& [j, value] : rows_[i]) sum += row_factors[i] * std::abs(value.high) / column_sizes[j];
      norm = std::max(norm, sum);
    }
    return norm;
  }

  /// The starts, and the entries.
  [[nodiscard]] std::pair<KeptMatrix, KeptMatrix> keep_on(const Lease& lease) const {
    Indices starts{0};
    for (const auto& row : rows_) starts.push_back(starts.back() + std::ssize(row));
    Matrix entries(starts.back(), 3);
    Index next = 0;
    for (const auto& row : rows_) {
      for (const auto& [j, value] : row) entries.row(next++) << static_cast<double>(j), value.high, value.low;
    }
    return {keep(lease, as_column(starts)), keep(lease, entries)};
  }

 private:
  std::vector<std::vector<std::pair<Index, DoubleDouble>>> rows_;
};

unified::SparseRows rows_of(const std::pair<KeptMatrix, KeptMatrix>& kept) {
  return {kept.first.elements(), kept.second.elements()};
}

/// A MinimumNormMap is linear, so applying it to unit vectors gives its matrices.
struct MapMatrices {
  explicit MapMatrices(const KeptClosedForm& form)
      : expansion(1 + form.moments().features), penalty(std::ssize(form.solver().columns())) {
    const Indices& kept = form.solver().columns();
    const Index rank = std::ssize(kept);
    Moments moments = form.moments();
    moments.resize_targets(1);
    const auto apply = [&](const Vector& v) {
      Regression fit(moments, moments.features, kept, v);
      fit.b = {};
      DoubleDoubles slope(rank);
      form.minimum_norm().add_penalty_slope(fit.w, slope);
      return std::pair(form.minimum_norm().expand({&fit, 1}, moments), slope);
    };

    // The columns that no link involves have only their diagonal entries, and one vector finds them all.
    Vector unlinked = Vector::Ones(rank);
    unlinked(form.linked()).setZero();
    const auto [diagonal, diagonal_slope] = apply(unlinked);
    for (Index i = 0; i < rank; ++i) {
      if (unlinked[i] == 0) continue;
      expansion.add(1 + kept[i], i, {diagonal.coefficients[kept[i]]});
      penalty.add(i, i, diagonal_slope[i]);
    }
    for (const Index i : form.linked()) {
      const auto [model, slope] = apply(Vector::Unit(rank, i));
      expansion.add(0, i, {model.intercepts[0]});
      for (Index j = 0; j < moments.features; ++j) expansion.add(1 + j, i, {model.coefficients[j]});
      for (Index j = 0; j < rank; ++j) penalty.add(j, i, slope[j]);
    }
  }

  SparseEntries expansion, penalty;
};

class QueuedClosedForm final : public QueuedFactor {
 public:
  QueuedClosedForm(const KeptClosedForm& form, const Rows& rows, const Lease& lease) : form_(form) {
    const Moments& moments = form.moments();
    const Indices& kept = form.solver().columns();
    const auto peak = [&](Index j) {
      return estimated_peak(rounded(moments.centre(j)), moments.norm[j] / std::sqrt(moments.weight));
    };
    Matrix columns(kept.size(), 3);
    for (Index i = 0; i < columns.rows(); ++i)
      columns.row(i) << moments.centre(kept[i]).high, moments.centre(kept[i]).low, peak(kept[i]);
    Matrix sizes = Matrix::Ones(1 + moments.features, 2);
    for (Index j = 0; j < moments.features; ++j)
      sizes.row(1 + j) << moments.typical(j) / moments.scale(j), peak(j) / moments.scale(j);
    columns_ = keep(lease, columns);
    sizes_ = keep(lease, sizes);
    sampled_rows_ = keep(lease, as_column(spread_rows(rows.count(), unified::kMedianRows)));

    const MapMatrices map(form);
    expansion_ = map.expansion.keep_on(lease);
    penalty_ = map.penalty.keep_on(lease);
    amplification_ = std::max(1.0, map.expansion.scaled_norm(sizes.col(1), columns.col(2)));

    // Over the root of the weight, a target's length about its shift is at most about twice the largest term, and the
    // length of each scaled coefficient is at most that term.
    const double worst_error =
        amplification_ * std::sqrt(moments.weight) * form.solver().error().of_fit(2, std::sqrt(kept.size()));
    steps_ = std::max(steps_to_meet_contract(worst_error), form.minimum_norm().is_linked() && !kept.empty() ? 1 : 0);
  }

  void solve(Gpu& gpu, const Rows& rows, const unified::SolveOutput& output) const override {
    const Moments& moments = form_.moments();
    const Index k = rows.y.cols;
    const Index rank = columns_.elements().rows;
    const DenseMatrix sample = gpu.allocate(sampled_rows_.elements().rows, 1 + k);
    gpu.run(unified::SampleTargets{rows, {sampled_rows_.elements()}, sample});
    const KeptClosedForm::FirstSolution first = form_.queue_first(
        gpu, sample, {}, [&](const CrossRequest& request) { return gpu.cross_products(rows, request); });

    const DenseMatrix terms = gpu.allocate(2 * (rank + 2), k);
    const DenseMatrix progress = gpu.allocate(k, unified::Fits::kProgressColumns);
    const DenseMatrix expanded = gpu.allocate(rows.predictors(), k);
    const DenseMatrix rounding = gpu.allocate(rows.predictors(), k);
    const DenseMatrix right_sides = gpu.allocate(steps_ > 0 ? rank : 0, k);
    const unified::Fits fits{terms, progress};
    const MatrixRef& columns = columns_.elements();
    const unified::KeptColumns kept{form_.unit_columns().factors, columns.columns(0, 2), columns.col(2)};
    const unified::NewTargets targets{first.sums, first.frame, moments.weight, moments.intercept};
    DenseMatrix gradient;
    for (int step = 0; step <= steps_; ++step) {
      if (step > 0) {
        gradient =
            gpu.resident_gradient(rows, {first.frame.col(0), moments.frame.weight_scale, form_.unit_columns().indices,
                                         terms, progress.col(unified::Fits::kIsUnsettled)});
        gpu.run(unified::StepRightSides{fits, kept, rows_of(penalty_), gradient, moments.intercept, first.scaled,
                                        right_sides});
        gpu.potrs(form_.u(), first.scaled);
      }
      gpu.run(unified::AdvanceFits{fits, kept, targets, form_.solver().error(), first.scaled, right_sides, gradient});
      gpu.run(unified::ExpandFits{fits, rows_of(expansion_), expanded, rounding});
      // As in `finish_fits`, the first estimate does not see through the links.
      const bool needs_step = step == 0 && steps_ > 0 && form_.minimum_norm().is_linked();
      gpu.run(unified::JudgeFits{fits, targets, expanded, rounding, sizes_.elements(), amplification_, needs_step,
                                 step == steps_ ? output : unified::SolveOutput{}});
    }
  }

 private:
  const KeptClosedForm& form_;
  KeptMatrix columns_;  // The centres and the peaks of unified::KeptColumns.
  KeptMatrix sizes_;    // As in unified::JudgeFits.
  KeptMatrix sampled_rows_;
  std::pair<KeptMatrix, KeptMatrix> expansion_, penalty_;
  double amplification_ = 1;
  int steps_ = 0;
};

class QueuedRowSpace final : public QueuedFactor {
 public:
  QueuedRowSpace(const KeptRowSpace& space, const Lease& lease) : space_(space) {
    const RowWeights& weights = space.weights();
    const DualEquations equations = space.equations(lease.backend());
    Matrix rows(weights.rows.size(), 4);
    rows << as_column(weights.rows), weights.weights, weights.weights.cwiseSqrt(),
        weights.reflector.size() > 0 ? weights.reflector : weights.weights;
    rows_ = keep(lease, rows);
    Matrix columns(equations.b.cols, 3);
    columns << equations.columns.means, equations.columns.typical, equations.peaks();
    columns_ = keep(lease, columns);
    hidden_error_ = equations.hidden_error(true, lease.host());
  }

  void solve(Gpu& gpu, const Rows& rows, const unified::SolveOutput& output) const override {
    // One step gains six digits or more, and the next shows what is left.
    constexpr int kSteps = 2;
    const auto& [b, u, penalty, weight, of_x, metric, tolerance] = space_.equations(gpu);
    const Index k = rows.y.cols;
    const MatrixRef& known = rows_.elements();
    const DenseMatrix given = gpu.allocate(known.rows, k);
    const DenseMatrix scales = gpu.allocate(k, 1);
    const DenseMatrix sizes = gpu.allocate(k, 2);
    gpu.run(unified::GatherTargets{rows, {known.col(0)}, given, scales});
    const MatrixRef reflector = space_.weights().reflector.size() > 0 ? known.col(3) : MatrixRef();
    gpu.run(unified::CentreAndReflect{given, known.col(1), known.col(2), reflector, weight, sizes});

    const DenseMatrix dual = zeros(gpu, b.rows, k);
    const DenseMatrix w = zeros(gpu, b.cols, k);
    const DenseMatrix residuals = gpu.allocate(b.rows, k);
    const DenseMatrix change = gpu.allocate(b.cols, k);
    const MatrixRef& compression = space_.compression();
    const Index height = compression.empty() ? b.rows : compression.cols;
    DenseMatrix right = given.share(given.block(known.rows - height, 0, height, k));
    if (!compression.empty()) right = product({compression, nullptr, &gpu}, right);
    for (int step = 0; step <= kSteps; ++step) {
      gpu.run(unified::SubtractMultiple{right, penalty, metric.empty() ? dual : product(metric, dual), residuals});
      if (step > 0) gpu.gemm(-1, b, w, 1, residuals);
      gpu.potrs(u, residuals);
      gpu.gemm(1, b.transposed(), residuals, 0, change);
      gpu.run(unified::Accumulate{residuals, dual});
      gpu.run(unified::Accumulate{change, w});
    }
    gpu.run(unified::JudgeDualFits{w, change, dual, scales, sizes, columns_.elements(), weight, hidden_error_, output});
  }

 private:
  const KeptRowSpace& space_;
  KeptMatrix rows_;  // For each row with weight: its number, its weight, the root of that, and the reflector's entry.
  KeptMatrix columns_;  // As in unified::JudgeDualFits.
  double hidden_error_ = 0;
};

}  // namespace

std::unique_ptr<const QueuedFactor> QueuedFactor::of(const KeptFactor& factor, const Rows& rows, const Lease& lease) {
  std::unique_ptr<const QueuedFactor> made;
  if (const KeptRowSpace* const space = factor.row_space()) {
    made = std::make_unique<QueuedRowSpace>(*space, lease);
  } else {
    made = std::make_unique<QueuedClosedForm>(*factor.closed_form(), rows, lease);
  }
  lease.backend().wait();
  return made;
}

}  // namespace linreg
