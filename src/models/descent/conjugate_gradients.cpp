// Descent that needs no learning rate: conjugate gradients (Hestenes and Stiefel, 1952) on centred, scaled columns. On
// a quadratic loss they are descent with the best step and the best momentum in every epoch.
//
// A small gradient does not prove that the coefficients are right. So each run restarts from the compensated
// gradient, and descent has converged only when a whole run no longer moves any term.
#include <algorithm>
#include <cmath>
#include <utility>

#include "models/descent/descent.hpp"
#include "solve/basis.hpp"
#include "solve/row_space.hpp"
#include "solve/smooth_rank.hpp"

namespace linreg {
namespace {

/// Up to this width the rank is found first, as for a fit, so that descent too ends at the solution of least norm.
constexpr Index kWidestAnalysed = 2048;
/// Up to this condition of wide rows, steps in the caller's units converge quickly, and need no basis of the columns.
constexpr double kMostRowCondition = 300;
/// Rounding leads those steps out of the space of the rows. A ridge of this share of the squares of X brings them back.
constexpr double kLeastRidgeShare = 1e-10;
/// A run ends when it has cut the scaled gradient by this factor.
constexpr double kRunReduction = 1e-12;
constexpr int kMostRuns = 8;

class ConjugateGradients {
 public:
  ConjugateGradients(RowPasses& passes, const Moments& moments, const MinimumNormMap& minimum_norm,
                     const DescentOptions& descent, Vector scaling)
      : passes_(passes),
        moments_(moments),
        minimum_norm_(minimum_norm),
        descent_(descent),
        scaling_(std::move(scaling)),
        on_gram_(moments.sums.has_gram() && !descent.force_gradient_kernel),
        penalty_diagonal_(scaling_.cwiseProduct(minimum_norm.penalty_diagonal()).cwiseAbs2()),
        units_(Vector::Map(&moments.frame.scale[1], moments.features)(kept())),
        centres_(Vector::NullaryExpr(units_.size(), [&](Index i) { return rounded(moments.centre(kept()[i])); })),
        moved_(Matrix::Zero(scaling_.size(), moments.targets())),
        objective_(moments.targets()) {
    if (on_gram_) gram_ = to_host(moments.sums.scaled_gram(kept()));
    if (minimum_norm.is_linked() && minimum_norm.is_penalised()) {
      const Matrix root = minimum_norm.penalty_root() * scaling_.asDiagonal();
      penalty_ = gram_of(lend(passes.host(), root));
    }
    for (Index t = 0; t < moments.targets(); ++t) {
      fits_.emplace_back(moments, moments.features + t, kept(), Vector::Zero(scaling_.size()));
    }
  }

  DescentResult descend() {
    for (int run = 0; run < kMostRuns; ++run) {
      const std::vector<Regression> before = fits_;
      const bool is_whole = run_from(restart());
      move_fits();
      if (!is_whole) break;
      if (std::ranges::equal(before, fits_, [&](const auto& a, const auto& b) { return barely_moved(a, b); })) {
        result_.stop_reason = StopReason::converged;
        break;
      }
    }
    static_cast<Model&>(result_) = minimum_norm_.expand(fits_);
    return result_;
  }

 private:
  [[nodiscard]] const Indices& kept() const { return minimum_norm_.kept(); }

  /// Each term is settled to nine digits of its own, or else to thirteen of the largest.
  [[nodiscard]] bool barely_moved(const Regression& from, const Regression& to) const {
    constexpr double kOwnShare = 1e-9;
    constexpr double kShareOfLargest = 1e-13;
    const double floor = kShareOfLargest * to.largest_term(moments_);
    const auto is_settled = [&](DoubleDouble before, DoubleDouble after, double size) {
      return std::abs(rounded(after - before)) * size <= std::max(kOwnShare * std::abs(after.high) * size, floor);
    };
    for (std::size_t i = 0; i < to.w.size(); ++i) {
      if (!is_settled(from.w[i], to.w[i], moments_.typical(kept()[i]))) return false;
    }
    return is_settled(from.b, to.b, 1);
  }

