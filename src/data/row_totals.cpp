#include "data/row_totals.hpp"

#include "base/errors.hpp"

namespace linreg {

void RowTotals::pool_means(const DoubleDoubles& other_mean, DoubleDouble other_weight, Vector& gap) {
  const DoubleDouble sum = weight + other_weight;
  // The new mean is measured from the heavier set's, so that it is accurate however uneven they are.
  const bool other_is_heavier = other_weight.high > weight.high;
  const double lighter = std::min(other_weight.high, weight.high);
  const double share = lighter / sum.high;
  const double root = std::sqrt(lighter) * std::sqrt(1 - share);
  for (Index j = 0; j < columns(); ++j) {
    const DoubleDouble difference = other_mean[j] - mean[j];
    gap[j] = root * rounded(difference);
    mean[j] = other_is_heavier ? other_mean[j] - difference * share : mean[j] + difference * share;
  }
  weight = sum;
}

void RowTotals::pool(const RowTotals& other, Vector& gap) {
  pool_means(other.mean, other.weight, gap);
  totals.merge(other.totals);
  for (Index j = 0; j < columns(); ++j) digits[j].merge(other.digits[j]);
}

double RowTotals::size(double centred_length) const {
  if (empty()) return 0;
  return centred_length + std::max(1.0, std::sqrt(weight.high)) * rounded(mean).cwiseAbs().maxCoeff();
}

void check_totals(double weight, double size) {
  if (weight < kLargestTotal && size < kLargestTotal) return;
  fail(ErrorCode::overflow, "the sum of the weights or the length of a column would pass 1e300: rescale the data");
}

bool are_balanced(const Vector& sizes, const Vector& other_sizes) {
  const Eigen::ArrayXd least = sizes.cwiseMin(other_sizes);
  return (least == 0 || sizes.cwiseMax(other_sizes).array() <= kMostImbalance * least).all();
}

DenseMatrix qr_of_stacked(Backend& backend, std::initializer_list<MatrixRef> blocks, const Vector& sizes) {
  // Powers of two keep the squares in range, and round nothing.
  const Vector units =
      sizes.cwiseMax(kSmallestTotal).unaryExpr([](double size) { return std::ldexp(1.0, std::ilogb(size)); });
  Index height = 0;
  for (const MatrixRef& block : blocks) height += block.rows;
  const DenseMatrix stacked = backend.allocate(height, units.size());
  const Selected inverse_units(backend, Vector(units.cwiseInverse()));
  Index top = 0;
  for (const MatrixRef& block : blocks) {
    backend.run(unified::Gather{block, stacked.block(top, 0, block.rows, block.cols), {}, inverse_units});
    top += block.rows;
  }
  DenseMatrix r = qr_triangle(stacked);
  backend.run(unified::Gather{r, r, {}, Selected(backend, units)});
  return r;
}

}  // namespace linreg
