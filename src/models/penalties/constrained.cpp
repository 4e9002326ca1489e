// Least squares with bounds, equalities and a general ridge.
#include <atomic>

#include "data/checks.hpp"
#include "models/penalties/equalities.hpp"
#include "models/penalties/penalties.hpp"
#include "solve/least_squares.hpp"

namespace linreg {
namespace penalties {
namespace {

/// Tikhonov's rows go below the centred ones, so they leave the intercept alone.
Design with_tikhonov_rows(Design& design, const Matrix& tikhonov, double ridge, const ColumnList& prior,
                          Backend& host) {
  const Units& units = design.units;
  const Index d = design.features();
  Matrix rows = std::sqrt(ridge) / std::sqrt(units.weight) * tikhonov;
  Matrix targets = Matrix::Zero(rows.rows(), design.targets());
  for (Index j = 0; j < d; ++j) {
    for (Index t = 0; t < design.targets(); ++t) {
      if (prior.at(j, t) != 0) targets.col(t) += prior.at(j, t) / units.unit(d + t) * rows.col(j);
    }
    rows.col(j) /= units.unit(j);
  }
  return stacked(design, rows, targets, host);
}

/// Whether no bound holds a fit back, and yet it may not be the only one, or have fewer digits than `fit` gives.
bool may_be_plain(const Design& design, const Terms& terms, const Path& path) {
  const auto v = path.coefficients.col(0);
  if (path.gradient.lpNorm<Eigen::Infinity>() > kMostSlope * (1 + v.lpNorm<1>())) return false;
  return design.factor || std::ranges::any_of(first_indices(v.size()), [&](Index j) {
           return design.lengths[j] > 0 && (v[j] == 0 || !terms[j].is_smooth_at(v[j]));
         });
}

/// Gives these targets the plain fit, which is of least norm, where it is clear of the bounds.
void prefer_plain_fit(Passes& passes, const Options& options, const Bounds& bounds, const Units& units,
                      const std::vector<char>& targets, Model& model) {
  Result plain;
  try {
    plain = solve_least_squares(passes, options);
  } catch (const Error& error) {
    // Where `fit` cannot decide the rank, or has no room, the bounded fit is still optimal.
    const ErrorCode code = error.code();
    if (code == ErrorCode::invalid_data || code == ErrorCode::not_converged || code == ErrorCode::out_of_memory) return;
    throw;
  }
  const Index d = units.features;
  for (Index t = 0; t < units.targets(); ++t) {
    const double* const w = &plain.coefficients[t * d];
    const auto is_clear = [&](Index j) {
      const double margin = units.spreads[j] > 0 ? kMostSlope / units.ratio(j, t) : 0;
      return w[j] >= bounds.lower(j, t) + margin && w[j] <= bounds.upper(j, t) - margin;
    };
    if (targets[t] == 0 || !std::ranges::all_of(first_indices(d), is_clear)) continue;
    std::copy_n(w, d, &model.coefficients[t * d]);
    model.intercepts[t] = plain.intercepts[t];
  }
}

ConstrainedResult solve(Passes& passes, const Options& options, const Constraints& given,
                        const std::function<Design(Index& reads)>& measure) {
  const Index d = passes.rows().x.cols;
  const Index k = passes.rows().y.cols;
  check_has_features(d, "there is nothing to constrain");
  const Workers workers{passes.host(), Lease::threads_of(options.device), options.rank_tolerance};
  const Bounds bounds(given.lower, given.upper, given.positive, d, k);
  const Matrix tikhonov = matrix_of(given.penalty_matrix, d, "the penalty matrix");
  const ColumnList factors(given.penalty_factors, "a penalty factor", tikhonov.size() > 0 ? 0 : 1, d, k, 0, kInfinity);
  const ColumnList prior(given.prior, "a prior mean", 0, d, k, -kLargestNumber, kLargestNumber);
  const bool shapes_ridge = !given.penalty_factors.empty() || tikhonov.size() > 0 || !given.prior.empty();
  if (shapes_ridge && options.ridge == 0)
    fail(ErrorCode::invalid_argument, "penalty factors, a penalty matrix and a prior mean need a positive ridge");
  const Equalities equalities(given, bounds, d, k, workers);
  if (!shapes_ridge && equalities.empty() && bounds.are_all_infinite()) {
    const Result plain = solve_least_squares(passes, options);
    return {plain, 0, plain.passes, plain.device};
  }

  Index reads = 0;
  Design data = measure(reads);
  std::optional<Design> smoothed;
  if (tikhonov.size() > 0) smoothed = with_tikhonov_rows(data, tikhonov, options.ridge, prior, workers.host);
  Design& design = smoothed ? *smoothed : data;
  const Units& units = design.units;
  const auto terms = [&](Index t) {
    Terms found = bounds.terms(units, t);
    const double root = std::sqrt(options.ridge) / std::sqrt(units.weight);
    for (Index j = 0; j < d && root > 0; ++j) {
      found[j].l2 = factors.at(j, t) > 0 ? factors.at(j, t) * std::pow(root / units.unit(j), 2) : 0;
      found[j].prior = prior.at(j, t) * units.ratio(j, t);
    }
    return found;
  };

  ConstrainedResult result{zero_model(d, k)};
  if (equalities.empty()) {
    std::atomic<Index> steps = 0;
    std::vector<char> is_free(k);
    solve_paths(design, {terms}, workers, [&](Index t, const Path& path) {
      bounds.write(units, t, path.coefficients.data(), result, t);
      steps += path.steps;
      is_free[t] = options.ridge == 0 && may_be_plain(design, terms(t), path) ? 1 : 0;
    });
    if (std::ranges::count(is_free, 1) > 0) prefer_plain_fit(passes, options, bounds, units, is_free, result);
    result.steps = steps;
  } else {
    const Matrix v = equalities.solve(design, {terms}, workers, result.steps);
    for (Index t = 0; t < k; ++t) bounds.write(units, t, &v(0, t), result, t);
  }
  result.passes = passes.count() + reads;
  result.device = passes.device();
  return result;
}

}  // namespace
}  // namespace penalties

ConstrainedResult fit_constrained(RowPasses& passes, const Options& options, const Constraints& constraints) {
  return penalties::solve(passes, options, constraints,
                          [&](Index& reads) { return penalties::design_of(passes, options.intercept, reads); });
}

ConstrainedResult fit_constrained(Passes& passes, const RowFactor& factor, const Options& options,
                                  const Constraints& constraints) {
  return penalties::solve(passes, options, constraints, [&](Index& /*reads*/) {
    return penalties::design_of(factor, passes.rows().x.cols, options.intercept, passes.host());
  });
}

}  // namespace linreg
