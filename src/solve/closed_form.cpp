#include "solve/closed_form.hpp"

#include <algorithm>

#include "backend/accuracy.hpp"
#include "data/checks.hpp"
#include "solve/dependencies.hpp"
#include "solve/measured_errors.hpp"
#include "solve/rank.hpp"
#include "solve/refine.hpp"

namespace linreg {
namespace {

/// A residual in plain f64 errs by the roundoff times its terms. Above this share of their squares, the sum of squared
/// residuals keeps about ten digits.
constexpr double kLeastShareForPlainResiduals = 1e-13;

/// For fewer targets, a compensated pass costs little beside the Gram matrix, and gives them all their digits.
constexpr Index kLeastTargetsForGrowth = 8;

Matrix solve_with(const TriangularFactor& triangle, const Moments& moments) {
  return triangle.solve(moments.cross(triangle.columns(), Eigen::all));
}

std::optional<NormalEquations> queue_ridge(const Moments& moments, const Indices& columns, double ridge) {
  if (ridge == 0 || !moments.sums.has_gram()) return std::nullopt;
  const Vector penalty = MinimumNormMap(moments, columns, {}, {ridge}).penalty_diagonal();
  return NormalEquations(moments, columns, penalty);
}

/// How much larger a share of the largest term the errors of these fits may be once they are expanded. It is infinite
/// where refining all of them is the better way.
double growth_through_links(const MinimumNormMap& map, std::span<const Regression> fits, const Moments& moments) {
  if (!map.is_linked()) return 1;
  if (std::ssize(fits) < std::max(kLeastTargetsForGrowth, map.link_count())) return INFINITY;
  // The terms may shrink as they are spread, until the target is the largest.
  double shrinkage = 1;
  for (const Regression& fit : fits) {
    if (const double largest = fit.largest_term(moments); largest > 0)
      shrinkage = std::max(shrinkage, largest / moments.typical(fit.target));
  }
  return shrinkage * map.amplification();
}

Moments measure_if_it_fits(Passes& passes, bool intercept) {
  const Rows& rows = passes.rows();
  check_memory(workspace_of_fit(rows), rows);
  return measure(passes, intercept, is_wide(rows) ? Detail::columns : Detail::gram);
}

}  // namespace

ClosedForm::ClosedForm(Passes& of, const Options& options, Use use)
    : passes(of),
      moments(measure_if_it_fits(passes, options.intercept)),
      use_(use),
      ridge_(options.ridge),
      has_own_rank_rule_(options.rank_tolerance > 0),
      varying_(varying_columns(passes, moments, options.rank_tolerance)),
      early_ridge_(queue_ridge(moments, varying_, ridge_)),
      needs_no_links_(use != Use::any && passes.has_rows() && !is_small(passes.rows()) && outweighs_rounding({ridge_})),
      basis(find_basis(passes, moments, varying_, options.rank_tolerance, basis_use())) {}

BasisUse ClosedForm::basis_use() const {
  if (use_ == Use::any || ridge_ == 0) return BasisUse::least_squares;
  return needs_no_links_ ? BasisUse::rank : BasisUse::ridge;
}

bool ClosedForm::outweighs_rounding(const Penalty& penalty) const {
  return !has_own_rank_rule_ && moments.sums.has_gram() && is_rounding_outweighed(moments, varying_, penalty);
}

// Links that hold only to f32's rounding would move the fit, and any links may force a compensated pass on every
// target.
bool ClosedForm::drops_links(const Penalty& penalty) const {
  if (basis.links.empty() || basis.unresolved) return false;
  return needs_no_links_ || (basis.is_coarse() && outweighs_rounding(penalty));
}

// A false link moves a ridge fit by the link's residual times the target's length, over the penalty.
bool ClosedForm::is_outweighed(const Penalty& penalty) const {
  if (penalty.ridge == 0) return false;
  const Vector roots = MinimumNormMap(moments, varying_, {}, penalty).penalty_diagonal();
  const double least_root = roots.cwiseQuotient(moments.norm(varying_)).minCoeff();
  return meets_contract(kFactorNoise / (least_root * least_root), 1);
}

std::optional<Solved> ClosedForm::solve_by_cholesky(const Penalty& penalty) {
  std::optional<NormalEquations> equations = std::exchange(early_ridge_, std::nullopt);
  if (!moments.sums.has_gram() || minimum_norm_->is_linked()) return std::nullopt;
  if (!equations || penalty.ridge != ridge_ || penalty.standardized || equations->columns() != minimum_norm_->kept())
    equations.emplace(moments, minimum_norm_->kept(), minimum_norm_->penalty_diagonal());
  return std::move(*equations).finish();
}

Solved ClosedForm::solve_penalised(const Penalty& penalty) {
  if (std::optional<Solved> solved = solve_by_cholesky(penalty)) return std::move(*solved);
  TriangularFactor triangle = with_penalty(basis.kept);
  Matrix solutions = solve_with(triangle, moments);
  return {std::move(triangle), std::move(solutions)};
}

std::optional<Solved> ClosedForm::prepare(Penalty penalty) {
  ridge_factor_.reset();
  if (basis.unresolved && !is_outweighed(penalty)) throw Error(*basis.unresolved);
  if (drops_links(penalty)) {
    minimum_norm_.emplace(moments, varying_, std::vector<ColumnDependency>(), penalty);
    if (std::optional<Solved> solved = solve_by_cholesky(penalty)) return solved;
  }
  const MinimumNormMap& minimum_norm = minimum_norm_.emplace(moments, basis.kept.columns(), basis.links, penalty);
  if (minimum_norm.is_penalised() && !minimum_norm.kept().empty()) return solve_penalised(penalty);
  if (!basis.solutions) basis.solutions = solve_with(basis.kept, moments);
  return std::nullopt;
}

TriangularFactor ClosedForm::solver_for(Penalty penalty) {
  const std::optional<Solved> penalised = prepare(penalty);
  return penalised ? penalised->triangle : basis.kept;
}

Model ClosedForm::solve(Penalty penalty, const Indices& targets) {
  const std::optional<Solved> penalised = prepare(penalty);
  const TriangularFactor& solver = penalised ? penalised->triangle : basis.kept;
  const Matrix& solutions = penalised ? penalised->solutions : basis.solutions.value();
  Model model =
      finish_fits(passes, moments, {solver, *minimum_norm_, is_truncated(), is_small(passes.rows()), tolerance},
                  solutions, targets, fits);
  note_errors(solver);
  if (penalised && penalty.ridge == ridge_ && basis.links.empty()) ridge_factor_ = solver;
  if (has_dropped_links() && use_ != Use::model) restate_on_kept_columns(penalty);
  return model;
}

const std::vector<ColumnDependency>& ClosedForm::links() const {
  static const std::vector<ColumnDependency> kNone;
  return has_dropped_links() ? kNone : basis.links;
}

void ClosedForm::restate_on_kept_columns(const Penalty& penalty) {
  const Indices& kept = minimum_norm_.emplace(moments, basis.kept.columns(), basis.links, penalty).kept();
  for (Regression& fit : fits) {
    Vector all = Vector::Zero(moments.features);
    all(varying_) = rounded(fit.w);
    Vector on_kept = all(kept);
    for (const ColumnDependency& link : basis.links) on_kept(link.support) += all[link.column] * rounded(link.t);
    fit = Regression(moments, fit.target, kept, on_kept);
  }
}

// Without rows, refinement converges to the fit of their QR factor, whose own error the steps do not show.
void ClosedForm::note_errors(const TriangularFactor& solver) {
  for (Regression& fit : fits) {
    if (passes.has_rows() || !fit.squares) continue;
    const double length = rounded(fit.w).cwiseProduct(solver.norm()).norm() + moments.norm[fit.target];
    fit.error += solver.error().sensitivity * (std::sqrt(*fit.squares) + length / solver.inverse_norm());
  }
  worst_error_ = std::max(worst_error_.value_or(0), worst_error(fits, moments));
}

Result ClosedForm::result() { return result(solve({ridge_}, first_indices(moments.targets()))); }

Model finish_fits(Passes& passes, const Moments& moments, const Finishing& how, const Matrix& solutions,
                  const Indices& targets, std::vector<Regression>& fits) {
  const TriangularFactor& solver = how.solver;
  const MinimumNormMap& minimum_norm = how.minimum_norm;
  fits.clear();
  fits.reserve(moments.targets());
  std::vector<Refinement> jobs;
  for (const Index t : targets) {
    const Vector w = solutions.col(t);
    Regression& fit = fits.emplace_back(moments, moments.features + t, minimum_norm.kept(), w);
    fit.error = kEstimateMargin * solver.error_of_fit(w, moments.norm[fit.target]);
    jobs.push_back({&fit, &solver});
  }

  const auto is_within_share = [&](const Regression& fit, double share) {
    return fit.error <= share * fit.largest_term(moments);
  };
  const double allowed = allowed_error(how.tolerance);
  const double growth = how.refines_all ? INFINITY : growth_through_links(minimum_norm, fits, moments);
  if (std::isfinite(growth)) {
    std::erase_if(jobs, [&](const Refinement& job) { return is_within_share(*job.regression, allowed / growth); });
    measure_errors(passes, moments, jobs, minimum_norm, allowed / growth);
    refine_plainly(passes, moments, jobs, minimum_norm, allowed / growth);
    for (Regression& fit : fits) fit.error *= growth;
  }
  refine(passes, moments, std::move(jobs), &minimum_norm,
         is_small(passes.rows()) ? Goal::every_digit : Goal::own_digits);
  for (const Regression& fit : fits) {
    if (how.is_truncated || is_within_share(fit, allowed)) continue;
    fail(ErrorCode::invalid_data, "f64 cannot resolve this fit: column ", solver.weakest_column(),
         " (counting from 0) is too nearly a combination of others. Leave out the rows whose values or weights dwarf "
         "the rest, or that column; or set rank_tolerance to 1e-10, to count it as dependent");
  }
  return minimum_norm.expand(fits, moments);
}

Result ClosedForm::result(Model model) const {
  return {std::move(model),
          std::ssize(basis.kept.columns()),
          basis.kept.condition(),
          dependencies(basis, moments.features),
          passes.count(),
          passes.device(),
          worst_error_.value_or(kContractError)};
}

Vector ClosedForm::residual_squares() {
  const TriangularFactor& kept = basis.kept;
  std::vector<Regression*> unknown;
  for (Regression& fit : fits) {
    if (!fit.squares) unknown.push_back(&fit);
  }
  Matrix w(kept.columns().size(), unknown.size());
  for (Index i = 0; i < w.cols(); ++i) w.col(i) = rounded(unknown[i]->w);
  const Matrix fitted = kept.times(w);
  for (Index i = 0; i < w.cols(); ++i) {
    Regression& fit = *unknown[i];
    const double norm = moments.norm[fit.target];
    const double cross = w.col(i).dot(moments.cross.col(fit.target - moments.features)(kept.columns()));
    fit.squares = norm * norm - 2 * cross + fitted.col(i).squaredNorm();
    const double solution_norm = w.col(i).cwiseProduct(kept.norm()).norm();
    if (residual_squares_keep_digits(*fit.squares * kRoundoff / moments.roundoff, norm, solution_norm))
      unknown[i] = nullptr;
  }
  std::erase(unknown, nullptr);
  if (!unknown.empty()) {
    const auto dwarfs_rounding = [&](const Regression* fit) {
      return fit->squares > kLeastShareForPlainResiduals * fit->term_squares(moments);
    };
    std::vector<Slope> slopes;
    if (std::ranges::all_of(unknown, dwarfs_rounding)) slopes = plain_slopes(passes, moments, unknown);
    if (slopes.empty()) slopes = exact_slopes(passes, moments, unknown);
    for (std::size_t i = 0; i < unknown.size(); ++i) {
      const Vector slope = rounded(slopes[i].centred);
      unknown[i]->squares = minimum_norm_->is_penalised()
                                ? slopes[i].squares
                                : slopes[i].squares_after(moments, Vector(-kept.solve(slope)), slope);
    }
  }
  return Vector::NullaryExpr(std::ssize(fits), [&](Index t) { return fits[t].squares.value_or(0); });
}

// It is the QR factor of the kept columns with the penalty's rows stacked below them.
TriangularFactor ClosedForm::with_penalty(const TriangularFactor& kept) const {
  // The fit's own factor is as accurate as one that is made from a Cholesky factor.
  if (ridge_factor_ && kept.gram_condition() == TriangularFactor::kFromGram) return *ridge_factor_;
  Backend& backend = passes.backend();
  const Index order = kept.u().rows;
  Matrix penalty = minimum_norm_->penalty_root();
  Vector norm = kept.norm().binaryExpr(penalty.colwise().stableNorm().transpose(),
                                       [](double a, double b) { return std::hypot(a, b); });
  penalty.array().rowwise() /= norm.transpose().array();
  const DenseMatrix stacked = backend.allocate(2 * order, order);
  backend.run(unified::Gather{backend.hold(kept.u()),
                              stacked.block(0, 0, order, order),
                              {},
                              Selected(backend, Vector(kept.norm().cwiseQuotient(norm)))});
  backend.run(unified::Gather{lend(backend, penalty), stacked.block(order, 0, order, order)});
  return {moments, kept.columns(), qr_triangle(stacked), std::move(norm), kept.gram_condition()};
}

DenseMatrix ClosedForm::on_rows(const DenseMatrix& matrix, const Indices& columns) const {
  Backend& backend = matrix.backend();
  const Index d = moments.features;
  DenseMatrix full = zeros(backend, 1 + d, 1 + matrix.cols);
  if (moments.intercept) backend.run(unified::AddConstant{full.block(0, 0, 1, 1), 1 / std::sqrt(moments.weight)});
  if (matrix.empty()) return full;
  const Vector offsets = -moments.offset(columns);
  backend.run(unified::Gather{product(transposed(matrix), lend(backend, offsets)).transposed(),
                              full.block(0, 1, 1, matrix.cols)});
  backend.run(unified::Scatter{matrix, full.block(1, 1, d, matrix.cols), Selected(backend, columns)});
  return full;
}

}  // namespace linreg
