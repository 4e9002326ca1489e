// What an expert would compose from the vendor's BLAS.
#include "array.hpp"
#include "operations.hpp"

namespace linreg::bench {

void multiply(Data& data, bool transposed, const void* v, double beta, void* y) {
  const Shape& shape = data.shape;
  data.machine.gemv(shape.type, transposed != shape.by_row, static_cast<int>(shape.by_row ? shape.d : shape.n),
                    static_cast<int>(shape.by_row ? shape.n : shape.d), data.x.data, v, beta, y);
}

void queue_two_gemv(Data& data, const void* w, void* r, void* sums) {
  data.machine.queue_copy(r, data.y.data, data.shape.y_bytes());
  multiply(data, false, w, -1, r);
  multiply(data, true, r, 0, sums);
}

Job recipe_fit(Data& data) {
  const Shape& shape = data.shape;
  const Array ones(data, shape.n, 1);
  const Array count(data, 1, static_cast<double>(shape.n));
  const int n = static_cast<int>(shape.n);
  const int d = static_cast<int>(shape.d);
  const Index p = d + 1;
  const Array gram(data, p * p, 0);  // Of [X 1].
  const Array right(data, p, 0);
  const auto result = std::make_shared<std::vector<double>>();
  const auto run = [=, &data](bool by_syrk) {
    data.machine.copy(gram.at(p * p - 1), count.at(), size_of(shape.type));
    data.machine.gram(shape.type, by_syrk, shape.by_row, d, n, data.x.data, gram.at(), d + 1);
    multiply(data, true, ones.at(), 0, gram.at(d * p));
    multiply(data, true, data.y.data, 0, right.at());
    data.machine.gemv(shape.type, true, n, 1, data.y.data, ones.at(), 0, right.at(d));
    data.machine.solve(shape.type, d + 1, gram.at(), right.at());
    *result = right.read();
  };
  const auto trial = [&](bool by_syrk) {
    return std::min(seconds_of([&] { run(by_syrk); }), seconds_of([&] { run(by_syrk); }));
  };
  const bool by_syrk = trial(true) < trial(false);
  return {[=] { run(by_syrk); },
          [=, &data] {
            return data.fit_error({{result->begin(), result->end() - 1}, {result->back()}});
          }};
}

Job recipe_predict(Data& data) {
  const Array w(data, data.shape.d, data.start.coefficients[0]);
  const Array out(data, data.shape.n, 0);
  return {[=, &data] {
    multiply(data, false, w.at(), 0, out.at());
    double first = 0;
    data.machine.copy(&first, out.at(), size_of(data.shape.type));  // It waits for the product.
  }};
}

Job recipe_gradient(Data& data) {
  const Array w(data, data.shape.d, data.start.coefficients[0]);
  const Array r(data, data.shape.n, 0);
  const Array slope(data, data.shape.d, 0);
  const auto result = std::make_shared<std::vector<double>>();
  const auto run = [=, &data] {
    queue_two_gemv(data, w.at(), r.at(), slope.at());
    *result = slope.read();
    for (double& value : *result) value *= 2 / static_cast<double>(data.shape.n);
  };
  return {run, [=, &data] { return data.gradient_error(*result); }};
}

}  // namespace linreg::bench
