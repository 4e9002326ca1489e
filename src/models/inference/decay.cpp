#include "models/inference/decay.hpp"

#include <algorithm>

namespace linreg {
namespace {

/// The traces are differences of sums as large as Σ λ. Under this share of that, they may be no more than rounding.
constexpr double kLeastTraceShare = 1e-11;

/// H_k, from the rows with the weights s λ^k. They stand for (1, mean) with their whole weight, and (0, R).
DenseMatrix in_basis(const StreamingQr& rows, double newest, const Moments& moments, const MatrixRef& basis,
                     Backend& host) {
  const Index d = moments.features;
  const Frame& frame = moments.frame;
  const double root = std::sqrt(frame.weight_scale) * std::sqrt(newest);
  Matrix z = Matrix::Zero(1 + d, 1 + d);
  z(0, 0) = std::sqrt(rounded(rows.weight)) * root;
  for (Index j = 0; j < d; ++j) {
    z(0, 1 + j) = z(0, 0) * rounded(rows.mean[j] * moments.scale(j) - DoubleDouble{frame.shift[1 + j]});
    z.col(1 + j).tail(d) = rows.r().col(j).head(d) * moments.scale(j) * root;
  }
  return gram_of(product(upload(host, std::move(z)), basis));
}

}  // namespace

DecayedErrors::DecayedErrors(const DecayRecord& record, const Moments& moments, const MatrixRef& basis, double most_df,
                             Backend& host)
    : middle(to_host(in_basis(record.squared, record.newest, moments, basis, host))) {
  const double rounding = kLeastTraceShare * record.sum;
  divisor = record.sum - middle.trace();
  if (!(divisor > rounding && most_df > 0)) {
    divisor = df = kUnknown;
    return;
  }
  const double of_cubes = to_host(in_basis(record.cubed, record.newest, moments, basis, host)).trace();
  const double of_square = record.sum_of_squares - 2 * of_cubes + middle.squaredNorm();
  // M has a rank from 1 to n - p, which bounds the degrees of freedom. Where rounding hides tr M², they err low.
  df = std::clamp(divisor * divisor / std::max(of_square, rounding), 1.0, most_df);

  for (Index j = 0; j < moments.features; ++j) {
    const bool is_used = !map_of(basis).row(1 + j).isZero(0);
    const double left = std::max(record.squared.r().col(j).cwiseAbs().maxCoeff(),
                                 moments.intercept ? 0 : std::abs(record.squared.mean[j].high));
    // H_2 has the squares of the column's part, which must be in range as well.
    const double share = left * moments.scale(j) * std::sqrt(moments.frame.weight_scale) / moments.norm[j];
    if (is_used && (left < kSmallestTotal || share * share * record.newest < kSmallestTotal)) faded.push_back(j);
  }
}

}  // namespace linreg
