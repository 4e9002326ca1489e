#include "solve/triangular_factor.hpp"

#include <algorithm>
#include <cmath>

#include "backend/accuracy.hpp"
#include "solve/rank.hpp"

namespace linreg {

double sensitivity_of(const Moments& moments, const Indices& columns, const Vector& norm,
                      const Eigen::Ref<const Matrix>& responses) {
  constexpr Index kProbeCount = ConditionEstimate::kProbes;
  double amplification = 0;
  Eigen::Matrix<double, 1, kProbeCount> intercept = Eigen::Matrix<double, 1, kProbeCount>::Zero();
  for (Index i = 0; i < norm.size(); ++i) {
    const double centre = rounded(moments.centre(columns[i]));
    const double peak = estimated_peak(centre, moments.norm[columns[i]] / std::sqrt(moments.weight));
    amplification = std::max(amplification, peak / norm[i] * responses.row(i).norm());
    intercept += centre / norm[i] * responses.row(i);
  }
  return moments.roundoff * std::max(amplification, intercept.norm()) / std::sqrt(double{kProbeCount});
}

TriangularFactor::TriangularFactor(const Moments& moments, Indices columns, DenseMatrix u, Vector norm,
                                   double gram_condition, const ConditionEstimate* estimate)
    : columns_(std::move(columns)),
      u_(std::move(u)),
      norm_(std::move(norm)),
      gram_condition_(gram_condition),
      peak_excess_(moments.peak_excess) {
  if (columns_.empty()) return;
  std::optional<ConditionEstimate> own;
  if (estimate == nullptr) {
    own.emplace(u_.backend(), u_.rows).queue(u_, false);
    estimate = &*own;
  }
  inverse_norm_ = estimate->inverse_norm();
  norm_of_u_ = estimate->norm();
  sensitivity_ = sensitivity_of(moments, columns_, norm_, estimate->responses());
}

double TriangularFactor::condition() const {
  if (columns_.empty()) return 1;
  // Unit columns make both norms at least 1.
  return std::max(1.0, norm_of_u_ ? *norm_of_u_ : estimate_norm(u_)) * std::max(1.0, inverse_norm_);
}

Index TriangularFactor::weakest_column() const {
  Index place = 0;
  to_host(u_.share(u_.diagonal())).col(0).cwiseAbs().minCoeff(&place);
  return columns_[place];
}

Matrix TriangularFactor::solve(Matrix right) const {
  right.array().colwise() /= norm_.array();
  right = solve_normal_equations(u_, std::move(right));
  right.array().colwise() /= norm_.array();
  return right;
}

double TriangularFactor::error_of_relation(const Vector& solution, double residual_norm) const {
  return error().of_solution(solution.cwiseProduct(norm_).norm(), residual_norm);
}

double TriangularFactor::error_of_step(const Vector& solution, const Vector& right) const {
  return error_of_relation(solution, std::sqrt(std::abs(solution.dot(right))));  // That is ||U c||.
}

double TriangularFactor::error_of_fit(const Vector& solution, double target_norm) const {
  return error().of_fit(target_norm, solution.cwiseProduct(norm_).norm());
}

TriangularFactor TriangularFactor::subset(const Moments& moments, const Indices& positions) const {
  Indices chosen;
  for (const Index position : positions) chosen.push_back(columns_[position]);
  return {moments, std::move(chosen), upload(u_.backend(), subset_triangle(map_of(fetch(u_)), positions, u_.backend())),
          norm_(positions), gram_condition_};
}

}  // namespace linreg
