#include "models/ridge/spectrum.hpp"

#include "base/errors.hpp"
#include "cpu/eigenvectors.hpp"
#include "cpu/factorizations.hpp"
#include "cpu/jacobi.hpp"

namespace linreg {

// The eigenvectors of A^T A are exact only to a share of the largest eigenvalue. Where the columns' units differ that
// is not enough, and Jacobi's rotations of pairs of columns, which are accurate in any units, do the work.
Orthogonalised::Orthogonalised(Matrix a, int threads)
    : columns(std::move(a)), v(Matrix::Identity(columns.cols(), columns.cols())) {
  const Index count = columns.cols();
  squares = columns.colwise().squaredNorm();
  if (!squares.allFinite())
    fail(ErrorCode::overflow, "the squares of a column are too large for f64: rescale it, or standardize");
  if (count == 0) return;
  if (squares.minCoeff() > 1e-10 * squares.maxCoeff()) {
    Matrix start = gram_of(columns, threads);
    cpu::syevd(view_of_dense(start), span_of(squares), threads);
    if (squares[0] > 1e-10 * squares[count - 1]) {
      v = std::move(start);
      columns = product(columns, v, threads);
    }
  }
  cpu::gesvj(view_of_dense(columns), view_of_dense(v), threads);
  squares = columns.colwise().squaredNorm();
}

Spectrum::Spectrum(ClosedForm& of, bool standardize)
    : form(of), reduction_(form.moments, form.basis.kept.columns(), form.basis.links, {1, standardize}) {
  (void)form.solve({}, first_indices(form.moments.targets()));
  least_squares_ = form.residual_squares();
  const TriangularFactor& kept = form.basis.kept;
  const Matrix factor = kept.u() * kept.norm().asDiagonal();
  const int threads = form.passes.threads();
  const Matrix unit_penalty = reduction_.inverse_penalty_root();
  const auto diagonal = unit_penalty.diagonal().asDiagonal();  // It has no more, without links.
  const bool linked = reduction_.is_linked();
  const Orthogonalised parts(linked ? product(factor, unit_penalty, threads) : Matrix(factor * diagonal), threads);
  directions = linked ? product(unit_penalty, parts.v, threads) : Matrix(diagonal * parts.v);
  squares = parts.squares;
  if (!(squares.array() > 1e-290).all())
    fail(ErrorCode::overflow, "the squares of a column are too small for f64: rescale it, or standardize");
  reach_.resize(squares.size(), form.moments.targets());
  for (Index t = 0; t < reach_.cols(); ++t)
    reach_.col(t) = parts.columns.transpose() * (factor * rounded(form.fits[t].w));
}

Matrix Spectrum::slopes(double penalty) const {
  return directions * (reach_.array().colwise() / (squares.array() + penalty)).matrix();
}

Model Spectrum::model(double penalty) const {
  const Matrix all = slopes(penalty);
  std::vector<Regression> fits;
  for (Index t = 0; t < all.cols(); ++t)
    fits.emplace_back(form.moments, form.moments.features + t, reduction_.kept(), all.col(t));
  return reduction_.expand(fits);
}

Vector Spectrum::residual_squares(double penalty) const {
  const Eigen::ArrayXd lost = penalty / (squares.array() + penalty) / squares.array().sqrt();
  return least_squares_ + (reach_.array().colwise() * lost).matrix().colwise().squaredNorm().transpose();
}

double Spectrum::to_mean(double sum, Index target) const {
  const double scale = form.moments.scale(form.moments.features + target);
  return sum / form.moments.weight / scale / scale;
}

}  // namespace linreg
