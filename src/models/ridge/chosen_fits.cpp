#include "models/ridge/chosen_fits.hpp"

#include "solve/dual_equations.hpp"
#include "solve/refine.hpp"

namespace linreg {
namespace {

constexpr int kMostSteps = 8;
constexpr Index kProbes = ConditionEstimate::kProbes;

/// All columns as X_kept J, where J = [I T], in the units of PrimalEquations. The ridge equations of the kept columns
/// have the inverse J (J^T G_kept J + penalty I)^-1 J^T, so the same decomposition serves every penalty there too.
class Links {
 public:
  Links(const PrimalEquations& equations, const Indices& kept_columns, const std::vector<ColumnDependency>& links)
      : backend_(equations.gram.backend()) {
    const auto place_of = [&](Index column) {
      return std::ranges::lower_bound(equations.columns, column) - equations.columns.begin();
    };
    for (const Index column : kept_columns) kept.push_back(place_of(column));
    Matrix t = Matrix::Zero(std::ssize(kept), std::ssize(links));
    for (const ColumnDependency& link : links) {
      const Index own = dependent_.emplace_back(place_of(link.column));
      for (std::size_t i = 0; i < link.t.size(); ++i) {
        t(link.support[i], std::ssize(dependent_) - 1) =
            rounded(link.t[i]) * equations.roots[kept[link.support[i]]] / equations.roots[own];
      }
    }
    if (!dependent_.empty()) t_ = upload(backend_, std::move(t));
  }

  [[nodiscard]] DenseMatrix kept_rows(const DenseMatrix& all) const { return rows_of(all, kept); }

  /// J^T A.
  [[nodiscard]] DenseMatrix spread(const DenseMatrix& a) const {
    DenseMatrix all = backend_.allocate(std::ssize(kept) + std::ssize(dependent_), a.cols);
    backend_.run(unified::Scatter{a, all, Selected(backend_, kept)});
    if (!t_.empty()) backend_.run(unified::Scatter{product(transposed(t_), a), all, Selected(backend_, dependent_)});
    return all;
  }

  /// J A.
  [[nodiscard]] DenseMatrix collect(const DenseMatrix& all) const {
    DenseMatrix some = kept_rows(all);
    if (!t_.empty()) backend_.gemm(1, t_, rows_of(all, dependent_), 1, some);
    return some;
  }

  /// G as it would be if the relations held exactly.
  [[nodiscard]] DenseMatrix enforced(const DenseMatrix& gram) const {
    return t_.empty() ? gram : spread(transposed(spread(kept_rows(transposed(kept_rows(gram))))));
  }

  Indices kept;  ///< Their places in the equations.

 private:
  [[nodiscard]] DenseMatrix rows_of(const DenseMatrix& all, const Indices& places) const {
    DenseMatrix some = backend_.allocate(std::ssize(places), all.cols);
    backend_.run(unified::Gather{all, some, Selected(backend_, places)});
    return some;
  }

  Backend& backend_;
  Indices dependent_;
  DenseMatrix t_;
};

/// Solves for the kept columns in the units of the frame, and knows how far to trust each penalty's equations.
class PrimalSolver {
 public:
  PrimalSolver(const PrimalEquations& equations, const Links& links, ShiftedSolver solver)
      : equations_(equations),
        links_(links),
        solver_(std::move(solver)),
        roots_(equations.roots(links.kept)),
        squares_(equations.lengths(links.kept).cwiseAbs2()) {}

