#include "calls.hpp"

#include <cmath>
#include <random>

#include "base/views.hpp"
#include "cuda/runtime.hpp"

namespace linreg::tuning {
namespace {

std::shared_ptr<void> allocate_on_host(Index count) { return std::make_shared_for_overwrite<double[]>(count); }

std::shared_ptr<void> copy_to_gpu(const MatrixView& column) {
  const Index bytes = column.rows * size_of(column.type);
  void* start = nullptr;
  cuda::check(cudaMalloc(&start, bytes), "allocating the data");
  std::shared_ptr<void> owner(start, cudaFree);
  cuda::check(cudaMemcpyAsync(start, column.data, bytes, cudaMemcpyHostToDevice, nullptr), "copying the data");
  cuda::check(cudaStreamSynchronize(nullptr), "copying the data");
  return owner;
}

/// Sets each element of a column to f(i, a random number from 0 to 1).
template <class F>
void fill(const OutputView& column, Index seed, F f) {
  constexpr Index kRun = 1 << 16;
#pragma omp parallel for
  for (Index first = 0; first < column.rows; first += kRun) {
    std::mt19937_64 random(first + seed);
    std::uniform_real_distribution<double> uniform;
    for (Index i = first; i < std::min(column.rows, first + kRun); ++i) store(column, i, 0, f(i, uniform(random)));
  }
}

template <class Fit>
Answer answer_of(const Fit& result, std::vector<double> values) {
  return {std::move(values), result.device, result.passes};
}

}  // namespace

Values::Values(ElementType of_type, Index bytes)
    : type(of_type), count(bytes / size_of(type)), host(allocate_on_host(divide_up(bytes, 8))) {
  const OutputView all(host.get(), type, Memory::host, count, 1, 1, count);
  fill(all, 0, [](Index /*i*/, double random) { return 2 + random; });
  device = copy_to_gpu(all);
}

Call::Call(const Problem& problem, const Values& values)
    : problem_(problem), values_(values), n_(rows_of(problem, values)), host_y_(allocate_on_host(n_)) {
  Model truth{{}, {3.0}};
  for (Index j = 0; j < problem.d; ++j) truth.coefficients.push_back(std::cos(static_cast<double>(j)));
  start_ = {std::vector<double>(problem.d, 0.25), {0.0}};
  const OutputView y(host_y_.get(), values.type, Memory::host, n_, 1, 1, n_);
  predict(x(Memory::host), truth, y, Device::cpu());
  fill(y, 1, [&](Index i, double random) { return element(y, i, 0) + random; });
  device_y_ = copy_to_gpu(y);
  right_ = run(Device::cpu(), Memory::host).values;
}

MatrixView Call::x(Memory memory) const {
  const void* const data = (memory == Memory::host ? values_.host : values_.device).get();
  return {data, values_.type, memory, n_, problem_.d, problem_.by_row ? problem_.d : 1, problem_.by_row ? 1 : n_};
}

Answer Call::run(const Device& device, Memory memory) const {
  const MatrixView y{(memory == Memory::host ? host_y_ : device_y_).get(), values_.type, memory, n_, 1, 1, n_};
  const Options options{.device = device};
  switch (problem_.work) {
    case Work::fit: {
      Result result = fit(x(memory), y, options);
      result.coefficients.push_back(result.intercepts[0]);
      return answer_of(result, result.coefficients);
    }
    case Work::gradient: {
      const Gradient slope = gradient(x(memory), y, start_, options);
      return {slope.coefficients, slope.device};
    }
    case Work::hc3: {
      const Summary summary = summarize(x(memory), y, options, {Covariance::hc3});
      return answer_of(summary, summary.std_errors.coefficients);
    }
    case Work::leave_one_out: {
      RidgeOptions ridge{.validation = Validation::leave_one_out};
      for (int i = 0; i < 100; ++i) ridge.penalties.push_back(std::pow(1.2, i));
      const RidgeResult result = fit_ridge(x(memory), y, options, ridge);
      return answer_of(result, result.scores);
    }
    default: {
      // Steps this short stay far from the minimum, where a wrong one would no longer show.
      const double rate =
          1e-3 * static_cast<double>(problem_.batch_size) / static_cast<double>(n_ + problem_.batch_size);
      const DescentResult result =
          descend(x(memory), y, options, {.learning_rate = rate, .epochs = 1, .batch_size = problem_.batch_size});
      return answer_of(result, result.coefficients);
    }
  }
}

double Call::error(const Answer& answer) const {
  double largest = 0;
  double worst = 0;
  for (std::size_t i = 0; i < right_.size(); ++i) {
    const double difference = std::abs(answer.values.at(i) - right_[i]);
    if (std::isnan(difference)) return difference;
    largest = std::max(largest, std::abs(right_[i]));
    worst = std::max(worst, difference);
  }
  return worst / largest;
}

}  // namespace linreg::tuning
