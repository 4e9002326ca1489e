#include "models/ridge/spectrum.hpp"

#include "base/errors.hpp"

namespace linreg {
namespace {

/// Below this, a squared singular value is losing digits to underflow.
constexpr double kLeastSquare = 1e-290;

}  // namespace

Spectrum::Spectrum(ClosedForm& of, bool standardize)
    : form(of), minimum_norm_(form.moments, form.basis.kept.columns(), form.basis.links, {1, standardize}) {
  Backend& backend = form.passes.backend();
  const TriangularFactor& kept = form.basis.kept;
  const DenseMatrix u = backend.hold(kept.u());
  // With the penalty ||P w||^2, the SVD is that of R P^-1. Without dependent columns, P is diagonal.
  std::optional<JacobiSvd> svd;
  if (minimum_norm_.is_linked()) {
    const DenseMatrix inverse_penalty = upload(backend, minimum_norm_.inverse_penalty_root());
    svd.emplace(product(scaled(u, {}, kept.norm()), inverse_penalty), form.passes.host());
    directions = product(inverse_penalty, svd->v);
  } else {
    const Vector inverse_penalty = minimum_norm_.penalty_diagonal().cwiseInverse();
    svd.emplace(scaled(u, {}, kept.norm().cwiseProduct(inverse_penalty)), form.passes.host());
    directions = scaled(svd->v, inverse_penalty, {});
  }
  squares = std::move(svd->squares);
  if (!(squares.array() > kLeastSquare).all())
    fail(ErrorCode::overflow, "the squares of a column are too small for f64: rescale it, or standardize");
  held_squares_ = upload(backend, squares);

  // The refined least-squares fit gives the products more digits than X^T y has.
  (void)form.solve({}, first_indices(form.moments.targets()));
  const DenseMatrix fitted = product(u, upload(backend, kept.norm().asDiagonal() * slopes_of(form.fits)));
  target_products_ = product(transposed(svd->u_sigma), fitted);
}

DenseMatrix Spectrum::coefficients(std::span<const double> penalties) const {
  Backend& backend = directions.backend();
  DenseMatrix all = backend.allocate(squares.size(), std::ssize(penalties) * form.moments.targets());
  backend.run(unified::RidgeCoefficients{target_products_, held_squares_,
                                         lend(backend, Vector::Map(penalties.data(), std::ssize(penalties))), all});
  return all;
}

Model Spectrum::models(std::span<const double> penalties) const {
  const Moments& moments = form.moments;
  const DenseMatrix all = fetch(slopes(penalties));
  std::vector<Regression> fits;
  for (Index c = 0; c < all.cols; ++c)
    fits.emplace_back(moments, moments.features + c % moments.targets(), minimum_norm_.kept(), map_of(all).col(c));
  return minimum_norm_.expand(fits);
}

Matrix Spectrum::added_squares(std::span<const double> penalties) const {
  const Matrix products = to_host(target_products_);
  Matrix added(products.cols(), penalties.size());
  for (Index l = 0; l < added.cols(); ++l) {
    const Eigen::ArrayXd lost = penalties[l] / (squares.array() + penalties[l]) / squares.array().sqrt();
    added.col(l) = (products.array().colwise() * lost).matrix().colwise().squaredNorm().transpose();
  }
  return added;
}

double Spectrum::to_mean(double sum, Index target) const {
  const double scale = form.moments.scale(form.moments.features + target);
  return sum / form.moments.weight / scale / scale;
}

}  // namespace linreg