  /// In double-double arithmetic, which would take longer than an epoch on wide data.
  const std::vector<Regression>& move_fits() {
    for (Index t = 0; t < moved_.cols(); ++t) fits_[t].advance(moments_, moved_.col(t).cwiseProduct(scaling_));
    moved_.setZero();
    return fits_;
  }

  /// Half the true gradient, in scaled units.
  Matrix restart() {
    std::vector<Regression*> all(fits_.size());
    std::ranges::transform(fits_, all.begin(), [](Regression& fit) { return &fit; });
    std::vector<Slope> slopes = exact_slopes(passes_, moments_, all);
    Matrix gradient(scaling_.size(), moments_.targets());
    for (Index t = 0; t < moments_.targets(); ++t) {
      objective_[t] = slopes[t].squares + minimum_norm_.add_penalty_slope(fits_[t].w, slopes[t].centred);
      gradient.col(t) = rounded(slopes[t].centred).cwiseProduct(scaling_);
      fits_[t].advance(moments_, {}, slopes[t].mean_residual);
    }
    return gradient;
  }

  /// The centred Gram matrix times `w`, by the gradient kernel, which works in the caller's units.
  Matrix read_curvature(const Matrix& w) {
    const Index p = moments_.features + 1;
    Matrix c = Matrix::Zero(p, w.cols());
    for (Index t = 0; t < w.cols(); ++t) {
      c(0, t) = -centres_.dot(w.col(t));
      for (Index i = 0; i < w.rows(); ++i) c(kept()[i] + 1, t) = w(i, t) * units_[i];
    }
    const std::vector<double> values = passes_.gradient(span_of(c), false);
    const Eigen::Map<const Matrix> sums(values.data(), p + 2, w.cols());
    Matrix product(w.rows(), w.cols());
    for (Index t = 0; t < w.cols(); ++t) {
      for (Index i = 0; i < w.rows(); ++i)
        product(i, t) = (sums(kept()[i] + 1, t) * units_[i] - sums(0, t) * centres_[i]) * moments_.frame.weight_scale;
    }
    return product;
  }

  /// Half the Hessian times `direction`, in scaled units.
  Matrix curvature(const Matrix& direction) {
    const Matrix w = scaling_.asDiagonal() * direction;
    Matrix product = on_gram_ ? Matrix::Zero(w.rows(), w.cols()).eval() : read_curvature(w);
    if (on_gram_) passes_.host().gemm(1, ref_of(gram_).transposed(), ref_of(w), 1, ref_of(product));
    product = scaling_.asDiagonal() * product;
    if (penalty_.empty()) return product + penalty_diagonal_.asDiagonal() * direction;
    passes_.host().gemm(1, penalty_.transposed(), ref_of(direction), 1, ref_of(product));
    return product;
  }

  [[nodiscard]] double loss() const {
    double sum = 0;
    for (const Regression& fit : fits_) {
      const double scale = moments_.scale(fit.target);
      sum += std::max(0.0, objective_[fit.target - moments_.features]) / moments_.weight / scale / scale;
    }
    return sum;
  }

  /// One run of conjugate gradients, for all targets at once. Returns false if it was cut short.
  bool run_from(Matrix gradient) {
    const Index epochs = descent_.epochs.value_or(std::min(kMostEpochs, 1000 + 200 * scaling_.size()));
    Matrix direction = -gradient;
    Eigen::ArrayXd squares = gradient.colwise().squaredNorm().transpose();
    const Eigen::ArrayXd enough = kRunReduction * kRunReduction * squares;
    while ((squares > enough).any()) {
      if (std::ssize(result_.losses) == epochs) return false;
      const Matrix change = curvature(direction);
      for (Index t = 0; t < gradient.cols(); ++t) {
        if (squares[t] <= enough[t]) continue;
        const double step = squares[t] / direction.col(t).dot(change.col(t));
        if (!(step > 0 && std::isfinite(step))) return false;  // Rounding has hidden the curvature.
        moved_.col(t) += step * direction.col(t);
        objective_[t] -= step * squares[t];
        gradient.col(t) += step * change.col(t);
        const double before = std::exchange(squares[t], gradient.col(t).squaredNorm());
        direction.col(t) = squares[t] / before * direction.col(t) - gradient.col(t);
      }
      if (!finish_epoch(result_, descent_, loss(), [&] { return minimum_norm_.expand(move_fits()); })) return false;
    }
    return true;
  }

