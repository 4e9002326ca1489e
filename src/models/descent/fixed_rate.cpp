// w <- w - rate * gradient, from zero.
#include <cmath>
#include <random>

#include "base/errors.hpp"
#include "models/descent/descent.hpp"
#include "models/descent/objective.hpp"

namespace linreg {
namespace {

/// Descent has converged when the scaled gradient is under the contract's share of the target's spread, plus what
/// rounding leaves of its size.
constexpr double kStationaryShare = 1e-11;
constexpr double kGradientRounding = 1e-13;
/// Descent has diverged when the loss rises by more than its rounding, as a share of the first loss; or, in
/// mini-batches, to this multiple of the first loss.
constexpr double kLossRounding = 1e-9;
constexpr double kMostBatchGrowth = 100;

/// Fisher-Yates. The standard fixes the engine's output but not std::shuffle's, and the order must not vary by build.
void shuffle(Indices& order, std::mt19937_64& random) {
  for (std::size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[random() % i]);
}

/// Rounded down to two digits.
double two_digits(double value) {
  const double unit = std::pow(10.0, std::floor(std::log10(value)) - 1);
  return std::floor(value / unit) * unit;
}

class FixedRate {
 public:
  FixedRate(RowPasses& passes, const Options& options, const DescentOptions& descent)
      : passes_(passes),
        descent_(descent),
        ridge_(options.ridge),
        rate_(descent.learning_rate.value_or(0)),
        batched_(descent.batch_size > 0 && descent.batch_size < passes.rows().count()),
        on_gram_(!batched_ && prefers_gram(passes.rows(), descent)),
        moments_(measure(passes, options.intercept, on_gram_ ? Detail::gram : Detail::columns)),
        gram_(on_gram_ ? to_host(moments_.sums.scaled_gram(first_indices(moments_.features))) : Matrix()),
        order_(first_indices(batched_ ? (passes.rows().count() - 1) / descent.batch_size + 1 : 0)),
        random_(descent.seed) {}

  DescentResult run() {
    DescentResult result;
    Matrix c = Matrix::Zero(moments_.features + 1, moments_.targets());
    Evaluation at = evaluate_at(c);
    if (!at.is_finite()) fail(ErrorCode::overflow, "the loss or its gradient at zero is too large for f64");
    const double first_loss = at.loss;
    const Index epochs = descent_.epochs.value_or(kMostEpochs);
    for (Index epoch = 1; epoch <= epochs; ++epoch) {
      // At a stable rate the full-batch loss never rises. Mini-batches make it wander, so only growth tells.
      const double ceiling = batched_ ? kMostBatchGrowth * first_loss : at.loss + kLossRounding * first_loss;
      const Matrix slope = std::move(at.gradient);
      c = batched_ ? batch_epoch(c) : Matrix(c - rate_ * slope);
      at = evaluate_at(c);
      if (!at.is_finite() || at.loss > ceiling) {
        fail(ErrorCode::diverged, "descent diverged in epoch ", epoch, ": the learning rate ", rate_,
             " is too large, and ", two_digits(batched_ ? stable_batch_rate() : stable_rate(slope)), " is stable");
      }
      if (!finish_epoch(result, descent_, at.loss, [&] { return to_model(c); })) break;
      if (epoch < epochs && descent_.epochs) continue;
      if (is_stationary(at.gradient)) {
        result.stop_reason = StopReason::converged;
        break;
      }
    }
    static_cast<Model&>(result) = to_model(c);
    return result;
  }

 private:
  Evaluation evaluate_at(const Matrix& c) {
    return on_gram_ ? evaluate(moments_, gram_, c, ridge_) : evaluate(passes_, c, ridge_, moments_.intercept);
  }

  [[nodiscard]] double weight() const { return moments_.weight / moments_.frame.weight_scale; }
  /// A batch's sums stand for the whole data's, so they count n / batch_size times.
  [[nodiscard]] double batches() const {
    return static_cast<double>(passes_.rows().count()) / static_cast<double>(descent_.batch_size);
  }
  /// A column's root mean square in the caller's units: about zero, and about its centre.
  [[nodiscard]] double typical(Index j) const { return moments_.typical(j) / moments_.scale(j); }
  [[nodiscard]] double spread(Index j) const {
    return moments_.norm[j] / std::sqrt(moments_.weight) / moments_.scale(j);
  }

  Matrix batch_epoch(const Matrix& c) {
    shuffle(order_, random_);
    const Step step{2 * rate_ * batches() / weight(), 2 * rate_ * ridge_ / weight(), moments_.intercept};
    return passes_.epoch(c, {descent_.batch_size, order_, step});
  }

  /// Judged on centred and scaled columns, since the plain gradient is tiny along a valley that offsets and units make.
  [[nodiscard]] bool is_stationary(const Matrix& gradient) const {
    for (Index t = 0; t < gradient.cols(); ++t) {
      const Index target = moments_.features + t;
      const double tolerance = kStationaryShare * spread(target) + kGradientRounding * typical(target);
      if (std::abs(gradient(0, t)) > tolerance) return false;
      for (Index j = 0; j < moments_.features; ++j) {
        const double centred = gradient(j + 1, t) - gradient(0, t) * rounded(moments_.centre(j)) / moments_.scale(j);
        const double length = std::hypot(spread(j) > 0 ? spread(j) : typical(j), std::sqrt(ridge_ / weight()));
        if (std::abs(centred) > tolerance * length) return false;
      }
    }
    return true;
  }

  /// 1 / L, where L is the largest curvature: half the rate at which descent diverges. L comes from power iteration,
  /// which starts at the gradient whose step raised the loss.
  double stable_rate(Matrix direction) {
    const Matrix at_zero = evaluate_at(Matrix::Zero(direction.rows(), direction.cols())).gradient;
    double trace = 2 * (1 + ridge_ / weight());  // Bounds L.
    for (Index j = 0; j < moments_.features; ++j) trace += 2 * typical(j) * typical(j);
    if (!std::isfinite(trace)) fail(ErrorCode::diverged, "descent diverged, and X is too large for any rate to hold");
    // So long a probe changes the gradient by much more than the gradient's rounding.
    const double length = at_zero.stableNorm() / trace;
    double curvature = trace;
    for (int step = 0; step < 20; ++step) {
      direction = evaluate_at(direction / direction.stableNorm() * length).gradient - at_zero;
      curvature = direction.stableNorm() / length;
    }
    return 1 / std::fmin(std::fmax(curvature, 2 / rate_), trace);
  }

  /// From a bound on the curvature of any one batch, so cautious.
  double stable_batch_rate() {
    const std::vector<double> largest = passes_.scan();
    const double row = 1 + Eigen::Map<const Vector>(&largest[1], moments_.features).squaredNorm();
    return weight() / (2 * (static_cast<double>(passes_.rows().count()) * largest[0] * row + ridge_));
  }

  RowPasses& passes_;
  const DescentOptions& descent_;
  double ridge_;
  double rate_;
  bool batched_;
  bool on_gram_;
  Moments moments_;
  Matrix gram_;  // Centred.
  Indices order_;
  std::mt19937_64 random_;
};

}  // namespace

DescentResult descend_at_fixed_rate(RowPasses& passes, const Options& options, const DescentOptions& descent) {
  return FixedRate(passes, options, descent).run();
}

}  // namespace linreg