  /// The solutions for some targets, each with its penalty. The probes of each penalty share their products.
  Matrix solve_targets(const Indices& targets, std::span<const double> penalties) {
    Backend& backend = equations_.gram.backend();
    const Index order = roots_.size();
    const Index k = std::ssize(penalties);
    const std::map<double, Indices> distinct = places_of(penalties);
    const DenseMatrix right = backend.allocate(order, k + kProbes * std::ssize(distinct));
    backend.run(
        unified::Gather{links_.kept_rows(equations_.cross), right.columns(0, k), {}, Selected(backend, targets)});
    Vector all(right.cols);
    all.head(k) = Vector::Map(penalties.data(), k);
    Index at = k;
    for (const auto& [penalty, places] : distinct) {
      const MatrixRef probes = right.columns(at, kProbes);
      backend.run(unified::Probes{probes});
      backend.run(unified::Gather{probes, probes, Selected(backend, lengths(penalty))});
      all.segment(std::exchange(at, at + kProbes), kProbes).setConstant(penalty);
    }
    const DenseMatrix solved = fetch(solve(right, all));

    const Indices columns = pick(equations_.columns, links_.kept);
    at = k;
    for (const auto& [penalty, places] : distinct) {
      const Vector own = lengths(penalty);
      const Matrix responses = own.asDiagonal() * map_of(solved).middleCols(std::exchange(at, at + kProbes), kProbes);
      sensitivities_[penalty] = equations_.moments.peak_excess *
                                sensitivity_of(equations_.moments, columns, own.cwiseProduct(roots_), responses);
    }
    return roots_.cwiseInverse().asDiagonal() * map_of(solved).leftCols(k);
  }

  /// As in TriangularFactor. The target's length is 0 for a step from an exact gradient.
  [[nodiscard]] double error_of(const Vector& solution, double penalty, double target_norm) const {
    const double length = solution.cwiseProduct(roots_).cwiseProduct(lengths(penalty)).norm();
    return normal_equations_error(sensitivities_.at(penalty), target_norm, length);
  }

  RidgeSteps step(const Matrix& right, const Vector& penalties) {
    const DenseMatrix held = upload(equations_.gram.backend(), roots_.cwiseInverse().asDiagonal() * right);
    RidgeSteps found{roots_.cwiseInverse().asDiagonal() * to_host(solve(held, penalties)), Vector(right.cols())};
    for (Index i = 0; i < right.cols(); ++i) found.errors[i] = error_of(found.steps.col(i), penalties[i], 0);
    return found;
  }

 private:
  DenseMatrix solve(const DenseMatrix& right, const Vector& penalties) {
    return links_.collect(solver_.solve_stably(links_.spread(right), penalties));
  }
  /// The roots of the diagonal of G + penalty I.
  [[nodiscard]] Vector lengths(double penalty) const { return (squares_.array() + penalty).sqrt(); }

