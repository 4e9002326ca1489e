// Each rank holds its own rows, and all get the same fit.
#include <linreg/mpi.hpp>

#include <cmath>
#include <cstdio>
#include <vector>

int main(int count, char** words) {
  MPI_Init(&count, &words);
  bool right = false;
  try {
    linreg::mpi::Team team(MPI_COMM_WORLD);
    const linreg::Index n = 500L * team.rank();
    std::vector<double> x;
    std::vector<double> y;
    linreg::Device device;
    // What one rank alone may throw, as Device::cuda does for a missing GPU, goes inside `together`. All ranks then
    // throw it, and none is left waiting in the fit.
    linreg::together(team, [&] {
      device = linreg::Device::cpu(1);
      // No rank alone could tell the second coefficient from the intercept, and rank 0 has no rows.
      for (int i = 0; i < n; ++i) {
        x.insert(x.end(), {std::sin(i), 1.0 * team.rank()});
        y.push_back(3 * std::sin(i) - 2 * team.rank() + 5);
      }
    });
    const linreg::Result result =
        linreg::fit(linreg::row_major(x.data(), n, 2), linreg::column(y), {.device = device, .team = &team});
    std::printf("rank %d: w2 = %.12f\n", team.rank(), result.coefficients[1]);
    right = std::abs(result.coefficients[1] + 2) < 1e-12;
  } catch (const linreg::Error& error) {
    (void)std::fprintf(stderr, "%s\n", error.what());
  }
  MPI_Finalize();
  return right ? 0 : 1;
}
