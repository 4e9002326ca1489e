// Tracks a slope that changes, from rows that arrive one at a time, across a restart.
#include <linreg/linreg.hpp>

#include <cmath>
#include <cstdio>

int main() try {
  linreg::Accumulator rows(1);
  for (int step = 0; step < 2000; ++step) {
    const double x = std::sin(step);
    const double y = (step < 1000 ? 2 : -1) * x + 4;
    rows.decay(0.97);
    rows.add(linreg::column(&x, 1), linreg::column(&y, 1));
    if (step == 1500) rows = linreg::Accumulator::load(rows.save());
  }
  const linreg::Result now = rows.solve();
  std::printf("slope %.9f, intercept %.9f\n", now.coefficients[0], now.intercepts[0]);
  return std::abs(now.coefficients[0] + 1) < 1e-9 ? 0 : 1;
} catch (const linreg::Error& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
