// A fit with its statistics, and a prediction.
#include <linreg/linreg.hpp>

#include <cmath>
#include <cstdio>
#include <vector>

int main() try {
  std::vector<double> x;
  std::vector<double> y;
  for (int i = 0; i < 1000; ++i) {
    x.insert(x.end(), {std::sin(i), std::cos(3.0 * i)});
    y.push_back(3 * x[2UL * i] - 2 * x[2UL * i + 1] + 5 + 0.1 * std::sin(1.0 * i * i));
  }
  const linreg::MatrixView rows = linreg::row_major(x.data(), 1000, 2);
  const linreg::Summary fit = linreg::summarize(rows, linreg::column(y));
  std::printf("w1 = %.4f +- %.4f, R^2 = %.5f\n", fit.coefficients[0], fit.std_errors.coefficients[0], fit.r_squared[0]);

  std::vector<double> predicted(1000);
  linreg::predict(rows, fit, linreg::column(predicted));
  return std::abs(fit.coefficients[0] - 3) < 0.02 && std::abs(predicted[7] - y[7]) < 0.15 ? 0 : 1;
} catch (const linreg::Error& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
