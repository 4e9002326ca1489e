#include "solve/dual_equations.hpp"

#include "backend/accuracy.hpp"
#include "solve/condition.hpp"

namespace linreg {
namespace {

/// RowSpace takes only a B for which a step of refinement gains six digits or more.
constexpr int kMostDualSteps = 4;
/// `meets_contract` expects an estimate that may be 50 times too low. Errors that were measured, and the rounding of a
/// sum at its largest, need a margin of only five, and so count for this share.
constexpr double kShareOfMeasured = 0.1;
/// So many trial problems measure the error before refinement.
constexpr Index kTrials = 4;
/// The reflection mixes the rows, which costs a light one the root of this ratio in accuracy.
constexpr double kMostWeightRatio = 1e6;

}  // namespace

FactorCondition::FactorCondition(const DenseMatrix& u) {
  ConditionEstimate estimate(u.backend(), u.rows);
  estimate.queue(u, true);
  inverse_norm = estimate.inverse_norm();
  condition = estimate.norm().value_or(0) * inverse_norm;
  if (condition < 1) condition = 1;
}

DenseMatrix penalised_factor(const DenseMatrix& gram, double penalty, const DenseMatrix& metric) {
  const DenseMatrix penalised = copy_of(gram);
  if (metric.empty()) {
    gram.backend().run(unified::AddConstant{penalised.diagonal(), penalty});
  } else {
    gram.backend().run(unified::SubtractMultiple{gram, -penalty, metric, penalised});
  }
  return cholesky(penalised);
}

Vector probe(Index size, Backend& host) {
  Vector values(size);
  host.run(unified::Probes{ref_of(values)});
  return values;
}

bool are_even_weights(const Vector& weights) {
  return is_within(weights.sum(), kWeightRange) && weights.minCoeff() * kMostWeightRatio >= weights.maxCoeff();
}

void set_reflector(const Vector& roots, Vector& reflector) {
  reflector = roots / roots.norm() + Vector::Unit(roots.size(), 0);
  reflector *= std::sqrt(2 / reflector.squaredNorm());
}

bool ColumnSizes::are_in_range() const {
  for (Index j = 0; j < means.size(); ++j) {
    if (!is_within(typical[j], kMagnitudeRange) && !(means[j] == 0 && norms[j] == 0)) return false;
  }
  return true;
}

ColumnSizes RowWeights::centre(const DenseMatrix& columns) const {
  Backend& backend = columns.backend();
  const double weight = weights.sum();
  const Vector roots = weights.cwiseSqrt();
  const DenseMatrix found = backend.allocate(columns.cols, 2);
  backend.run(unified::CentreAndReflect{columns, lend(backend, weights), lend(backend, roots), lend(backend, reflector),
                                        weight, found});
  const Matrix on_host = to_host(found);
  const auto means = on_host.col(0).array();
  const auto norms = on_host.col(1).array();
  return {means, norms, (norms.square() / weight + means.square()).sqrt()};
}

bool DualFits::is_within(Index target, double tolerance) const {
  return std::isfinite(errors[target]) &&
         kEstimateMargin * errors[target] <= allowed_error(tolerance) * largest[target];
}

void place_fits(const Model& some, const Indices& targets, Model& all) {
  const Index count = std::ssize(targets);
  const Index d = std::ssize(some.coefficients) / count;
  const Index k = std::ssize(all.intercepts);
  all.coefficients.resize(d * k);
  Matrix::Map(all.coefficients.data(), d, k)(Eigen::all, targets) = Matrix::Map(some.coefficients.data(), d, count);
  Vector::Map(all.intercepts.data(), k)(targets) = Vector::Map(some.intercepts.data(), count);
}

std::optional<Result> fit_each_penalty(std::span<const double> penalties, double tolerance,
                                       const std::function<std::optional<DualFits>(double, const Indices&)>& fit) {
  const Index k = std::ssize(penalties);
  Result result{};
  result.estimated_error = kRoundoff;
  for (const auto& [penalty, targets] : places_of(penalties)) {
    std::optional<DualFits> some = fit(penalty, targets);
    if (!some) return std::nullopt;
    const Index count = std::ssize(targets);
    for (Index t = 0; t < count; ++t) {
      // The estimate has its margin as far as the fit was accepted with one.
      const double error = some->errors[t] > 0 ? some->errors[t] / some->largest[t] : 0;
      result.estimated_error =
          std::max({result.estimated_error, error, std::min(kEstimateMargin * error, allowed_error(tolerance))});
    }
    if (count == k) {
      static_cast<Model&>(result) = std::move(static_cast<Model&>(*some));
      break;
    }
    result.intercepts.resize(k);
    place_fits(*some, targets, result);
  }
  return result;
}

Vector DualEquations::peaks() const {
  return columns.means.binaryExpr(columns.norms / std::sqrt(weight),
                                  [](double mean, double spread) { return estimated_peak(mean, spread); });
}

double DualEquations::largest_change(const Vector& change) const {
  return std::max({change.cwiseProduct(peaks()).lpNorm<Eigen::Infinity>(), std::abs(columns.means.dot(change)),
                   columns.means.cwiseProduct(change).norm()});
}

double DualEquations::hidden_error(bool reads, Backend& host) const {
  Vector unseen = kRoundoff * columns.norms.cwiseProduct(probe(b.cols, host));
  if (reads) unseen -= product_on_host(transposed(b), solve_normal_equations(u, product_on_host(b, unseen)));
  return largest_change(unseen);
}

// The rounding of the matrix and its factor is the same for all targets, so a few problems with known answers show it.
double DualEquations::first_error(const Vector& lengths, Backend& host) const {
  Matrix known(b.rows, kTrials);
  host.run(unified::Probes{ref_of(known)});
  known = lengths.cwiseInverse().asDiagonal() * known / std::sqrt(b.rows);
  const Matrix y = product_on_host(b, product_on_host(transposed(b), known)) + penalty * times_metric(known);
  const Matrix errors = product_on_host(transposed(b), solve_normal_equations(u, y) - known);
  double most = 0;
  for (const auto& error : errors.colwise()) most = std::max(most, largest_change(error));
  return errors.allFinite() ? most : INFINITY;
}

DualFits DualEquations::fit(const Matrix& y, const ColumnSizes& targets, Backend& host) const {
  const Index k = y.cols();
  DualFits fits{{{}, std::vector<double>(k)}, solve_normal_equations(u, y), Vector(k), Vector::Constant(k, INFINITY)};
  {
    const DenseMatrix first = fetch(product(transposed(b), lend(b.backend(), fits.dual)));
    fits.coefficients.assign(first.data, first.data + first.size());
  }
  auto w = Matrix::Map(fits.coefficients.data(), b.cols, k);
  double hidden = hidden_error(false, host);
  const auto judge = [&](Index t, double shown) {
    DoubleDouble intercept{targets.means[t]};
    for (Index j = 0; j < b.cols; ++j) intercept -= two_product(columns.means[j], w(j, t));
    fits.intercepts[t] = rounded(intercept);
    fits.largest[t] = std::max({targets.typical[t], std::abs(fits.intercepts[t]),
                                w.col(t).cwiseAbs().cwiseProduct(columns.typical).maxCoeff()});
    fits.errors[t] = shown + kShareOfMeasured * hidden * fits.dual.col(t).norm();
    return fits.is_within(t, tolerance);
  };

  Indices open = first_indices(k);
  if (k > 2 * kTrials) {
    const Vector lengths = column_squares(copy_of(u)).cwiseSqrt();
    const double error = kShareOfMeasured * first_error(lengths, host);
    std::erase_if(open, [&](Index t) { return judge(t, error * fits.dual.col(t).cwiseProduct(lengths).norm()); });
  }
  const Vector peaks = this->peaks();
  for (int step = 1; step <= kMostDualSteps && !open.empty(); ++step) {
    if (step == 2) hidden = hidden_error(true, host);  // The first may be too cautious.
    const Matrix dual_change =
        solve_normal_equations(u, y(Eigen::all, open) - penalty * times_metric(fits.dual(Eigen::all, open)) -
                                      product_on_host(b, w(Eigen::all, open)));
    const Matrix change = product_on_host(transposed(b), dual_change);
    fits.dual(Eigen::all, open) += dual_change;
    w(Eigen::all, open) += change;
    Indices still;
    for (Index i = 0; i < change.cols(); ++i) {
      const double shown = kShareOfMeasured * std::max(change.col(i).cwiseProduct(peaks).lpNorm<Eigen::Infinity>(),
                                                       std::abs(columns.means.dot(change.col(i))));
      // No step takes away the error that it does not show.
      if (!judge(open[i], shown) && (step == 1 || kEstimateMargin * (fits.errors[open[i]] - shown) <=
                                                      allowed_error(tolerance) * fits.largest[open[i]]))
        still.push_back(open[i]);
    }
    open = std::move(still);
  }
  return fits;
}

}  // namespace linreg
