#include "models/ridge/dual.hpp"

#include "backend/accuracy.hpp"
#include "data/checks.hpp"
#include "models/ridge/chosen_fits.hpp"
#include "models/ridge/dual_scores.hpp"
#include "solve/basis.hpp"
#include "solve/dual_findings.hpp"
#include "solve/sliced_product.hpp"

namespace linreg {
namespace {

/// A step of refinement in f64 is taken, so the change that it shows is a measured bound on the error that is left. It
/// needs less of a margin than an estimate does.
constexpr double kMostShownChange = kContractError / 5;
constexpr int kMostPlainSteps = 2;
/// The share of K that the ordinary columns make must stay well above its rounding, or it would hide their rank.
constexpr double kMostLengthRatio = 1e6;

bool are_even(const Vector& norms) {
  std::vector<double> lengths = to_vector(norms);
  std::erase(lengths, 0.0);
  if (lengths.empty()) return false;
  const auto middle = lengths.begin() + std::ssize(lengths) / 2;
  std::ranges::nth_element(lengths, middle);
  return norms.maxCoeff() <= kMostLengthRatio * *middle;
}

/// The fit w = B^T a, where (K + penalty I) a = y, with a penalty for each target.
class DualFit {
 public:
  DualFit(RowPasses& passes, const DualRows& rows, ShiftedSolver& solver, std::span<const double> penalties)
      : passes_(passes),
        rows_(rows),
        solver_(solver),
        d_(rows.b.cols),
        k_(rows.y.cols),
        penalties_(Vector::Map(penalties.data(), k_)),
        model_{std::vector<double>(d_ * k_), std::vector<double>(k_)} {}

  std::optional<Model> solve(bool may_refine) && {
    const Indices rough = solve_in_f64(may_refine);
    if (!slopes().allFinite() || (!rough.empty() && !(may_refine && refine(rough)))) return std::nullopt;
    return std::move(model_);
  }

 private:
  Eigen::Map<Matrix> slopes() { return {model_.coefficients.data(), d_, k_}; }

  /// Sets a target's intercept from its slopes, and returns the largest of its terms and itself.
  double complete(Index t) {
    const ColumnSizes& sizes = rows_.sizes;
    model_.intercepts[t] = intercept_of(sizes.means[d_ + t], sizes.means, slopes().col(t));
    return std::max({sizes.typical[d_ + t], std::abs(model_.intercepts[t]),
                     slopes().col(t).cwiseAbs().cwiseProduct(sizes.typical.head(d_)).maxCoeff()});
  }

  /// Finds w again in slices, for the targets whose `hidden` rounding is too large. Returns whether there were any.
  bool recombine(const DenseMatrix& dual, const DenseMatrix& w, Vector& hidden) {
    Indices coarse = first_indices(k_);
    std::erase_if(coarse, [&](Index t) { return meets_contract(hidden[t], rows_.sizes.typical[d_ + t]); });
    if (!coarse.empty()) slopes() = map_of(fetch(w));
    std::erase_if(coarse, [&](Index t) { return meets_contract(hidden[t], complete(t)); });
    if (coarse.empty()) return false;
    Backend& backend = w.backend();
    const FineProduct fine = combine_in_slices(passes_, rows_, map_of(fetch(dual))(Eigen::all, coarse));
    backend.run(unified::Scatter{lend(backend, fine.w), w, {}, Selected(backend, coarse)});
    hidden(coarse) *= fine.share;
    passes_.count_reads(1);
    return true;
  }

