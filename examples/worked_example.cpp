// Fits y = 3 x1 - 2 x2 + 5 + noise in three ways, and prints them beside the true values.
//   worked_example FILE, where FILE has a header and then rows of x1,x2,y
#include <linreg/linreg.hpp>

#include <cmath>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

int main(int count, char** words) try {
  std::ifstream file(count > 1 ? words[1] : "");
  std::string header;
  if (!std::getline(file, header)) throw std::runtime_error("usage: worked_example FILE");
  std::vector<double> values;
  for (double value = 0; file >> value; file.ignore()) values.push_back(value);

  const linreg::MatrixView table = linreg::row_major(values.data(), std::ssize(values) / 3, 3);
  const linreg::MatrixView x = table.slice_cols(0, 2);
  const linreg::MatrixView y = table.slice_cols(2, 1);

  const linreg::Result exact = linreg::fit(x, y);
  const linreg::DescentResult descent = linreg::descend(x, y, {}, {.learning_rate = 0.1, .epochs = 1000});
  const linreg::Result ridge = linreg::fit(x, y, {.ridge = 1.0});

  const auto show = [](const char* name, const linreg::Model& model) {
    std::printf("%-34s %10.6f %10.6f %10.6f\n", name, model.coefficients[0], model.coefficients[1],
                model.intercepts[0]);
  };
  std::printf("%-34s %10s %10s %10s\n", "", "w1", "w2", "b");
  show("true values", {{3, -2}, {5}});
  show("closed form", exact);
  show("descent (rate 0.1, 1,000 epochs)", descent);
  show("ridge (1.0)", ridge);
  return std::abs(descent.coefficients[0] - exact.coefficients[0]) < 1e-9 ? 0 : 1;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
