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
/// Where the rounding of B^T a takes more than this share of the allowed error, a step may not bring a fit within it.
constexpr double kMostUnseenShare = 0.9;
/// The reflection mixes the rows, which costs a light one the root of this ratio in accuracy.
constexpr double kMostWeightRatio = 1e6;

/// What a step of refinement would change in each of many fits, without taking it (Kenney and Laub, 1994).
///
/// The step is B^T A^-1 r, for the matrix A of the equations and the residual r = y - penalty M a - B w. Its product
/// with a vector z is v . r, where v = A^-1 B z serves all targets. Random z give the length of each fit's own step,
/// and the means give its intercept's.
class StepSketch {
 public:
  /// The root mean square of so many products is under a third of the length for one fit in 100,000.
  static constexpr Index kProbes = 15;

  StepSketch(const DualEquations& equations, Backend& host) : host_(host) {
    const DenseMatrix& b = equations.b;
    const Vector peaks = equations.peaks();
    Matrix z(b.cols, kProbes + 1);
    host.run(unified::Probes{ref_of(z)});
    z.array().colwise() *= peaks.array();
    z.col(kProbes) = equations.columns.means;
    // A residual of rounding errors is about as large in each row as that row of the factor is long.
    Matrix right(b.rows, kProbes + 1 + kTrials);
    host.run(unified::Probes{ref_of(right)});
    right.array().colwise() *= column_squares(equations.u).array().sqrt();
    right.leftCols(kProbes + 1) = product_on_host(b, z);

    on_y_ = solve_normal_equations(equations.u, std::move(right));
    on_w_ = product_on_host(transposed(b), on_y_);
    for (const auto& trial : on_w_.rightCols(kTrials).colwise()) {
      const Vector terms = trial.cwiseProduct(peaks);
      const double length = terms.stableNorm();
      peak_share_ = std::max(peak_share_, length > 0 ? terms.lpNorm<Eigen::Infinity>() / length : 1);
    }
    on_y_.conservativeResize(Eigen::NoChange, kProbes + 1);
    on_w_.conservativeResize(Eigen::NoChange, kProbes + 1);
    on_dual_ = equations.penalty * equations.times_metric(on_y_);
  }

  /// For each fit, the most that its step would change a term.
  [[nodiscard]] Vector changes(const MatrixRef& y, const MatrixRef& dual, const MatrixRef& w) const {
    Matrix products(y.cols, kProbes + 1);
    host_.gemm(1, y.transposed(), ref_of(on_y_), 0, ref_of(products));
    host_.gemm(-1, dual.transposed(), ref_of(on_dual_), 1, ref_of(products));
    host_.gemm(-1, w.transposed(), ref_of(on_w_), 1, ref_of(products));
    if (!products.allFinite()) return Vector::Constant(y.cols, INFINITY);
    return (peak_share_ / std::sqrt(double{kProbes}) * products.leftCols(kProbes).rowwise().stableNorm())
        .cwiseMax(kShareOfKnown * products.col(kProbes).cwiseAbs());
  }

 private:
  /// So many steps from random residuals show how much of a step's length its largest term has.
  static constexpr Index kTrials = 4;
  /// The intercept's change is not sampled but known, and so needs a margin of two where the others have five.
  static constexpr double kShareOfKnown = 0.4;

  Backend& host_;
  Matrix on_y_, on_dual_, on_w_;  // v, penalty M v and B^T v.
  double peak_share_ = 0;
};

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