  /// As DualEquations does for one penalty. Returns the targets that it could not take to the contract.
  Indices solve_in_f64(bool may_read_rows) {
    Backend& backend = rows_.b.backend();
    const ColumnSizes columns = rows_.x_sizes();
    const DualEquations sizes{rows_.b, {}, 0, rows_.weights.weights.sum(), columns};
    const Vector peaks = sizes.peaks();
    DenseMatrix dual = solver_.solve(rows_.y, penalties_);
    const DenseMatrix w = product(transposed(rows_.b), dual);
    const double rounding = sizes.hidden_error(false, passes_.host());
    Vector hidden = rounding * column_squares(dual).cwiseSqrt();
    const bool is_fine = may_read_rows && recombine(dual, w, hidden);
    Indices rough;
    bool gains = true;  // Whether a further step could settle any target.
    for (int step = 0; step < kMostPlainSteps && std::exchange(gains, false); ++step) {
      const DenseMatrix residuals = sum_of(rows_.y, scaled(dual, {}, -penalties_));
      backend.gemm(-1, rows_.b, w, 1, residuals);
      const DenseMatrix dual_change = solver_.solve(residuals, penalties_);
      const DenseMatrix held_change = product(transposed(rows_.b), dual_change);
      dual = sum_of(dual, dual_change);
      if (is_fine) hidden += rounding * column_squares(dual_change).cwiseSqrt();  // It is otherwise negligible.
      backend.run(unified::Accumulate{held_change, w});
      const DenseMatrix change = fetch(held_change);
      slopes() = map_of(fetch(w));
      rough.clear();
      for (Index t = 0; t < k_; ++t) {
        const auto own = map_of(change).col(t);
        const double shown =
            std::max(own.cwiseProduct(peaks).lpNorm<Eigen::Infinity>(), std::abs(columns.means.dot(own)));
        const double largest = complete(t);
        const bool can_settle = meets_contract(hidden[t], largest);
        if (can_settle && shown <= kMostShownChange * largest) continue;
        rough.push_back(t);
        gains = gains || can_settle;
      }
    }
    return rough;
  }

  /// Rows that nearly depend on each other make a large, so that B^T a cancels. The compensated gradient g of the given
  /// rows shows what that lost, and the step is (g - B^T (K + penalty I)^-1 B g) / penalty, by Woodbury's identity.
  bool refine(const Indices& targets) {
    const Moments moments = measure(passes_, rows_.weights.reflector.size() > 0, Detail::columns);
    const auto is_one = [](double scale) { return scale == 1; };
    if (!is_one(moments.frame.weight_scale) || !std::ranges::all_of(moments.frame.scale, is_one)) return false;
    const MinimumNormMap plain(moments, first_indices(d_), {}, {1});
    std::vector<Regression> fits;
    fits.reserve(targets.size());
    std::vector<Regression*> rough;
    for (const Index t : targets) rough.push_back(&fits.emplace_back(moments, d_ + t, plain.kept(), slopes().col(t)));
    const auto step = [&](const Matrix& right, const Vector& own) {
      const DenseMatrix dual = solver_.solve(product(rows_.b, lend(passes_.backend(), right)), own);
      const Vector varies = (rows_.sizes.norms.head(d_).array() > 0).cast<double>();
      return RidgeSteps{
          varies.asDiagonal() * (right - to_host(product(transposed(rows_.b), dual))) * own.cwiseInverse().asDiagonal(),
          {}};
    };
    if (!refine_fits(passes_, moments, std::move(rough), plain, span_of(penalties_), step)) return false;
    for (const Regression& fit : fits) {
      slopes().col(fit.target - d_) = rounded(fit.w);
      model_.intercepts[fit.target - d_] = rounded(fit.b);
    }
    return true;
  }

