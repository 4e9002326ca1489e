#include "solve/triangular_factor.hpp"

#include <algorithm>
#include <cmath>

namespace linreg {
namespace {

constexpr Index kProbes = 4;

}  // namespace

TriangularFactor::TriangularFactor(const Moments& moments, Indices columns, Matrix u, Vector norm,
                                   double gram_condition)
    : columns_(std::move(columns)), u_(std::move(u)), norm_(std::move(norm)), gram_condition_(gram_condition) {
  if (columns_.empty()) return;
  // For a probe z, (a . z)^2 averages ||a||^2, so a few solves estimate the length of every row of H^-1 at once.
  Matrix response = probes(u_.cols(), kProbes);
  for (auto column : response.colwise()) solve_normal(u_, column);

  double amplification = 0;
  Eigen::Matrix<double, 1, kProbes> intercept = Eigen::Matrix<double, 1, kProbes>::Zero();
  for (Index i = 0; i < u_.cols(); ++i) {
    const double centre = rounded(moments.centre(columns_[i]));
    const double peak = std::abs(centre) + 4 * moments.norm[columns_[i]] / std::sqrt(moments.weight);
    amplification = std::max(amplification, peak / norm_[i] * response.row(i).norm());
    intercept += centre / norm_[i] * response.row(i);
  }
  sensitivity_ = moments.roundoff * std::max(amplification, intercept.norm()) / std::sqrt(double{kProbes});

  Index best = 0;  // The probe that grew most is the best start.
  response.colwise().squaredNorm().maxCoeff(&best);
  inverse_norm_ = estimate_inverse_norm(u_, response.col(best));
}

double TriangularFactor::condition() const {
  // Unit columns make both norms at least 1.
  return columns_.empty() ? 1 : std::max(1.0, estimate_norm(u_)) * std::max(1.0, inverse_norm_);
}

Vector TriangularFactor::solve(const Vector& right) const {
  Vector scaled = right.cwiseQuotient(norm_);
  solve_normal(u_, scaled);
  return scaled.cwiseQuotient(norm_);
}

// A Cholesky factor is exact for H + E, with E of the order of the roundoff, so a solution c errs by H^-1 E c.
// A QR factor is exact for columns that moved by E, which gives the smaller H^-1 (U^T E + E^T U) c. Re-orthogonalising
// adds to that the error of its last Cholesky factor, in the norm ||U c||.
double TriangularFactor::error_of_relation(const Vector& solution, double residual_norm) const {
  double length = solution.cwiseProduct(norm_).norm();
  if (gram_condition_ != kFromGram) {
    length = std::min(length, length / inverse_norm_ + residual_norm * (1 + gram_condition_ / inverse_norm_));
  }
  return sensitivity_ * length;
}

double TriangularFactor::error_of_step(const Vector& solution) const {
  if (columns_.empty()) return 0;
  const Vector scaled = solution.cwiseProduct(norm_);
  return error_of_relation(solution, (u_.triangularView<Eigen::Upper>() * scaled).norm());
}

double TriangularFactor::error_of_fit(const Vector& solution, double target_norm) const {
  return sensitivity_ * (target_norm + solution.cwiseProduct(norm_).norm());
}

TriangularFactor TriangularFactor::subset(const Moments& moments, const Indices& positions) const {
  Indices chosen;
  for (const Index position : positions) chosen.push_back(columns_[position]);
  return {moments, std::move(chosen), column_triangle(u_, positions), norm_(positions), gram_condition_};
}

}  // namespace linreg
