#include "solve/cholesky_qr.hpp"

#include <cmath>

#include "base/errors.hpp"
#include "cpu/factorizations.hpp"

namespace linreg {
namespace {

/// Up to this condition of H, a step of refinement from its Cholesky factor gains about five digits or more.
constexpr double kRefinable = 1e11;
constexpr int kMostWhitenings = 3;

Matrix scaled(const Matrix& gram, const Indices& columns, const Vector& norm) {
  const Vector inverse = norm.cwiseInverse();
  if (std::ssize(columns) == gram.cols() && std::ranges::is_sorted(columns))
    return inverse.asDiagonal() * gram * inverse.asDiagonal();
  return inverse.asDiagonal() * gram(columns, columns) * inverse.asDiagonal();
}

/// Overwrites H with U and B with H^-1 B.
bool cholesky(Passes& passes, Matrix& h, std::span<double> b = {}) {
  if (h.size() > 0 && !passes.cholesky(h.rows(), span_of(h), b)) return false;
  h.triangularView<Eigen::StrictlyLower>().setZero();
  return h.diagonal().allFinite();
}

/// The factor of H plus a multiple of I that just outweighs H's rounding errors. The smaller the multiple, the better
/// conditioned the next pass.
Matrix shifted_cholesky(Passes& passes, const Matrix& h) {
  for (int attempt = 0; attempt < 12; ++attempt) {
    Matrix u = h;
    u.diagonal().array() += 2e-14 * std::sqrt(h.rows()) * std::pow(16.0, attempt);
    if (cholesky(passes, u)) return u;
  }
  fail(ErrorCode::overflow, "the Gram matrix is not finite: did the data change during the call?");
}

bool refinable(const TriangularFactor& triangle) { return triangle.inverse_norm() <= std::sqrt(kRefinable); }

/// The matrix for GramRequest::whitener that centres `columns` and multiplies them by R^-1.
std::vector<double> whitener(const Moments& moments, const Indices& columns, const Matrix& r) {
  const Index d = moments.features;
  std::vector<double> values((d + 1) * (d + 1));
  auto full = RowMatrix::Map(values.data(), d + 1, d + 1);
  full.setIdentity();
  full.row(0).tail(d) = moments.offset.head(d);
  full.bottomRightCorner(d, d)(columns, columns) = r * moments.norm(columns).asDiagonal();
  return values;
}

}  // namespace

std::optional<Solved> solve_gram(Passes& passes, const Moments& moments, const Indices& columns,
                                 const Vector& penalty) {
  Vector norm = moments.norm(columns).binaryExpr(penalty, [](double a, double b) { return std::hypot(a, b); });
  Matrix h = scaled(moments.gram, columns, norm);
  h.diagonal().setOnes();
  Matrix solutions = norm.cwiseInverse().asDiagonal() * moments.cross(columns, Eigen::all);
  if (!cholesky(passes, h, span_of(solutions))) return std::nullopt;
  solutions.array().colwise() /= norm.array();
  TriangularFactor triangle(moments, columns, std::move(h), std::move(norm), TriangularFactor::kFromGram);
  if (!refinable(triangle)) return std::nullopt;
  return Solved{std::move(triangle), std::move(solutions)};
}

TriangularFactor reorthogonalise(Passes& passes, const Moments& moments, const Indices& columns) {
  const Index p = 1 + moments.features;
  const Vector norm = moments.norm(columns);
  Matrix r = shifted_cholesky(passes, scaled(moments.gram, columns, norm));
  double condition = kRefinable;
  bool settled = false;
  for (int pass = 0; pass < kMostWhitenings && !settled; ++pass) {
    const std::vector<double> values = passes.gram({moments.frame, p, whitener(moments, columns, r)});
    const Eigen::Map<const RowMatrix> sums(values.data(), p + 1, passes.rows().columns());
    // A dependent column can vanish altogether here; the floor keeps R invertible.
    const Vector length = sums.row(p).segment(1, p - 1)(columns).cwiseSqrt().cwiseMax(1e-20).transpose();
    const Matrix h = scaled(centred_gram(sums, moments.intercept), columns, length);
    Matrix u = h;
    if (cholesky(passes, u)) {
      const TriangularFactor whitened(moments, columns, u, length, TriangularFactor::kFromGram);
      settled = refinable(whitened);
      if (settled) condition = whitened.inverse_norm() * whitened.inverse_norm();
    }
    if (!settled) u = shifted_cholesky(passes, h);
    r = product(u, Matrix(length.asDiagonal() * r), passes.threads());
  }
  return {moments, columns, std::move(r), norm, condition};
}

Matrix centred_rows(Passes& passes, Moments& moments, const Indices& columns) {
  const Index n = passes.rows().count();
  std::vector<double> values = passes.sample(first_indices(n));
  Eigen::Map<Matrix> rows(values.data(), n, passes.rows().columns());
  const Eigen::ArrayXd root = (rows.col(0) * moments.frame.weight_scale).cwiseSqrt();
  auto data = rows.rightCols(rows.cols() - 1);
  for (Index j = 0; j < data.cols(); ++j) {
    const auto centred = data.col(j).array() * moments.scale(j) - moments.frame.shift[j + 1] - moments.offset[j];
    data.col(j) = (root > 0).select(root * centred, 0.0);
  }
  moments.cross = data.leftCols(moments.features).transpose() * data.rightCols(moments.targets());
  return data(Eigen::all, columns) * moments.norm(columns).cwiseInverse().asDiagonal();
}

}  // namespace linreg
