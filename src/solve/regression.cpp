#include "solve/regression.hpp"

#include <algorithm>
#include <cmath>

#include "backend/accuracy.hpp"

namespace linreg {

Regression::Regression(const Moments& moments, Index of, std::span<const Index> on, const Vector& slopes)
    : target(of), columns(on), w(on.size()), b(moments.centre(of)) {
  advance(moments, slopes);
}

void Regression::advance(const Moments& moments, const Vector& step, double mean_residual) {
  b -= DoubleDouble{mean_residual};
  for (Index i = 0; i < step.size(); ++i) {
    w[i] += DoubleDouble{step[i]};
    b -= moments.centre(columns[i]) * step[i];
  }
}

double Regression::largest_term(const Moments& moments) const {
  double largest = std::max(moments.typical(target), std::abs(b.high));
  for (std::size_t i = 0; i < w.size(); ++i) {
    largest = std::max(largest, std::abs(w[i].high) * moments.typical(columns[i]));
  }
  return largest;
}

double Regression::largest_change(const Moments& moments, const Vector& step) const {
  double largest = 0;
  for (Index i = 0; i < step.size(); ++i) largest = std::max(largest, std::abs(step[i]) * moments.typical(columns[i]));
  return largest;
}

double Regression::term_squares(const Moments& moments) const {
  double sum = std::pow(moments.size[target], 2) + moments.weight * b.high * b.high;
  for (std::size_t i = 0; i < w.size(); ++i) sum += std::pow(w[i].high * moments.size[columns[i]], 2);
  return sum;
}

double Regression::smallest_term(const Moments& moments) const {
  double smallest = moments.intercept ? std::abs(b.high) : moments.typical(target);
  for (std::size_t i = 0; i < w.size(); ++i) {
    smallest = std::min(smallest, std::abs(w[i].high) * moments.typical(columns[i]));
  }
  return smallest;
}

void Regression::append_dense(const Moments& moments, std::vector<double>& to) const {
  const std::size_t first = to.size();
  to.resize(first + 1 + moments.features);
  DoubleDouble constant = b - DoubleDouble{moments.frame.shift[1 + target]};
  for (std::size_t i = 0; i < w.size(); ++i) {
    to[first + 1 + columns[i]] = rounded(w[i]);
    constant += w[i] * moments.frame.shift[1 + columns[i]];
  }
  to[first] = rounded(constant);
}

Matrix slopes_of(std::span<const Regression> regressions) {
  Matrix slopes(regressions.empty() ? 0 : regressions[0].w.size(), regressions.size());
  for (Index t = 0; t < slopes.cols(); ++t) slopes.col(t) = rounded(regressions[t].w);
  return slopes;
}

double worst_error(std::span<const Regression> fits, const Moments& moments) {
  double worst = kRoundoff;  // The coefficients are rounded to f64.
  for (const Regression& fit : fits) {
    if (fit.error > 0) worst = std::max(worst, fit.error / fit.largest_term(moments));
  }
  return worst;
}

namespace {

/// From z^T S r for the column of ones, and for each of the regression's columns.
template <class Product>
Slope centre_slope(const Moments& moments, const Regression& regression, DoubleDouble of_ones, Product of_column,
                   double squares) {
  const DoubleDouble total = moments.intercept ? of_ones : DoubleDouble{};
  DoubleDoubles centred(regression.w.size());
  for (std::size_t i = 0; i < centred.size(); ++i)
    centred[i] = of_column(i) - moments.centre(regression.columns[i]) * total;
  return {std::move(centred), rounded(total) / moments.weight, std::max(0.0, squares)};
}

}  // namespace

std::vector<Slope> plain_slopes(Passes& passes, const Moments& moments, std::span<Regression* const> regressions,
                                bool subtract_y) {
  // The pass works in the caller's units.
  const auto is_moderate = [](double scale) { return is_within(scale, kMagnitudeRange); };
  if (!is_within(moments.frame.weight_scale, kWeightRange) || !std::ranges::all_of(moments.frame.scale, is_moderate))
    return {};
  const Index p = 1 + moments.features;
  Matrix c = Matrix::Zero(p, subtract_y ? moments.targets() : std::ssize(regressions));
  for (const Regression* regression : regressions) {
    auto column = c.col(regression->target - moments.features);
    column[0] = rounded(regression->b);
    for (std::size_t i = 0; i < regression->w.size(); ++i)
      column[1 + regression->columns[i]] = rounded(regression->w[i]) * moments.scale(regression->columns[i]);
    column /= moments.scale(regression->target);
  }
  const std::vector<double> values = passes.gradient(span_of(c), subtract_y);
  if (values.empty() || !Vector::Map(values.data(), std::ssize(values)).allFinite()) return {};
  std::vector<Slope> slopes;
  for (const Regression* regression : regressions) {
    const double* const sums = &values[(regression->target - moments.features) * (p + 2)];
    const double scale = moments.scale(regression->target);
    const double unit = scale * moments.frame.weight_scale;
    const auto of_column = [&](std::size_t i) {
      const Index j = regression->columns[i];
      return DoubleDouble{sums[1 + j] * moments.scale(j) * unit};
    };
    slopes.push_back(centre_slope(moments, *regression, {sums[0] * unit}, of_column, sums[p] * scale * unit));
  }
  return slopes;
}

Combinations residuals_of(std::span<Regression* const> regressions) {
  Combinations residuals;
  const auto add_term = [&](Index z_column, DoubleDouble coefficient) {
    residuals.columns.push_back(z_column);
    residuals.coefficients.push_back(coefficient);
  };
  for (const Regression* regression : regressions) {
    add_term(0, regression->b);
    add_term(regression->target + 1, {-1.0});
    for (std::size_t i = 0; i < regression->w.size(); ++i) add_term(regression->columns[i] + 1, regression->w[i]);
    residuals.starts.push_back(std::ssize(residuals.columns));
  }
  return residuals;
}

Frame unshifted(Frame frame) {
  std::ranges::fill(frame.shift, 0.0);
  frame.checked = true;
  return frame;
}

std::vector<Slope> exact_slopes(Passes& passes, const Moments& moments, std::span<Regression* const> regressions) {
  const Combinations residuals = residuals_of(regressions);
  const DoubleDoubles products = passes.exact_gradient(unshifted(moments.frame), residuals);

  std::vector<Slope> slopes;
  for (Index c = 0; c < residuals.count(); ++c) {
    const Index first = residuals.starts[c];
    DoubleDouble squares;  // r^T S r is the sum of each coefficient times its z^T S r.
    for (Index term = first; term < residuals.starts[c + 1]; ++term)
      squares += products[term] * residuals.coefficients[term];
    const auto of_column = [&](std::size_t i) { return products[first + 2 + i]; };
    slopes.push_back(centre_slope(moments, *regressions[c], products[first], of_column, rounded(squares)));
  }
  return slopes;
}

}  // namespace linreg
