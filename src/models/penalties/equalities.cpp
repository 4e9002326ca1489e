#include "models/penalties/equalities.hpp"

#include <atomic>

#include "base/errors.hpp"

namespace linreg::penalties {
namespace {

/// An equality that is missed by less than this share of its terms is met. It is a thousand roundoffs.
constexpr double kMostMiss = 1e-13;
/// Beside columns of unit length, rows of this length gain about two digits in a round, and cost two of the Gram
/// matrix.
constexpr double kFirstWeight = 10;
/// A row whose miss falls by less than this factor in a round becomes `kFirstWeight` times heavier.
constexpr double kLeastGain = 10;
/// That is enough to make up for columns whose units are 1e60 apart.
constexpr int kMostMultiplierRounds = 100;

std::string listed(const char* noun, const Indices& numbers) {
  constexpr std::size_t kMostListed = 10;
  std::string text = join(noun, numbers.size() > 1 ? "s" : "");
  for (std::size_t i = 0; i < std::min(numbers.size(), kMostListed); ++i) text += join(i == 0 ? " " : ", ", numbers[i]);
  return numbers.size() > kMostListed ? join(text, " and ", numbers.size() - kMostListed, " more") : text;
}

Vector callers_coefficients(const Bounds& bounds, const Units& units, Index t, const double* v) {
  return Vector::NullaryExpr(units.features, [&](Index j) { return bounds.coefficient(units, j, t, v[j]); });
}

}  // namespace

Matrix matrix_of(const std::vector<double>& values, Index features, const char* name) {
  if (std::ssize(values) % features != 0)
    fail(ErrorCode::invalid_argument, "X has ", features, " columns, so ", name, " cannot have ", values.size(),
         " values");
  check_range(values, join("a value of ", name).c_str(), -kLargestNumber, kLargestNumber);
  return RowMatrix::Map(values.data(), std::ssize(values) / features, features);
}

Equalities::Equalities(const Constraints& constraints, const Bounds& bounds, Index features, Index targets,
                       const Workers& workers)
    : bounds_(bounds), c_(matrix_of(constraints.equalities, features, "the matrix of equalities")) {
  const std::vector<double>& values = constraints.equality_values;
  if (std::ssize(values) != c_.rows())
    fail(ErrorCode::invalid_argument, "the equalities have ", c_.rows(), " rows, but there are ", values.size(),
         " values for them");
  check_range(values, "the value of an equality", -kLargestNumber, kLargestNumber);
  e_ = Vector::Map(values.data(), c_.rows()).replicate(1, targets);
  const bool by_target = std::max(std::ssize(constraints.lower), std::ssize(constraints.upper)) > features;
  if (!empty()) check_feasible(by_target ? targets : 1, workers);
}

std::pair<double, double> Equalities::miss(Index row, Index target, const Vector& w) const {
  DoubleDouble left{e_(row, target)};
  for (Index j = 0; j < w.size(); ++j) left -= two_product(c_(row, j), w[j]);
  return {rounded(left), std::abs(e_(row, target)) + c_.row(row).cwiseAbs().dot(w.cwiseAbs())};
}

// It minimises ||C w - e|| within the bounds. A residual that is left is a certificate (Farkas' lemma): its rows are
// the equalities that conflict, and its slopes show the bounds that stand in their way.
void Equalities::check_feasible(Index targets, const Workers& workers) {
  const Index d = c_.cols();
  Matrix all(c_.rows(), d + targets);
  all << c_, e_.leftCols(targets);
  Vector row_sizes = c_.cwiseAbs().rowwise().maxCoeff();
  row_sizes = (row_sizes.array() > 0).select(row_sizes, 1.0);
  all.array().colwise() /= row_sizes.array();
  Design design{{d, 1, {}, all.colwise().norm()}, {}, {}, {}, {}, {}};
  design.lengths = design.units.spreads.cwiseSign();
  for (Index j = 0; j < all.cols(); ++j) all.col(j) /= design.units.unit(j);
  design.factor = host_factor(std::move(all), d);

  const PathRequest request{[&](Index t) { return bounds_.terms(design.units, t); }};
  solve_paths(design, request, {workers.host, 1, 0}, [&](Index t, const Path& path) {
    const Vector w = callers_coefficients(bounds_, design.units, t, path.coefficients.data());
    Vector misses(c_.rows());
    Vector sizes(c_.rows());
    for (Index i = 0; i < c_.rows(); ++i) std::tie(misses[i], sizes[i]) = miss(i, t, w);
    const double allowed = kMostMiss * sizes.cwiseQuotient(row_sizes).maxCoeff();
    Indices rows;
    for (Index i = 0; i < c_.rows(); ++i) {
      if (std::abs(misses[i]) > allowed * row_sizes[i]) rows.push_back(i);
    }
    if (rows.empty()) return;
    // The slopes of free columns are rounding, which is far under this share of the residual.
    const double least_slope = 1e-6 * misses.cwiseQuotient(row_sizes).norm() / design.units.unit(d + t);
    Indices at_lower;
    Indices at_upper;
    for (Index j = 0; j < d; ++j) {
      if (path.gradient[j] > least_slope && w[j] == bounds_.lower(j, t)) at_lower.push_back(j);
      if (path.gradient[j] < -least_slope && w[j] == bounds_.upper(j, t)) at_upper.push_back(j);
    }
    std::string within;
    if (!at_lower.empty()) within = " within the lower bounds of " + listed("column", at_lower);
    if (!at_upper.empty())
      within += (within.empty() ? " within" : " and") + (" the upper bounds of " + listed("column", at_upper));
    fail(ErrorCode::invalid_argument, listed("row", rows), " of the equalities cannot be met",
         rows.size() > 1 ? " together" : "", within, targets > 1 ? join(", for target ", t) : "", " (counting from 0)");
  });
}

Matrix Equalities::solve(Design& design, PathRequest request, const Workers& workers, Index& steps) const {
  const Units& units = design.units;
  const Index d = design.features();
  const Index k = design.targets();
  const Index m = c_.rows();
  Matrix c = c_;
  for (Index j = 0; j < d; ++j) c.col(j) /= units.unit(j);
  Vector weights(m);
  Vector finest(m);  // The least that a unit of any coefficient adds to the row.
  for (Index i = 0; i < m; ++i) {
    const double length = (c.row(i).transpose().cwiseQuotient(design.lengths.head(d).cwiseMax(1.0))).stableNorm();
    weights[i] = length > 0 ? kFirstWeight / length : 0;
    finest[i] = length > 0 ? (c.row(i).array() != 0).select(c.row(i).cwiseAbs(), kInfinity).minCoeff() : 0;
  }

  Matrix v(d, k);
  Matrix shifts = Matrix::Zero(m, k);  // The multipliers, over the squares of the weights.
  Vector last_errors = Vector::Constant(m, kInfinity);
  std::atomic<Index> taken = 0;
  for (int round = 0; round < kMostMultiplierRounds; ++round) {
    Matrix targets = weights.asDiagonal() * (e_ + shifts);
    for (Index t = 0; t < k; ++t) targets.col(t) /= units.unit(d + t);
    Design heavy = stacked(design, weights.asDiagonal() * c, targets, workers.host);
    Matrix errors(m, k);
    solve_paths(heavy, request, workers, [&](Index t, const Path& path) {
      v.col(t) = path.coefficients;
      taken += path.steps;
      const Vector w = callers_coefficients(bounds_, units, t, path.coefficients.data());
      // Where all of a row's terms should be zero, they are rounding beside the fit itself.
      const double fit_size = units.unit(d + t) * (1 + v.col(t).lpNorm<1>());
      for (Index i = 0; i < m; ++i) {
        const auto [left, size] = miss(i, t, w);
        shifts(i, t) += left;
        errors(i, t) = left == 0 ? 0 : std::abs(left) / std::max(size, finest[i] * fit_size);
      }
    });
    request.start = v;

    bool is_finished = true;
    for (Index i = 0; i < m; ++i) {
      const double error = errors.row(i).maxCoeff();
      const bool is_slow = kLeastGain * error >= std::exchange(last_errors[i], error);
      is_finished = is_finished && (error <= kRoundoff || (is_slow && error <= kMostMiss));
      if (!is_slow || error <= kMostMiss) continue;
      weights[i] *= kFirstWeight;
      shifts.row(i) /= kFirstWeight * kFirstWeight;
    }
    if (!is_finished && (round + 1 < kMostMultiplierRounds || last_errors.maxCoeff() > kMostMiss)) continue;
    steps += taken;
    return v;
  }
  fail(ErrorCode::not_converged, "the equalities are still missed by ", last_errors.maxCoeff(),
       " of their terms after ", kMostMultiplierRounds, " rounds: they are too nearly dependent for f64");
}

}  // namespace linreg::penalties