  RowPasses& passes_;
  const DualRows& rows_;
  ShiftedSolver& solver_;
  Index d_, k_;
  Vector penalties_;
  Model model_;
};

/// How many eigenvalues of K are no more than its own noise, or than the rounding of the columns could make.
Index count_suspects(Passes& passes, const DualRows& rows, const Eigenpairs& pairs) {
  const Index d = rows.b.cols;
  const Vector allowed = kSuspectRoundings * std::sqrt(rows.weights.weights.sum()) *
                         rows.sizes.typical.head(d).cwiseProduct(rows.sizes.norms.head(d).cwiseSign());
  const auto below = [&](double least) { return (pairs.values.array() <= std::max(pairs.noise, least)).count(); };
  const Index count = below((kSingleRounding * allowed).squaredNorm());
  return count == below(0) ? count : below(column_roundings(passes).cwiseProduct(allowed).squaredNorm());
}

/// Whether the suspects are relations among the rows that hold to the rounding of f64.
bool are_exact(const DualRows& rows, const Eigenpairs& pairs, Index suspects) {
  const DenseMatrix residuals = product(transposed(rows.b), pairs.vectors.columns(0, suspects));
  return (column_squares(residuals).array() <= kFactorNoise * kFactorNoise * pairs.values.tail<1>()[0]).all();
}

RowProjector projector_of(const DualRows& rows, const Eigenpairs& pairs, Index suspects) {
  const Index rank = pairs.values.size() - suspects;
  const auto solve = [span = pairs.vectors.share(pairs.vectors.columns(suspects, rank)),
                      inverses = Vector(pairs.values.tail(rank).cwiseInverse())](const Matrix& v) {
    return product_on_host(span, inverses.asDiagonal() * product_on_host(transposed(span), v));
  };
  const double least = pairs.values.tail(rank).minCoeff();
  return {rows.b, rank, solve, pairs.noise / least, std::sqrt(least)};
}

}  // namespace

std::optional<RidgeResult> search_dual(RowPasses& passes, const Options& options, const RidgeOptions& ridge,
                                       const Indices& labels) {
  const Rows& shape = passes.rows();
  const auto n = static_cast<double>(shape.count());
  check_memory(
      n * (2 * static_cast<double>(shape.columns()) + 8 * n) + 4 * static_cast<double>(shape.x.cols * shape.y.cols),
      shape);
  std::optional<DualRows> rows = DualRows::of(passes, options.intercept);
  if (!rows || rows->weights.rows.size() < 3) return std::nullopt;
  const Vector norms = rows->x_sizes().norms;
  if (!are_even(norms)) return std::nullopt;
  rows->gram = row_products(rows->b);
  // B (B^T V) keeps the digits that K has lost.
  const auto times_gram = [&](const DenseMatrix& v) { return product(rows->b, product(transposed(rows->b), v)); };
  const double least = ridge.penalties.empty() ? 0 : std::ranges::min(ridge.penalties);
  std::optional<Eigenpairs> pairs = eigenpairs_of(rows->gram, least, times_gram);
  if (!pairs) return std::nullopt;
  const Index suspects = count_suspects(passes, *rows, *pairs);
  const Vector values = pairs->values.tail(pairs->values.size() - suspects);
  if (values.size() == 0) return std::nullopt;
  const bool has_clear_rank = are_exact(*rows, *pairs, suspects);

  Scoreboard board(ridge, ridge.penalties.empty() ? usual_penalties(values) : ridge.penalties,
                   Vector::Ones(shape.y.cols), shape);
  if (ridge.validation == Validation::leave_one_out) board.set(dual_leave_one_out(*rows, *pairs, board.penalties()));
  if (ridge.validation == Validation::generalized) board.set(dual_generalized(*rows, *pairs, board.penalties()));
  if (has_folds(ridge) && !score_dual_folds(*rows, labels, has_clear_rank, board)) return std::nullopt;
  RidgeResult found = std::move(board).choose();
  if (!is_wide(shape) || !has_clear_rank ||
      !is_one_dependency(projector_of(*rows, *pairs, suspects), norms, passes.host()))
    return found;

  // Compensated refinement fits the rounding of a relation too. So does a plain fit, if its ridge is this strong.
  const bool may_refine =
      suspects == 0 || values.maxCoeff() < kMostDualCondition * kMostDualCondition * std::ranges::min(found.chosen);
  ShiftedSolver solver(rows->gram, std::move(pairs));
  std::optional<Model> model = DualFit(passes, *rows, solver, found.chosen).solve(may_refine);
  if (!model) return found;
  static_cast<Result&>(found) = {
      {}, values.size(), std::sqrt(values.maxCoeff() / values.minCoeff()), list_dependencies(norms, true)};
  static_cast<Model&>(found) = std::move(*model);
  return found;
}

}  // namespace linreg
