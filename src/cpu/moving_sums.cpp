#include <numeric>

#include "cpu/series.hpp"

namespace linreg::cpu {
namespace {

/// Each sum waits for the one before it, so several columns go side by side.
template <int Columns>
void slide(const MatrixRef& values, const MatrixRef& sums) {
  const Index lags = values.rows - sums.rows;
  const double* in[Columns];
  double* out[Columns];
  double running[Columns];
  for (int j = 0; j < Columns; ++j) {
    in[j] = &values(0, j);
    out[j] = &sums(0, j);
    out[j][0] = running[j] = std::reduce(in[j], in[j] + lags + 1);
  }
  for (Index i = 1, end = sums.rows; i < end; ++i) {
    for (int j = 0; j < Columns; ++j) out[j][i] = running[j] += in[j][i + lags] - in[j][i - 1];
  }
}

}  // namespace

void moving_sums(const MatrixRef& values, const MatrixRef& sums) {
  constexpr std::array kByColumns{slide<1>, slide<2>, slide<3>, slide<4>};
  for (Index j = 0; j < values.cols; j += std::ssize(kByColumns)) {
    const Index count = std::min(std::ssize(kByColumns), values.cols - j);
    kByColumns[count - 1](values.columns(j, count), sums.columns(j, count));
  }
}

}  // namespace linreg::cpu
