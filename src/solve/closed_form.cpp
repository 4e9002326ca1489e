#include "solve/closed_form.hpp"

#include <algorithm>

#include "cpu/factorizations.hpp"
#include "data/row_passes.hpp"
#include "solve/cholesky_qr.hpp"
#include "solve/refine.hpp"
#include "solve/row_space.hpp"

namespace linreg {
namespace {

Matrix solve_with(const TriangularFactor& triangle, const Moments& moments, int threads) {
  Matrix solutions = moments.cross(triangle.columns(), Eigen::all).array().colwise() / triangle.norm().array();
  solve_normal(triangle.u(), solutions, threads);
  return solutions.array().colwise() / triangle.norm().array();
}

/// The factor of the kept columns with the penalty's rows stacked below them.
TriangularFactor stack_penalty(const TriangularFactor& kept, const MinimumNormMap& reduction, const Moments& moments,
                               int threads) {
  Matrix stacked(2 * kept.u().rows(), kept.u().cols());
  stacked << kept.u() * kept.norm().asDiagonal(), reduction.penalty_root();
  Vector norm = stacked.colwise().stableNorm().transpose();
  stacked.array().rowwise() /= norm.transpose().array();
  return {moments, kept.columns(), qr_triangle(stacked, threads), std::move(norm), kept.gram_condition()};
}

Solved solve_penalised(Passes& passes, const Moments& moments, const TriangularFactor& kept,
                       const MinimumNormMap& reduction) {
  if (moments.gram.size() > 0 && !reduction.is_linked()) {
    if (auto solved = solve_gram(passes, moments, reduction.kept(), reduction.penalty_diagonal())) {
      return std::move(*solved);
    }
  }
  TriangularFactor triangle = stack_penalty(kept, reduction, moments, passes.threads());
  Matrix solutions = solve_with(triangle, moments, passes.threads());
  return {std::move(triangle), std::move(solutions)};
}

Moments measure_if_it_fits(Passes& passes, bool intercept) {
  const Rows& rows = passes.rows();
  check_memory(workspace_of_fit(rows), rows);
  return measure(passes, intercept, is_wide(rows) ? Detail::columns : Detail::gram);
}

}  // namespace

ClosedForm::ClosedForm(Passes& of, const Options& options)
    : passes(of),
      moments(measure_if_it_fits(passes, options.intercept)),
      basis(find_basis(passes, moments, options.rank_tolerance)),
      ridge_(options.ridge) {}

Model ClosedForm::solve(Penalty penalty, const Indices& targets) {
  const MinimumNormMap& reduction = reduction_.emplace(moments, basis.kept.columns(), basis.links, penalty);
  std::optional<Solved> penalised;
  if (reduction.is_penalised() && !reduction.kept().empty()) {
    penalised = solve_penalised(passes, moments, basis.kept, reduction);
  } else if (!basis.solutions) {
    basis.solutions = solve_with(basis.kept, moments, passes.threads());
  }
  const TriangularFactor& solver = penalised ? penalised->triangle : basis.kept;
  const Matrix& solutions = penalised ? penalised->solutions : basis.solutions.value();
  // The estimate of the error does not see through the links.
  const bool always_refine = is_small(passes.rows()) || reduction.is_linked();

  fits.clear();
  fits.reserve(moments.targets());
  std::vector<Refinement> jobs;
  for (const Index t : targets) {
    const Vector w = solutions.col(t);
    Regression& fit = fits.emplace_back(moments, moments.features + t, reduction.kept(), w);
    const double error = solver.error_of_fit(w, moments.norm[fit.target]);
    if (always_refine || error > kSafeError * fit.largest_term(moments)) jobs.push_back({&fit, &solver});
  }
  refine(passes, moments, std::move(jobs), &reduction);
  return reduction.expand(fits);
}

Result ClosedForm::result(Model model) const {
  return {std::move(model),       std::ssize(basis.kept.columns()),
          basis.kept.condition(), dependencies(basis, moments.features),
          passes.count(),         passes.device()};
}

Vector ClosedForm::residual_squares() {
  const TriangularFactor& kept = basis.kept;
  std::vector<Regression*> unknown;
  for (Regression& fit : fits) {
    if (fit.squares) continue;
    const Vector w = rounded(fit.w);
    const Vector scaled = w.cwiseProduct(kept.norm());
    const double norm = moments.norm[fit.target];
    const double cross = w.dot(moments.cross.col(fit.target - moments.features)(kept.columns()));
    fit.squares = norm * norm - 2 * cross + (kept.u().triangularView<Eigen::Upper>() * scaled).squaredNorm();
    if (*fit.squares < 1e-6 * moments.roundoff / kRoundoff * std::pow(norm + scaled.norm(), 2)) unknown.push_back(&fit);
  }
  if (!unknown.empty()) {
    const auto dwarfs_rounding = [&](const Regression* fit) {
      return fit->squares > 1e-13 * fit->term_squares(moments);
    };
    std::vector<Slope> slopes;
    if (std::ranges::all_of(unknown, dwarfs_rounding)) slopes = plain_slopes(passes, moments, unknown);
    if (slopes.empty()) slopes = exact_slopes(passes, moments, unknown);
    for (std::size_t i = 0; i < unknown.size(); ++i) {
      const Vector slope = rounded(slopes[i].centred);
      unknown[i]->squares =
          reduction_->is_penalised() ? slopes[i].squares : slopes[i].squares_after(moments, -kept.solve(slope), slope);
    }
  }
  return Vector::NullaryExpr(std::ssize(fits), [&](Index t) { return fits[t].squares.value_or(0); });
}

TriangularFactor ClosedForm::with_penalty(const TriangularFactor& kept) const {
  return stack_penalty(kept, *reduction_, moments, passes.threads());
}

Matrix ClosedForm::on_rows(const Matrix& matrix, const Indices& columns) const {
  Matrix full = Matrix::Zero(1 + moments.features, 1 + matrix.cols());
  full(0, 0) = moments.intercept ? 1 / std::sqrt(moments.weight) : 0;
  full.row(0).tail(matrix.cols()) = -moments.offset(columns).transpose() * matrix;
  full.bottomRightCorner(moments.features, matrix.cols())(columns, Eigen::all) = matrix;
  return full;
}

Result fit(const MatrixView& x, const MatrixView& y, const Options& options) {
  return run({x, y, options, Work::multiplying}, [&](Passes& passes) {
    if (const RowSpace space(passes, options); space.is_regular()) {
      if (auto result = space.solve(std::vector(passes.rows().y.cols, options.ridge))) return std::move(*result);
    }
    return ClosedForm(passes, options).result();
  });
}

}  // namespace linreg