  RowPasses& passes_;
  const Moments& moments_;
  const MinimumNormMap& minimum_norm_;
  const DescentOptions& descent_;
  Vector scaling_;  // Coefficients in the frame are this times the scaled ones.
  bool on_gram_;
  // Half the Hessian of the penalty, in scaled units. It is a full matrix only where columns are linked.
  Vector penalty_diagonal_;
  DenseMatrix penalty_;
  Vector units_, centres_;  // Of the kept columns, in the frame.
  Matrix moved_;            // The steps that the fits have yet to take, in scaled units.
  Matrix gram_;
  std::vector<Regression> fits_;
  Vector objective_;  // For each target, in the frame's units.
  DescentResult result_;
};

/// Gives the Hessian a unit diagonal.
Vector unit_scaling(const Moments& moments, const MinimumNormMap& minimum_norm) {
  return moments.norm(minimum_norm.kept()).binaryExpr(minimum_norm.penalty_diagonal(), [](double norm, double penalty) {
    return 1 / std::hypot(norm, penalty);
  });
}

/// The rank of wide rows, if they and the ridge make descent on all columns quick and safe.
std::optional<Index> rank_of_easy_rows(RowPasses& passes, const Options& options) {
  std::optional<DualRows> rows = options.ridge > 0 ? RowSpace::copy_rows(passes, options) : std::nullopt;
  if (!rows || options.ridge < kLeastRidgeShare * rows->weights.weights.sum() * rows->x_sizes().typical.squaredNorm())
    return std::nullopt;
  passes.count_reads(1);
  rows->gram = row_products(rows->b);
  // Smooth rows have few singular values that the ridge does not outweigh, and each takes only a few steps.
  if (const std::optional<Result> smooth = find_smooth_rank(passes, *rows)) return smooth->rank;
  const std::optional<RowSpace> space = RowSpace::of_any_rank(passes, std::move(*rows), false);
  return space && space->condition() <= kMostRowCondition ? std::optional(space->findings().rank) : std::nullopt;
}

}  // namespace

DescentResult descend_by_conjugate_gradients(RowPasses& passes, const Options& options, const DescentOptions& descent) {
  const Rows& rows = passes.rows();
  const bool finds_rank = rows.x.cols <= kWidestAnalysed;
  std::optional<Index> rank = finds_rank ? rank_of_easy_rows(passes, options) : std::nullopt;
  const bool analysed = finds_rank && !rank;
  Moments moments = measure(passes, options.intercept, analysed && !is_wide(rows) ? Detail::gram : Detail::columns);
  const Indices varying = varying_columns(passes, moments, options.rank_tolerance);
  Indices columns = varying;
  std::vector<ColumnDependency> links;
  if (analysed) {
    Basis basis = find_basis(passes, moments, varying, options.rank_tolerance);
    if (basis.unresolved) throw Error(*basis.unresolved);
    rank = std::ssize(basis.kept.columns());
    // As in a fit, links that hold only to f32's rounding are not imposed on a ridge that outweighs it.
    if (!basis.is_coarse() || options.rank_tolerance > 0 ||
        !is_rounding_outweighed(moments, varying, {options.ridge})) {
      columns = basis.kept.columns();
      links = std::move(basis.links);
    }
  }
  const MinimumNormMap minimum_norm(moments, columns, std::move(links), {options.ridge});
  Vector scaling = unit_scaling(moments, minimum_norm);
  // Where many models fit equally, steps in the caller's units stay in the span of the rows, and so end at the
  // shortest. A ridge then has the same curvature in all other directions, which costs only one step.
  const bool is_mostly_dependent = analysed ? 2 * rank.value() < std::ssize(columns) : is_wide(rows);
  if (is_mostly_dependent && scaling.size() > 0) {
    const Vector units = Eigen::Map<const Vector>(&moments.frame.scale[1], rows.x.cols)(minimum_norm.kept());
    scaling = scaling.cwiseProduct(units).minCoeff() * units.cwiseInverse();
  }
  DescentResult result = ConjugateGradients(passes, moments, minimum_norm, descent, std::move(scaling)).descend();
  if (rank) result.rank = rank;
  return result;
}

}  // namespace linreg