double intercept_of(double target_mean, const Vector& means, const Eigen::Ref<const Vector>& w) {
  // The terms are summed in f64 so many at a time, which errs no more than rounding them has.
  constexpr Index kTermsInPlainSum = 16;
  DoubleDouble intercept{target_mean};
  for (Index j = 0; j < w.size(); j += kTermsInPlainSum) {
    const Index count = std::min(kTermsInPlainSum, w.size() - j);
    intercept -= DoubleDouble{means.segment(j, count).dot(w.segment(j, count))};
  }
  return rounded(intercept);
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

DualFits DualEquations::fit(const Matrix& y, const ColumnSizes& targets, Backend& host,
                            const std::function<FineProduct(const Matrix&)>& fine_product) const {
  const Index k = y.cols();
  DualFits fits{{{}, std::vector<double>(k)}, solve_normal_equations(u, y), Vector(k), Vector::Constant(k, INFINITY)};
  {
    const DenseMatrix first = fetch(product(transposed(b), lend(b.backend(), fits.dual)));
    fits.coefficients.assign(first.data, first.data + first.size());
  }
  auto w = Matrix::Map(fits.coefficients.data(), b.cols, k);
  // For fewer targets, the sketch would cost as much as their steps.
  std::optional<StepSketch> sketch;
  if (k > StepSketch::kProbes) sketch.emplace(*this, host);
  const auto sketched = [&] {
    return sketch ? sketch->changes(ref_of(y), ref_of(fits.dual), ref_of(w)) : Vector(Vector::Constant(k, INFINITY));
  };
  double hidden = hidden_error(sketch.has_value(), host);
  Vector plain_lengths = fits.dual.colwise().norm();  // Of the part of each a whose product with B was rounded.
  const auto unseen = [&](Index t) { return kShareOfMeasured * hidden * plain_lengths[t]; };
  const auto leaves_room = [&](Index t, double share) {
    return kEstimateMargin * unseen(t) <= share * allowed_error(tolerance) * fits.largest[t];
  };
  const auto judge = [&](Index t, double shown) {
    fits.intercepts[t] = intercept_of(targets.means[t], columns.means, w.col(t));
    fits.largest[t] = std::max({targets.typical[t], std::abs(fits.intercepts[t]),
                                w.col(t).cwiseAbs().cwiseProduct(columns.typical).maxCoeff()});
    fits.errors[t] = std::hypot(kShareOfMeasured * shown, unseen(t));  // They are different roundings.
    return fits.is_within(t, tolerance);
  };

  Indices open = first_indices(k);
  if (sketch) {
    const Vector next = sketched();
    std::erase_if(open, [&](Index t) { return judge(t, next[t]); });
  }
  const Vector peaks = this->peaks();
  for (int step = 1; step <= kMostDualSteps && !open.empty(); ++step) {
    if (step == 2 && !sketch) hidden = hidden_error(true, host);  // The first may be too cautious.
    // No step takes away the error that it does not show.
    if (step == (sketch ? 1 : 2) && fine_product) {
      Indices coarse = open;
      std::erase_if(coarse, [&](Index t) { return leaves_room(t, kMostUnseenShare); });
      if (!coarse.empty()) {
        const FineProduct fine = fine_product(fits.dual(Eigen::all, coarse));
        w(Eigen::all, coarse) = fine.w;
        plain_lengths(coarse) *= fine.share;
      }
    }
    const Matrix dual_change =
        solve_normal_equations(u, y(Eigen::all, open) - penalty * times_metric(fits.dual(Eigen::all, open)) -
                                      product_on_host(b, w(Eigen::all, open)));
    const Matrix change = product_on_host(transposed(b), dual_change);
    fits.dual(Eigen::all, open) += dual_change;
    w(Eigen::all, open) += change;
    const Vector next = sketched();
    Indices still;
    for (Index i = 0; i < change.cols(); ++i) {
      const double last = std::max(change.col(i).cwiseProduct(peaks).lpNorm<Eigen::Infinity>(),
                                   std::abs(columns.means.dot(change.col(i))));
      const Index t = open[i];
      plain_lengths[t] += dual_change.col(i).norm();
      if (!judge(t, std::min(last, next[t])) && ((step == 1 && !sketch) || leaves_room(t, 1))) still.push_back(t);
    }
    open = std::move(still);
  }
  return fits;
}

}  // namespace linreg
