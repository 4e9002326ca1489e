// The closed-form fit: the ladder of docs/accuracy.md, climbed only as far as the data needs.
#include <linreg/fit.hpp>

#include <algorithm>

#include "core/basis.hpp"
#include "core/checks.hpp"
#include "core/factor.hpp"
#include "core/refine.hpp"

namespace linreg {
namespace {

Solved solve_with(Triangle triangle, const Moments& moments) {
  Matrix solutions = moments.cross(triangle.columns(), Eigen::all);
  for (auto solution : solutions.colwise()) solution = triangle.solve(solution);
  return {std::move(triangle), std::move(solutions)};
}

/// The factor of the kept columns with the penalty's rows stacked below them.
Triangle stack_penalty(const Triangle& kept, const Reduction& reduction, const Moments& moments) {
  Matrix stacked(2 * kept.u().rows(), kept.u().cols());
  stacked << kept.u() * kept.norm().asDiagonal(), reduction.penalty_root();
  Vector norm = stacked.colwise().stableNorm().transpose();
  stacked.array().rowwise() /= norm.transpose().array();
  return {moments, kept.columns(), qr_triangle(std::move(stacked)), std::move(norm), kept.gram_condition()};
}

Solved first_solution(Passes& passes, const Moments& moments, Basis basis, const Reduction& reduction) {
  if (!reduction.is_penalised() || reduction.kept().empty()) {
    if (basis.solutions) return {std::move(basis.kept), std::move(*basis.solutions)};
    return solve_with(std::move(basis.kept), moments);
  }
  if (moments.gram.size() > 0 && !reduction.is_linked()) {
    if (auto solved = solve_gram(passes, moments, reduction.kept(), reduction.penalty_diagonal())) {
      return std::move(*solved);
    }
  }
  return solve_with(stack_penalty(basis.kept, reduction, moments), moments);
}

Model solve(Passes& passes, const Moments& moments, Basis basis, double ridge) {
  const Reduction reduction(moments, basis.kept.columns(), std::move(basis.links), ridge);
  const Solved solved = first_solution(passes, moments, std::move(basis), reduction);
  // The estimate of the error does not see through the links.
  const bool always_refine = is_small(passes.rows()) || reduction.is_linked();

  std::vector<Regression> fits;
  fits.reserve(moments.targets());
  std::vector<Refinement> jobs;
  for (Index t = 0; t < moments.targets(); ++t) {
    const Vector w = solved.solutions.col(t);
    Regression& fit = fits.emplace_back(moments, moments.features + t, reduction.kept(), w);
    const double error = solved.triangle.error_of_fit(w, moments.norm[fit.target]);
    if (always_refine || error > kSafeError * fit.largest_term(moments)) jobs.push_back({&fit, &solved.triangle});
  }
  refine(passes, moments, std::move(jobs), &reduction);
  return reduction.expand(fits);
}

}  // namespace

Result fit(const MatrixView& x, const MatrixView& y, const Options& options) {
  return guarded([&] {
    const Rows rows = checked_problem(x, y, options);
    const auto n = static_cast<double>(x.rows);
    const auto d = static_cast<double>(x.cols);
    const auto k = static_cast<double>(y.cols);
    check_memory((is_wide(rows) ? 8 * n * (d + k) : 4 * d * d) + 8 * d * k, rows);

    Passes passes(options.device, rows, is_wide(rows) ? 0 : n * d * (d + 2 * k));
    Moments moments = measure(passes, options.intercept, is_wide(rows) ? Detail::columns : Detail::gram);
    Basis basis = find_basis(passes, moments, options.rank_tolerance);
    Result result;
    result.rank = std::ssize(basis.kept.columns());
    result.condition = basis.kept.condition();
    result.dependencies = dependencies(basis, x.cols);
    static_cast<Model&>(result) = solve(passes, moments, std::move(basis), options.ridge);
    result.passes = passes.count();
    result.device = passes.device();
    return result;
  });
}

}  // namespace linreg
