#include "core/regression.hpp"

#include <algorithm>
#include <cmath>

namespace linreg {

Regression::Regression(const Moments& moments, Index of, std::span<const Index> on, const Vector& slopes)
    : target(of), columns(on), w(on.size()), b(moments.centre(of)) {
  advance(moments, slopes);
}

void Regression::advance(const Moments& moments, const Vector& step, double mean_residual) {
  b -= Pair{mean_residual};
  for (Index i = 0; i < step.size(); ++i) {
    w[i] += Pair{step[i]};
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
  Pair constant = b - Pair{moments.frame.shift[1 + target]};
  for (std::size_t i = 0; i < w.size(); ++i) {
    to[first + 1 + columns[i]] = rounded(w[i]);
    constant += w[i] * moments.frame.shift[1 + columns[i]];
  }
  to[first] = rounded(constant);
}

std::vector<Slope> exact_slopes(Passes& passes, const Moments& moments, std::span<Regression* const> regressions) {
  Combinations residuals;
  const auto add_term = [&](Index z_column, Pair coefficient) {
    residuals.columns.push_back(z_column);
    residuals.coefficients.push_back(coefficient);
  };
  for (const Regression* regression : regressions) {
    add_term(0, regression->b);
    add_term(regression->target + 1, {-1.0});
    for (std::size_t i = 0; i < regression->w.size(); ++i) add_term(regression->columns[i] + 1, regression->w[i]);
    residuals.starts.push_back(std::ssize(residuals.columns));
  }
  Frame frame = moments.frame;
  std::ranges::fill(frame.shift, 0.0);
  frame.checked = true;
  const Pairs products = passes.exact_gradient(frame, residuals);

  std::vector<Slope> slopes;
  for (Index c = 0; c < residuals.count(); ++c) {
    const Index first = residuals.starts[c];
    const Pair total = moments.intercept ? products[first] : Pair{};
    Pair squares;  // r^T S r is the sum of each coefficient times its z^T S r.
    Pairs centred;
    for (Index term = first; term < residuals.starts[c + 1]; ++term) {
      squares += products[term] * residuals.coefficients[term];
      if (term >= first + 2) centred.push_back(products[term] - moments.centre(residuals.columns[term] - 1) * total);
    }
    slopes.push_back({std::move(centred), rounded(total) / moments.weight, std::max(0.0, rounded(squares))});
  }
  return slopes;
}

}  // namespace linreg
