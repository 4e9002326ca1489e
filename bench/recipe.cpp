// What an expert would compose from the vendor's BLAS.
#include "normal_equations.hpp"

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
  const auto equations = std::make_shared<NormalEquations>(data);
  const auto run = [=](bool by_syrk) {
    equations->factor(by_syrk);
    equations->solve();
  };
  const auto trial = [&](bool by_syrk) {
    return std::min(seconds_of([&] { run(by_syrk); }), seconds_of([&] { run(by_syrk); }));
  };
  const bool by_syrk = trial(true) < trial(false);
  return {[=] { run(by_syrk); }, [=] { return equations->error(); }};
}

Job recipe_new_target(Data& data) {
  const auto equations = std::make_shared<NormalEquations>(data);
  equations->factor(false);
  return {[=] { equations->solve(); }, [=] { return equations->error(); }};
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
