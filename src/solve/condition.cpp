#include "solve/condition.hpp"

namespace linreg {
namespace {

/// Steps of power iteration with H, and with H^-1 after the probes' own.
constexpr int kForwardSteps = 4;
constexpr int kInverseSteps = 2;

/// Leaves a vector whose length is the estimate of ||U||^2.
void queue_power_iteration(Backend& backend, const MatrixRef& u, const MatrixRef& vector) {
  backend.run(unified::Probes{vector});
  for (int step = 0; step < kForwardSteps; ++step) {
    backend.run(unified::NormalizeLongest{vector, vector});
    backend.trmv(u, Transpose::no, vector);
    backend.trmv(u, Transpose::yes, vector);
  }
}

}  // namespace

ConditionEstimate::ConditionEstimate(Backend& backend, Index order, Index right_sides)
    : count_(right_sides), work_(backend.allocate(order, right_sides + kProbes + 2)) {}

void ConditionEstimate::queue(const MatrixRef& u, bool with_norm) {
  Backend& backend = work_.backend();
  const MatrixRef probes = work_.columns(count_, kProbes);
  backend.run(unified::Probes{probes});
  backend.potrs(u, work_.columns(0, count_ + kProbes));
  const MatrixRef vector = work_.col(count_ + kProbes);
  for (int step = 0; step < kInverseSteps; ++step) {
    backend.run(
        unified::NormalizeLongest{step == 0 ? probes : vector, vector});  // The probe that grew most starts best.
    backend.potrs(u, vector);
  }
  with_norm_ = with_norm;
  if (with_norm) queue_power_iteration(backend, u, work_.col(work_.cols - 1));
  on_host_ = backend.download(work_.share(work_.columns(0, work_.cols - (with_norm ? 0 : 1))));
}

Eigen::Map<Matrix, 0, Eigen::OuterStride<>> ConditionEstimate::results() const {
  work_.backend().wait();
  return map_of(on_host_);
}

double ConditionEstimate::inverse_norm() const {
  const double length = results().col(count_ + kProbes).norm();
  return length > 0 ? std::sqrt(length) : INFINITY;  // A vector that overflowed is normalised to zero or NaN.
}

std::optional<double> ConditionEstimate::norm() const {
  if (!with_norm_) return std::nullopt;
  return std::sqrt(results().rightCols<1>().norm());
}

double estimate_norm(const DenseMatrix& u) {
  const DenseMatrix vector = u.backend().allocate(u.rows, 1);
  queue_power_iteration(u.backend(), u, vector);
  return std::sqrt(map_of(fetch(vector)).norm());
}

}  // namespace linreg