  const PrimalEquations& equations_;
  const Links& links_;
  ShiftedSolver solver_;
  Vector roots_, squares_;
  std::map<double, double> sensitivities_;
};

/// Writes the fits of some `targets` to the model. Returns whether they met the contract.
bool fit_targets(Passes& passes, const PrimalEquations& equations, const Indices& kept,
                 const std::vector<ColumnDependency>& relations, const std::optional<Eigenpairs>& pairs,
                 std::span<const double> penalties, const Indices& targets, Model& model) {
  if (targets.empty()) return true;
  const Moments& moments = equations.moments;
  const Vector own = Vector::Map(penalties.data(), moments.targets())(targets);
  const Links links(equations, kept, relations);
  // The eigenvectors of G are near enough to those of the enforced one for `solve_stably`.
  const DenseMatrix gram = links.enforced(equations.gram);
  std::optional<ShiftedSolver> shifted = pairs ? ShiftedSolver(gram, pairs) : ShiftedSolver::of(gram, span_of(own));
  if (!shifted) return false;
  PrimalSolver solver(equations, links, std::move(*shifted));
  const Matrix solutions = solver.solve_targets(targets, span_of(own));
  if (!solutions.allFinite()) return false;

  const MinimumNormMap minimum_norm(moments, kept, relations, {1, equations.standardized});
  std::vector<Regression> fits;
  fits.reserve(targets.size());
  std::vector<Regression*> rough;
  for (Index i = 0; i < own.size(); ++i) {
    const Vector w = solutions.col(i);
    Regression& fit = fits.emplace_back(moments, moments.features + targets[i], minimum_norm.kept(), w);
    const double error = solver.error_of(w, own[i], moments.norm[fit.target]);
    // The estimate of the error does not see through the links.
    if (minimum_norm.is_linked() || !meets_contract(error, fit.largest_term(moments))) rough.push_back(&fit);
  }
  const auto step = [&](const Matrix& right, const Vector& some) { return solver.step(right, some); };
  if (!refine_fits(passes, moments, std::move(rough), minimum_norm, penalties, step)) return false;
  place_fits(minimum_norm.expand(fits), targets, model);
  return true;
}

}  // namespace

bool refine_fits(Passes& passes, const Moments& moments, std::vector<Regression*> fits,
                 const MinimumNormMap& unit_penalty, std::span<const double> penalties,
                 const std::function<RidgeSteps(const Matrix&, const Vector&)>& solve) {
  const Index order = std::ssize(unit_penalty.kept());
  for (Regression* fit : fits) fit->error = INFINITY;
  for (int round = 0; round < kMostSteps && !fits.empty(); ++round) {
    const std::vector<Slope> slopes = exact_slopes(passes, moments, fits);
    Matrix right(order, std::ssize(fits));
    Vector own(right.cols());
    for (Index i = 0; i < right.cols(); ++i) {
      own[i] = penalties[fits[i]->target - moments.features];
      DoubleDoubles of_penalty(order);
      unit_penalty.add_penalty_slope(fits[i]->w, of_penalty);
      for (Index j = 0; j < order; ++j) right(j, i) = -rounded(slopes[i].centred[j] + of_penalty[j] * own[i]);
    }
    const RidgeSteps found = solve(right, own);
    if (!found.steps.allFinite()) return false;
    for (Index i = 0; i < right.cols(); ++i) {
      Regression& fit = *fits[i];
      const DoubleDouble intercept = fit.b;
      fit.advance(moments, found.steps.col(i), slopes[i].mean_residual);
      const double last = fit.error;
      fit.error = std::max(fit.largest_change(moments, found.steps.col(i)), std::abs(rounded(fit.b - intercept)));
      const double largest = fit.largest_term(moments);
      // The first step also shows how well the first solve did, and a step does no better.
      if (found.errors.size() > 0) fit.error = std::max(found.errors[i], fit.error * (fit.error / largest));
      if (meets_contract(fit.error, largest) || largest == 0) {
        fits[i] = nullptr;
      } else if (!converges(fit.error, last)) {
        return false;
      }
    }
    std::erase(fits, nullptr);
  }
  return fits.empty();
}

std::optional<Model> fit_primal(Passes& passes, const PrimalEquations& equations, const Basis& basis,
                                const std::optional<Eigenpairs>& pairs, std::span<const double> penalties) {
  const Moments& moments = equations.moments;
  const double least_share = equations.roots.cwiseQuotient(moments.size(equations.columns)).minCoeff();
  // As in a plain fit, a ridge that outweighs the rounding of the links does without them.
  const auto needs_links = [&](double penalty) {
    return !basis.links.empty() && ((is_small(passes.rows()) && !basis.is_coarse()) ||
                                    std::sqrt(penalty) * least_share < kLeastOutweighingRoot);
  };
  Indices plain;
  Indices linked;
  for (Index t = 0; t < moments.targets(); ++t) (needs_links(penalties[t]) ? linked : plain).push_back(t);
  Model model{std::vector<double>(moments.features * moments.targets()), std::vector<double>(moments.targets())};
  const bool succeeded =
      fit_targets(passes, equations, equations.columns, {}, pairs, penalties, plain, model) &&
      fit_targets(passes, equations, basis.kept.columns(), basis.links, pairs, penalties, linked, model);
  return succeeded ? std::optional(std::move(model)) : std::nullopt;
}

}  // namespace linreg
