#include "data.hpp"

#include <algorithm>
#include <cmath>

#include "base/views.hpp"

namespace linreg::bench {
namespace {

/// Uniform in [-1, 1), by SplitMix64.
double uniform(std::uint64_t key) {
  key *= 0x9E3779B97F4A7C15;
  key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9;
  key = (key ^ key >> 27) * 0x94D049BB133111EB;
  return static_cast<double>(static_cast<std::int64_t>(key ^ key >> 31)) * 0x1p-63;
}

/// As std::max, but NaN wins.
long double worse(long double a, long double b) { return std::isnan(a) || a > b ? a : b; }

double scale_of(Index j) { return std::pow(10.0, 2 * uniform(~j)); }
double offset_of(Index j) { return 5 * uniform(~j - 1'000'000); }

template <class T>
void generate(const Shape& shape, T* x, T* y) {
  std::vector<double> scale(shape.d), offset(shape.d), slope(shape.d);
  for (Index j = 0; j < shape.d; ++j) {
    scale[j] = scale_of(j);
    offset[j] = offset_of(j);
    slope[j] = uniform(~j - 2'000'000);
  }
  const MatrixView view = shape.x(x, Memory::host);
  constexpr Index kBlock = 64;
#pragma omp parallel for
  for (Index top = 0; top < shape.n; top += kBlock) {
    double sums[kBlock] = {};
    const Index end = std::min(shape.n, top + kBlock);
    for (Index j = 0; j < shape.d; ++j) {
      for (Index i = top; i < end; ++i) {
        const double value = uniform(i * (shape.d + 1) + j) + offset[j];
        x[i * view.row_stride + j * view.col_stride] = static_cast<T>(value * scale[j]);
        sums[i - top] += value * slope[j];
      }
    }
    for (Index i = top; i < end; ++i) {
      y[i] = static_cast<T>(sums[i - top] + 3 + uniform(i * (shape.d + 1) + shape.d));
      T& last = x[i * view.row_stride + (shape.d - 1) * view.col_stride];
      const double apart = shape.hardness == Hardness::ill_conditioned ? 1e-9 * scale[0] / scale.back() : 0;
      if (shape.hardness != Hardness::plain) last = static_cast<T>(x[i * view.row_stride] + apart * last);
    }
  }
}

}  // namespace

Data::Data(const Shape& of, Machine& on) : shape(of), machine(on), start{std::vector<double>(of.d, 0.25), {0.0}} {
  const auto host = make_cpu();
  placed_x_ = host_x_ = host->allocate(shape.x_bytes());
  placed_y_ = host_y_ = host->allocate(shape.y_bytes());
  with_float_type(shape.type, [&](auto type) {
    using T = decltype(type);
    generate(shape, static_cast<T*>(host_x_.get()), static_cast<T*>(host_y_.get()));
  });
  if (machine.memory != Memory::host) {
    machine.copy((placed_x_ = machine.allocate(shape.x_bytes())).get(), host_x_.get(), shape.x_bytes());
    machine.copy((placed_y_ = machine.allocate(shape.y_bytes())).get(), host_y_.get(), shape.y_bytes());
  }
  host_x = shape.x(host_x_.get(), Memory::host);
  host_y = shape.y(host_y_.get(), Memory::host);
  x = shape.x(placed_x_.get(), machine.memory);
  y = shape.y(placed_y_.get(), machine.memory);
}

std::vector<long double> Data::means(const Model& model) const {
  const Index d = shape.d;
  constexpr Index kBlock = 128;
  std::vector<long double> sums(2 * d + 1);
  long double* const totals = sums.data();
#pragma omp parallel for reduction(+ : totals[:2 * d + 1])
  for (Index top = 0; top < shape.n; top += kBlock) {
    long double r[kBlock];
    const Index count = std::min(kBlock, shape.n - top);
    for (Index i = 0; i < count; ++i) {
      long double sum = static_cast<long double>(model.intercepts[0]) - element(host_y, top + i, 0);
      for (Index j = 0; j < d; ++j)
        sum += static_cast<long double>(model.coefficients[j]) * element(host_x, top + i, j);
      totals[d] += r[i] = sum;
    }
    for (Index j = 0; j < d; ++j) {
      long double product = 0;
      long double total = 0;
      for (Index i = 0; i < count; ++i) {
        product += r[i] * element(host_x, top + i, j);
        total += element(host_x, top + i, j);
      }
      totals[j] += product;
      totals[d + 1 + j] += total;
    }
  }
  for (long double& sum : sums) sum /= static_cast<long double>(shape.n);
  return sums;
}

double Data::fit_error(const Model& got) {
  const Index d = shape.d;
  if (solution_.empty()) {
    // One Newton step from a good fit. The columns are independent, so the Hessian is nearly their variances.
    const Model good = fit(x, y, {.device = machine.device});
    const std::vector<long double> at = means(good);
    solution_.assign(good.coefficients.begin(), good.coefficients.end());
    solution_.push_back(good.intercepts[0] - at[d]);
    for (Index j = 0; j < d; ++j) {
      const long double step = (at[j] - at[d + 1 + j] * at[d]) / (scale_of(j) * scale_of(j) / 3);
      solution_[j] -= step;
      solution_[d] += step * at[d + 1 + j];
    }
  }
  long double largest = std::abs(solution_[d]);
  long double error = std::abs(got.intercepts[0] - solution_[d]);
  for (Index j = 0; j < d; ++j) {
    const double peak = (1 + std::abs(offset_of(j))) * scale_of(j);
    largest = std::max(largest, std::abs(solution_[j]) * peak);
    error = worse(error, std::abs(got.coefficients[j] - solution_[j]) * peak);
  }
  return static_cast<double>(error / largest);
}

double Data::gradient_error(std::span<const double> got) {
  if (slope_.empty()) slope_ = means(start);
  long double largest = 0;
  long double error = 0;
  for (Index j = 0; j < shape.d; ++j) {
    largest = std::max(largest, std::abs(2 * slope_[j]));
    error = worse(error, std::abs(got[j] - 2 * slope_[j]));
  }
  return static_cast<double>(error / largest);
}

}  // namespace linreg::bench
