#include "solve/dual_refinement.hpp"

#include "backend/accuracy.hpp"
#include "solve/regression.hpp"

namespace linreg {
namespace {

/// A step gains two digits or more, wherever the steps converge at all.
constexpr int kMostCompensatedSteps = 8;
/// So many terms are refined together, and so many values of X copied at a time, to bound the memory.
constexpr Index kBatchTerms = Index{1} << 17;
constexpr Index kMostCopiedValues = Index{1} << 20;
constexpr Index kLeastCopiedRows = 32;

Moments moments_of(const DualRefinement& how) {
  const double weight = how.equations.weight;
  return {.frame = Frame(how.passes.rows().columns()),
          .features = how.equations.b.cols,
          .intercept = how.intercept,
          .weight = weight,
          .offset = how.sizes.means,
          .norm = how.sizes.norms,
          .size = how.sizes.typical * std::sqrt(weight)};
}

/// Adds the exact product of the centred X^T with each column of A to its `sums`. A has the `chosen` rows.
void add_combinations(Passes& passes, const Indices& chosen, const Vector& means, const Matrix& a,
                      std::vector<DoubleDoubles>& sums) {
  Backend& backend = passes.backend();
  const Index d = passes.rows().x.cols;
  // The compensated gradient multiplies each term's column by the combination, which here is a column of A alone.
  Combinations terms;
  for (Index t = 0; t < a.cols(); ++t) {
    std::ranges::copy(first_indices(1 + d), std::back_inserter(terms.columns));
    terms.columns.push_back(1 + d + t);
    terms.coefficients.resize(terms.columns.size());
    terms.coefficients.back() = {1};
    terms.starts.push_back(std::ssize(terms.columns));
  }
  const Index height = kLeastCopiedRows * (1 + kMostCopiedValues / kLeastCopiedRows / d);
  for (Index top = 0; top < a.rows(); top += height) {
    const Index count = std::min(height, a.rows() - top);
    const DenseMatrix x = passes.sample(std::span(chosen).subspan(top, count), backend);
    const DenseMatrix part = upload(backend, a.middleRows(top, count));
    const Rows rows{x.columns(1, d).view(backend.memory()), part.view(backend.memory()), {}};
    const DoubleDoubles products =
        to_double_doubles(backend.exact_gradient(rows, unshifted(Frame(rows.columns())), terms));
    for (Index t = 0; t < a.cols(); ++t) {
      const DoubleDouble* const own = &products[terms.starts[t]];
      for (Index j = 0; j < d; ++j) sums[t][j] += own[1 + j] - own[0] * means[j];
    }
  }
}

/// Returns which of the `regressions` converged. `pending` has their dual solutions.
std::vector<bool> take_steps(const DualRefinement& how, const Moments& moments, std::vector<Regression>& regressions,
                             Matrix pending) {
  const DualEquations& equations = how.equations;
  const Index d = moments.features;
  const Index k = std::ssize(regressions);
  const auto shares_of = [&](const Matrix& v) {
    return solve_normal_equations(how.u, product_on_host(equations.b, v));
  };
  const auto combine = [&](const Matrix& shares) { return product_on_host(transposed(equations.b), shares); };
  std::vector<Regression*> all;
  all.reserve(k);
  for (Regression& regression : regressions) all.push_back(&regression);
  std::vector<DoubleDoubles> anchors(k, DoubleDoubles(d));  // X^T a.
  std::vector<bool> converged(k);
  for (int step = 0; step < kMostCompensatedSteps && std::ranges::count(converged, false) > 0; ++step) {
    const std::vector<Slope> slopes = exact_slopes(how.passes, moments, all);
    if (how.on_rows) add_combinations(how.passes, how.rows, how.sizes.means, how.on_rows(pending), anchors);
    const Matrix gradient = Matrix::NullaryExpr(d, k, [&](Index j, Index t) {
      return rounded(slopes[t].centred[j] + regressions[t].w[j] * equations.penalty);
    });
    Matrix outside = Matrix::NullaryExpr(d, k, [&](Index j, Index t) {
      return how.on_rows ? rounded(regressions[t].w[j] - anchors[t][j]) : gradient(j, t) / equations.penalty;
    });
    pending = -solve_normal_equations(equations.u, equations.times_metric(shares_of(gradient)));
    Matrix change = combine(pending);
    // As in Gram-Schmidt, twice is enough.
    for (int projection = 0; projection < 2; ++projection) {
      const Matrix shares = shares_of(outside);
      outside -= combine(shares);
      pending += shares;
    }
    change -= outside;
    for (Index t = 0; t < k; ++t) {
      regressions[t].advance(moments, change.col(t), slopes[t].mean_residual);
      converged[t] = change.col(t).allFinite() &&
                     meets_contract(equations.largest_change(change.col(t)), regressions[t].largest_term(moments));
    }
  }
  return converged;
}

}  // namespace

bool DualRefinement::refine(DualFits& fits, const Indices& places, const Indices& targets) const {
  const Moments moments = moments_of(*this);
  const Index d = moments.features;
  const Indices columns = first_indices(d);
  auto w = Matrix::Map(fits.coefficients.data(), d, fits.dual.cols());
  bool all = true;
  const Index batch = 1 + kBatchTerms / d;
  for (Index first = 0; first < std::ssize(places); first += batch) {
    const Indices some(places.begin() + first, places.begin() + std::min(first + batch, std::ssize(places)));
    std::vector<Regression> regressions;
    for (const Index place : some) regressions.emplace_back(moments, d + targets[place], columns, w.col(place));
    const std::vector<bool> converged = take_steps(*this, moments, regressions, fits.dual(Eigen::all, some));
    for (std::size_t i = 0; i < some.size(); ++i) {
      all = all && converged[i];
      if (!converged[i]) continue;
      w.col(some[i]) = rounded(regressions[i].w);
      fits.intercepts[some[i]] = rounded(regressions[i].b);
      fits.errors[some[i]] = kSafeError * fits.largest[some[i]];
    }
  }
  return all;
}

}  // namespace linreg
