#include "solve/sliced_product.hpp"

#include "backend/accuracy.hpp"

namespace linreg {
namespace {

/// A coarse slice is made of multiples of at least this share of its column's length. By the Cauchy-Schwarz inequality,
/// every partial sum of products of two slices is then a whole number of their units under 2^53, and so exact.
constexpr double kLeastUnit = 0x1p-26;
/// So many values of X are copied at a time, to bound the memory. Many targets allow as many rows as they are, up to
/// the number at which a product runs at its full rate.
constexpr Index kMostSlicedValues = Index{1} << 20;
constexpr Index kRowsForFullRate = 256;

/// For columns of these lengths, the numbers that unified::Slice adds and takes away. Their last bit is the unit.
Vector anchors_for(const Vector& lengths) {
  return lengths.unaryExpr([](double length) { return 3 * 0x1p52 * kLeastUnit / unit_scale(length); });
}

}  // namespace

FineProduct combine_in_slices(Passes& passes, const DualRows& rows, const Matrix& dual) {
  Backend& backend = passes.backend();
  const Index d = rows.b.cols;
  const Index k = dual.cols();
  const Matrix a = rows.on_given_rows(dual, passes.host());
  const Vector& weights = rows.weights.weights;
  const DenseMatrix means = upload(backend, rows.sizes.means.head(d));
  const DenseMatrix x_anchors = upload(backend, anchors_for(rows.sizes.norms.head(d) / std::sqrt(weights.minCoeff())));
  const DenseMatrix a_anchors = upload(backend, anchors_for(a.colwise().stableNorm()));

  const DenseMatrix exact = backend.allocate(d, k);
  const DenseMatrix rest = backend.allocate(d, k);
  const Index height = std::max(kMostSlicedValues / d, std::min(k, kRowsForFullRate));
  for (Index top = 0; top < a.rows(); top += height) {
    const Index count = std::min(height, a.rows() - top);
    const DenseMatrix given = passes.sample(std::span(rows.weights.rows).subspan(top, count), backend);
    const MatrixRef x_coarse = given.columns(1, d);
    const DenseMatrix x_fine = backend.allocate(count, d);
    backend.run(unified::Slice{x_coarse, means, x_anchors, x_coarse, x_fine});
    const DenseMatrix part = upload(backend, a.middleRows(top, count));
    const DenseMatrix a_coarse = backend.allocate(count, k);
    const DenseMatrix a_fine = backend.allocate(count, k);
    backend.run(unified::Slice{part, {}, a_anchors, a_coarse, a_fine});
    const double keeps = top == 0 ? 0 : 1;
    backend.gemm(1, x_coarse.transposed(), a_coarse, keeps, exact);
    backend.gemm(1, x_coarse.transposed(), a_fine, keeps, rest);
    backend.gemm(1, x_fine.transposed(), part, 1, rest);
  }
  backend.run(unified::Accumulate{rest, exact});
  // A unit is under 2 kLeastUnit, so each fine slice is under kLeastUnit sqrt(n) of its column's length.
  const double share =
      2 * kLeastUnit * std::sqrt(static_cast<double>(a.rows()) * weights.maxCoeff() / weights.minCoeff());
  return {to_host(exact), share};
}

}  // namespace linreg
