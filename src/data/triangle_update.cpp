#include "data/triangle_update.hpp"

#include <Eigen/QR>

#include "base/interrupt.hpp"
#include "data/row_totals.hpp"

namespace linreg {
namespace {

/// Eigen factors so many columns at a time.
constexpr Index kPanel = 32;
/// Once the rows have been spent on empty rows of R, what is left of them is their rounding, and then the rounding of
/// that. Under this share of each column it is dropped, before it turns into slow subnormal numbers.
constexpr double kNegligible = kRoundoff * kRoundoff;

}  // namespace

Vector update_triangle(std::span<double> r, Index pivots, Matrix turned, bool is_triangle, const Vector& sizes,
                       Backend& host) {
  const Index m = sizes.size();
  auto lower = Matrix::Map(r.data(), m, pivots);  // R transposed.
  // Powers of two keep the squares in range, and round nothing. The reflections do not depend on them.
  const Vector units =
      sizes.cwiseMax(kSmallestTotal).unaryExpr([](double size) { return std::ldexp(1.0, std::ilogb(size)); });
  for (Index j = 0; j < pivots; j += kPanel) {
    poll_interrupt();
    const Index width = std::min(kPanel, pivots - j);
    const Index rest = m - j - width;
    const Index count = is_triangle ? j + width : turned.cols();
    const auto own_units = units.segment(j, width).asDiagonal();
    Matrix panel(width + count, width);
    panel << lower.block(j, j, width, width).transpose(), turned.block(j, 0, width, count).transpose();
    panel *= own_units.inverse();
    if (panel.bottomRows(count).cwiseAbs().maxCoeff() <= kNegligible) continue;
    const Eigen::HouseholderQR<Eigen::Ref<Matrix>> in_place(panel);
    lower.block(j, j, width, width) =
        own_units * Matrix(panel.topRows(width).triangularView<Eigen::Upper>()).transpose();
    if (rest == 0) break;

    // The reflections are I - [I; V] T [I; V]^T, where T^-1 has their coefficients' inverses on its diagonal, and
    // V^T V above it. One whose coefficient is zero does nothing.
    const auto acts = in_place.hCoeffs().array() != 0;
    const MatrixRef v = ref_of(panel).block(width, 0, count, width);
    Matrix inverse_t = to_host(gram_of(host.upload(v))).triangularView<Eigen::StrictlyUpper>();
    inverse_t.diagonal() = acts.select(in_place.hCoeffs().array().inverse(), 1.0);
    auto across = lower.block(j + width, j, rest, width);
    const MatrixRef others = ref_of(turned).block(j + width, 0, rest, count);
    Matrix shares = across * acts.cast<double>().matrix().asDiagonal();
    host.gemm(1, others, v, 1, ref_of(shares));
    host.trsm(ref_of(shares), ref_of(inverse_t));
    across -= shares;
    host.gemm(-1, ref_of(shares), v.transposed(), 1, others);
  }
  const auto later = units.tail(m - pivots);
  Vector squares = Vector::Zero(m - pivots);
  for (const auto& row : turned.colwise()) squares += row.tail(m - pivots).cwiseQuotient(later).cwiseAbs2();
  return squares.cwiseSqrt().cwiseProduct(later);
}

}  // namespace linreg
