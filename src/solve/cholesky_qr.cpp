#include "solve/cholesky_qr.hpp"

#include <cmath>

#include "base/errors.hpp"

namespace linreg {
namespace {

/// Up to this condition of H, a step of refinement from its Cholesky factor gains about five digits or more.
constexpr double kMostRefinableCondition = 1e11;
/// Each pass lowers the condition of X by about 1e7, so three reach any that f64 can hold.
constexpr int kMostWhitenings = 3;
/// The rounding errors of H have a norm of about this times the root of its order.
constexpr double kLeastShift = 2e-14;
/// Whitening blows a dependent column's rounding errors up to a column of their own. Where it has few distinct values,
/// that depends on the others too, and would spoil the columns after it. So the factor is that of X with this multiple
/// of I stacked below it: more than the rounding, and far under `kFactorNoise`.
constexpr double kRegularisation = 2e-15;

bool is_refinable(double inverse_norm) { return inverse_norm <= std::sqrt(kMostRefinableCondition); }

/// The factor of H plus a multiple of I that just outweighs H's rounding errors. The smaller the multiple, the better
/// conditioned the next pass.
DenseMatrix shifted_cholesky(const DenseMatrix& h) {
  for (double shift = kLeastShift * std::sqrt(h.rows); shift < 2 * std::sqrt(h.rows); shift *= 16) {
    const DenseMatrix shifted = copy_of(h);
    h.backend().run(unified::AddConstant{shifted.diagonal(), shift});
    if (DenseMatrix u = cholesky(shifted); has_succeeded(u)) return u;
  }
  fail(ErrorCode::overflow, "the Gram matrix is not finite: did the data change during the call?");
}

/// The matrix for GramRequest::whitener that centres `columns` and multiplies them by R^-1.
DenseMatrix whitener(const Moments& moments, const Indices& columns, const DenseMatrix& r) {
  Backend& backend = r.backend();
  const Index d = moments.features;
  DenseMatrix full = identity(backend, 1 + d);
  backend.run(unified::Gather{lend(backend, moments.offset.head(d)).transposed(), full.block(0, 1, 1, d)});
  backend.run(unified::Scatter{r, full.block(1, 1, d, d), Selected(backend, columns),
                               Selected(backend, columns, moments.norm(columns))});
  return full;
}

}  // namespace

NormalEquations::NormalEquations(const Moments& moments, Indices columns, const Vector& penalty, bool with_condition,
                                 Solutions solutions)
    : moments_(moments), columns_(std::move(columns)), norm_(moments.norm(columns_)) {
  Backend& backend = moments.sums.backend();
  const Index order = norm_.size();
  const DenseMatrix h = u_ = backend.allocate(order, order);
  if (order == 0) return;
  for (Index i = 0; i < penalty.size(); ++i) norm_[i] = std::hypot(norm_[i], penalty[i]);
  const Selected unit_columns(backend, columns_, norm_.cwiseInverse());
  moments.sums.centre(unit_columns, unit_columns, 0, h);
  backend.run(unified::Fill{h.diagonal(), 1, 1});
  estimate_.emplace(backend, order, solutions == Solutions::all ? moments.targets() : 0);
  if (solutions == Solutions::all) moments.sums.centre(unit_columns, {}, moments.features, estimate_->right_sides());
  u_ = cholesky(h);
  estimate_->queue(u_, with_condition);
}

std::optional<Solved> NormalEquations::finish() && {
  if (!estimate_) return Solved{{moments_, {}, u_, {}, TriangularFactor::kFromGram}, Matrix(0, moments_.targets())};
  if (!is_refinable(estimate_->inverse_norm())) return std::nullopt;
  Matrix solutions = estimate_->solutions().array().colwise() / norm_.array();
  return Solved{
      {moments_, std::move(columns_), std::move(u_), std::move(norm_), TriangularFactor::kFromGram, &*estimate_},
      std::move(solutions)};
}

TriangularFactor reorthogonalise(Passes& passes, const Moments& moments, const Indices& columns) {
  Backend& backend = passes.backend();
  const Vector norm = moments.norm(columns);
  DenseMatrix r = shifted_cholesky(moments.sums.scaled_gram(columns, norm));
  double condition = kMostRefinableCondition;
  bool settled = columns.empty();
  for (int pass = 0; pass < kMostWhitenings && !settled; ++pass) {
    const GramSums sums(passes.gram({moments.frame, 1 + moments.features, {}, whitener(moments, columns, r)}),
                        moments.intercept);
    const DenseMatrix inverse = inverse_of_upper(r);
    const Vector length =
        (sums.raw_squares()(columns) + kRegularisation * kRegularisation * column_squares(inverse)).cwiseSqrt();
    const DenseMatrix h = sums.scaled_gram(columns, length);
    const DenseMatrix below = scaled(inverse, {}, kRegularisation * length.cwiseInverse());
    backend.gemm(1, below.transposed(), below, 1, h);
    DenseMatrix u = cholesky(copy_of(h));
    ConditionEstimate estimate(backend, u.rows);
    estimate.queue(u, false);
    settled = is_refinable(estimate.inverse_norm());
    if (settled) condition = std::pow(estimate.inverse_norm(), 2);
    if (!settled) u = shifted_cholesky(h);
    r = product(u, scaled(r, length, {}));
  }
  return {moments, columns, std::move(r), norm, condition};
}

Matrix centred_rows(Passes& passes, Moments& moments, const Indices& columns) {
  const DenseMatrix values = passes.copy_rows(passes.host());
  auto rows = map_of(values);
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
