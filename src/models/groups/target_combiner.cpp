#include "models/groups/target_combiner.hpp"

#include "models/groups/records.hpp"

namespace linreg {
namespace {

/// Targets go in blocks with about so many coefficients, which stay in cache until they have been judged.
constexpr Index kCombinedCoefficients = Index{1} << 14;
constexpr Index kLeastCombinedTargets = 16;

Vector peaks_of_columns(const MatrixView& x, const Indices& chosen) {
  Vector peaks = Vector::Zero(x.cols);
  for (const Index i : chosen) {
    for (Index j = 0; j < x.cols; ++j) peaks[j] = std::max(peaks[j], std::abs(element(x, i, j)));
  }
  return peaks;
}

double largest_slope_term(const double* coefficients, const Vector& peaks) {
  return Vector::Map(coefficients, peaks.size()).cwiseProduct(peaks).lpNorm<Eigen::Infinity>();
}

}  // namespace

bool choose_weighted_rows(const Rows& rows, Indices& chosen) {
  chosen.clear();
  for (Index i = 0; i < rows.count(); ++i) {
    const double weight = rows.weighted() ? element(rows.weights, i, 0) : 1;
    if (weight != 0) chosen.push_back(i);
    if (weight != 0 || rows.leaves_out(weight)) continue;
    for (const MatrixView* view : {&rows.x, &rows.y}) {
      for (Index j = 0; j < view->cols; ++j) {
        if (!std::isfinite(element(*view, i, j))) return false;
      }
    }
  }
  return !chosen.empty();
}

bool TargetCombiner::combine(const Rows& rows, const Indices& chosen, const Model& units, const Vector& errors,
                             double* record) {
  const Index n = std::ssize(chosen);
  const Index d = fit_.d;
  const Index block = std::max(kLeastCombinedTargets, kCombinedCoefficients / (d + n));
  const auto slopes = Matrix::Map(units.coefficients.data(), d, n);
  Vector peaks;  // Few groups need them.
  Eigen::ArrayXd first, squares, largest;
  for (Index left = 0; left < fit_.k; left += block) {
    const Index count = std::min(block, fit_.k - left);
    targets_.resize(count, n);
    host_.sample(rows.y.slice_cols(left, count), chosen, ref_of(targets_).transposed());
    auto intercepts = Eigen::ArrayXd::Map(record + fit_.intercepts() + left, count);
    intercepts = squares = largest = first = Eigen::ArrayXd::Zero(count);
    // An intercept takes up the first value, so that no offset costs digits.
    if (fit_.intercept) first = targets_.col(0);
    for (Index i = 0; i < n; ++i) {
      auto values = targets_.col(i).array();
      largest = largest.max(values.abs());
      values -= first;
      intercepts += units.intercepts[i] * values;
      squares += (errors[i] * values).square();
    }
    intercepts += first;
    double* const w = record + left * d;
    if (d > 0) host_.gemm(1, ref_of(slopes), ref_of(targets_).transposed(), 0, column_major_ref(w, d, count));
    for (Index t = 0; t < count; ++t) {
      if (largest[t] != 0 && !is_within(largest[t], kMagnitudeRange)) return false;
      const double error = std::sqrt(squares[t]);
      if (meets_contract(error, std::max(largest[t], std::abs(intercepts[t])))) continue;
      if (peaks.size() == 0) peaks = peaks_of_columns(rows.x, chosen);
      if (d == 0 || !meets_contract(error, largest_slope_term(w + t * d, peaks))) return false;
    }
  }
  return true;
}

bool TargetCombiner::solve(const Rows& rows, double* record, const std::function<Result(const Rows&)>& solve) {
  Indices chosen;
  if (!serves(fit_, rows.count()) || fit_.d == 0 || !choose_weighted_rows(rows, chosen)) return false;
  const Index n = std::ssize(chosen);
  Matrix identity = Matrix::Zero(rows.count(), n);
  for (Index i = 0; i < n; ++i) identity(chosen[i], i) = 1;
  Rows with_units = rows;
  with_units.y = ref_of(identity).view(Memory::host);
  Result units;
  try {
    units = solve(with_units);
  } catch (const Error&) {
    return false;  // The fit of the real targets finds out whose fault it is.
  }
  // These errors have their margin already, and may all have one sign. The product adds a few roundings to each.
  constexpr double kProductRoundings = 4;
  const double share = (units.estimated_error + kProductRoundings * kRoundoff) * std::sqrt(n) / kEstimateMargin;
  const Vector peaks = peaks_of_columns(rows.x, chosen);
  const Vector errors = Vector::NullaryExpr(n, [&](Index i) {
    return share *
           std::max({1.0, std::abs(units.intercepts[i]), largest_slope_term(&units.coefficients[i * fit_.d], peaks)});
  });
  // Then no coefficient overflows, for a target that is in range.
  const double most = Vector::Map(units.coefficients.data(), n * fit_.d).lpNorm<Eigen::Infinity>();
  if (!(most < kMagnitudeRange * kMagnitudeRange) || !combine(rows, chosen, units, errors, record)) return false;
  describe_rank(fit_, units.rank, rows.count(), record);
  return true;
}

}  // namespace linreg
