#include "models/ridge/spectrum.hpp"

#include "base/errors.hpp"

namespace linreg {
namespace {

/// Below this, a squared singular value is losing digits to underflow.
constexpr double kLeastSquare = 1e-290;
/// Columns whose lengths lie within so many bits of 1 have squares that are far from overflow and underflow.
constexpr int kOrdinaryBits = 400;
/// A ratio of lengths beyond so many bits is as good as infinite.
constexpr int kWidestGap = 100;

/// The exponents of the least and the largest length that the penalties compete with: their roots, or if they are yet
/// to be chosen, the ordinary columns.
std::pair<int, int> span_of_penalties(std::span<const double> penalties, std::vector<int> exponents) {
  std::erase_if(exponents, [&](int exponent) { return !penalties.empty() || std::abs(exponent) > kOrdinaryBits; });
  for (const double penalty : penalties) {
    if (penalty > 0) exponents.push_back(std::ilogb(penalty) / 2);
  }
  if (exponents.empty() && penalties.empty())
    fail(ErrorCode::overflow, "no penalty in f64 suits the units of X: rescale it, standardize, or give the penalties");
  if (exponents.empty()) return {0, 0};
  return {std::ranges::min(exponents), std::ranges::max(exponents)};
}

/// Powers of two that narrow each wider gap among the columns' lengths to `kWidestGap`, outwards from that span. No fit
/// changes if they divide the roots of the columns' penalties, and the squares come into range.
Vector narrow_gaps(const std::vector<int>& exponents, std::pair<int, int> span) {
  Vector factors = Vector::Ones(std::ssize(exponents));
  for (const int sign : {1, -1}) {
    Indices outwards = first_indices(factors.size());
    std::ranges::sort(outwards, {}, [&](Index j) { return sign * exponents[j]; });
    int last = sign > 0 ? span.second : -span.first;
    int removed = 0;
    for (const Index j : outwards) {
      if (sign * exponents[j] < last) continue;
      removed += std::max(0, sign * exponents[j] - last - kWidestGap);
      last = sign * exponents[j];
      factors[j] = std::ldexp(factors[j], -sign * removed);
    }
  }
  return factors;
}

}  // namespace

Spectrum::Spectrum(ClosedForm& of, bool standardize, std::span<const double> penalties)
    : form(of), minimum_norm_(form.moments, form.basis.kept.columns(), form.basis.links, {1, standardize}) {
  Backend& backend = form.passes.backend();
  const TriangularFactor& kept = form.basis.kept;
  const DenseMatrix u = backend.hold(kept.u());
  // With the penalty ||P w||^2, the SVD is that of R P^-1. Without dependent columns, P is diagonal.
  Vector inverse_diagonal = minimum_norm_.penalty_diagonal().cwiseInverse();
  const Vector lengths = kept.norm().cwiseProduct(inverse_diagonal);
  Vector factors = Vector::Ones(lengths.size());
  const auto is_ordinary = [](double length) { return is_within(length, std::ldexp(1.0, kOrdinaryBits)); };
  if (!std::ranges::all_of(lengths, is_ordinary) && inverse_diagonal.allFinite()) {
    std::vector<int> exponents(lengths.size());
    for (Index j = 0; j < lengths.size(); ++j)
      exponents[j] = std::ilogb(kept.norm()[j]) + std::ilogb(inverse_diagonal[j]);
    const auto [least, most] = span_of_penalties(penalties, exponents);
    factors = narrow_gaps(exponents, {least, most});
    least_ordinary_ = std::ldexp(1.0, 2 * least - kWidestGap);
    most_ordinary_ = std::ldexp(1.0, 2 * most + kWidestGap);
  }
  std::optional<JacobiSvd> svd;
  if (minimum_norm_.is_linked()) {
    const DenseMatrix inverse_penalty = upload(backend, factors.asDiagonal() * minimum_norm_.inverse_penalty_root());
    svd.emplace(product(scaled(u, {}, kept.norm()), inverse_penalty), form.passes.host());
    directions = product(inverse_penalty, svd->v);
  } else {
    inverse_diagonal.array() *= factors.array();
    svd.emplace(scaled(u, {}, kept.norm().cwiseProduct(inverse_diagonal)), form.passes.host());
    directions = scaled(svd->v, inverse_diagonal, {});
  }
  squares = std::move(svd->squares);
  if (!(squares.array() > kLeastSquare).all())
    fail(ErrorCode::overflow, "the squares of a column are too small for f64: rescale it, or standardize");
  held_squares_ = upload(backend, squares);

  // The refined least-squares fit gives the products more digits than X^T y has, unless f64 cannot resolve that fit.
  (void)form.solve({}, first_indices(form.moments.targets()));
  if (form.basis.is_truncated) {
    target_products_ = product(transposed(directions), upload(backend, form.moments.cross(kept.columns(), Eigen::all)));
    return;
  }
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
  fits.reserve(all.cols);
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

Vector Spectrum::ordinary_squares() const {
  std::vector<double> ordinary = to_vector(squares);
  std::erase_if(ordinary, [&](double square) { return square < least_ordinary_ || square > most_ordinary_; });
  return Vector::Map(ordinary.data(), std::ssize(ordinary));
}

}  // namespace linreg
