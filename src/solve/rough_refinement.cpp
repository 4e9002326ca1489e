#include "solve/rough_refinement.hpp"

#include <algorithm>

#include "solve/refine.hpp"

namespace linreg {
namespace {

/// On embeddings, the first solution has four digits from f32, and each step adds four more. TF32 needs another step.
constexpr double kUsualGain = 1e4;
/// A factor that passed the solver's test needs no more, so further steps would only repeat the gradient's rounding.
constexpr int kMostRoughSteps = 8;

/// So many random fits measure the factor's error, where there are over twice as many targets. The length of their
/// errors is usually 2.7 standard deviations of a fit's, and under 0.5 for one factor in 100,000. The margin then still
/// covers the worst of thousands of targets.
constexpr Index kProbes = 8;
constexpr double kProbeMargin = 8;

/// The most by which narrowing changes a value.
double narrowing_error(Precision precision) { return precision == Precision::tf32 ? 0x1p-11 : 0x1p-24; }

class RoughRefinement {
 public:
  RoughRefinement(Passes& passes, const Moments& moments, const TriangularFactor& solver, const MinimumNormMap& penalty,
                  const RoughCosts& costs)
      : passes_(passes),
        moments_(moments),
        solver_(solver),
        penalty_(penalty),
        costs_(costs),
        centres_(solver.norm().size()),
        peaks_(centres_.size()) {
    for (Index i = 0; i < centres_.size(); ++i) {
      const Index j = solver.columns()[i];
      centres_[i] = rounded(moments.centre(j));
      peaks_[i] = moments.peak_excess * estimated_peak(centres_[i], moments.norm[j] / std::sqrt(moments.weight));
    }
  }

  /// Estimates the error of the first solutions from a pass that costs nothing for each target. It solves for random
  /// coefficients from their own fitted values, and sees how far off they come back (Kenney and Laub, 1994).
  void probe(std::span<Regression> fits) const {
    Matrix w(centres_.size(), kProbes);
    passes_.host().run(unified::Probes{ref_of(w)});
    w.array().colwise() /= solver_.norm().array();
    std::vector<Regression> probes;
    for (Index i = 0; i < kProbes; ++i) {
      probes.emplace_back(moments_, moments_.features + i, solver_.columns(), w.col(i));
      probes.back().b -= moments_.centre(probes.back().target);
    }
    const std::vector<Regression*> all = pointers_to(probes);
    std::vector<Slope> slopes = plain_slopes(passes_, moments_, all, false);
    if (slopes.empty()) return;
    const Matrix missed = w - solver_.solve(with_penalty(penalty_, all, slopes));
    double sensitivity = 0;
    for (Index i = 0; i < kProbes; ++i)
      sensitivity = std::hypot(sensitivity, largest_move(missed.col(i), slopes[i].mean_residual) / length(w.col(i)));
    for (Regression& fit : fits) {
      fit.error =
          kProbeMargin * normal_equations_error(sensitivity, moments_.norm[fit.target], length(rounded(fit.w))) +
          narrowing_error(costs_.precision) * fit.largest_term(moments_);
    }
  }

  bool refine(std::span<Regression> fits) const {
    std::vector<Regression*> open = pointers_to(fits);
    // The first solution is a step from zero.
    Vector last_lengths = Vector::NullaryExpr(std::ssize(fits), [&](Index t) { return length(rounded(fits[t].w)); });
    bool compensates = false;
    double spent = 0;
    for (int round = 0;; ++round) {
      std::erase_if(open, [&](const Regression* fit) { return fit->error <= allowed(*fit); });
      if (open.empty()) return true;
      const double compensated_step = costs_.compensated_step(std::ssize(open));
      compensates = compensates || compensated_step < costs_.plain_step;
      spent += compensates ? compensated_step : costs_.plain_step;
      if (round == kMostRoughSteps || spent > costs_.in_f64) return false;
      std::vector<Slope> slopes =
          compensates ? exact_slopes(passes_, moments_, open) : plain_slopes(passes_, moments_, open);
      if (slopes.empty()) return false;
      const Matrix right = with_penalty(penalty_, open, slopes);
      const Matrix steps = solver_.solve(-right);
      if (!steps.allFinite()) return false;
      const bool was_compensated = compensates;
      for (Index i = 0; i < steps.cols(); ++i) {
        Regression& fit = *open[i];
        fit.advance(moments_, steps.col(i), slopes[i].mean_residual);
        // The gradient is the factor's error times the last step. What it could have moved a term by, and what it did,
        // therefore shrink as the steps do.
        const double slope = right.col(i).cwiseQuotient(solver_.norm()).lpNorm<Eigen::Infinity>();
        const double move =
            std::max(largest_move(steps.col(i), slopes[i].mean_residual), sensitivity() / kRoundoff * slope);
        const double now = length(steps.col(i));
        const double before = std::exchange(last_lengths[fit.target - moments_.features], now);
        const double contraction = std::max(narrowing_error(costs_.precision), std::fmin(1, now / before));
        const double noise = was_compensated
                                 ? solver_.error().of_compensated_gradient(slopes[i].squares)
                                 : error_of_plain_gradient(passes_, moments_, solver_, fit, slopes[i].squares);
        fit.error = kEstimateMargin * (contraction * move + noise);
        compensates = compensates || 2 * kEstimateMargin * noise > allowed(fit);
      }
    }
  }

 private:
  static std::vector<Regression*> pointers_to(std::span<Regression> fits) {
    std::vector<Regression*> pointers(fits.size());
    std::ranges::transform(fits, pointers.begin(), [](Regression& fit) { return &fit; });
    return pointers;
  }

  [[nodiscard]] double allowed(const Regression& fit) const { return costs_.allowed * fit.largest_term(moments_); }
  [[nodiscard]] double sensitivity() const { return moments_.peak_excess * solver_.error().sensitivity; }
  /// Of coefficients, as the factor scales them.
  [[nodiscard]] double length(const Vector& w) const { return w.cwiseProduct(solver_.norm()).norm(); }

  /// The most that a step changes a term or the intercept.
  [[nodiscard]] double largest_move(const Vector& step, double mean_residual) const {
    return std::max(step.cwiseProduct(peaks_).lpNorm<Eigen::Infinity>(),
                    std::abs(centres_.dot(step)) + std::abs(mean_residual));
  }

  Passes& passes_;
  const Moments& moments_;
  const TriangularFactor& solver_;
  const MinimumNormMap& penalty_;
  const RoughCosts& costs_;
  Vector centres_, peaks_;
};

}  // namespace

RoughCosts::RoughCosts(const GramRates& rates, const Rows& rows, double tolerance)
    : precision(rates.precision), allowed(allowed_error(tolerance)), reading(rates.reading) {
  const auto k = static_cast<double>(rows.y.cols);
  int steps = precision == Precision::tf32 ? 1 : 0;
  for (double error = 1 / kUsualGain; error > allowed; error /= kUsualGain) ++steps;
  expects_no_step = steps == 0;
  in_f64 = static_cast<double>(rows.x.cols) / 2 + k;
  plain_step = rates.reading + kPlainWork * k;
  expected = in_f64 / rates.speedup + rates.narrowing + std::max(steps * plain_step, rates.reading);
}

double RoughCosts::compensated_step(Index targets) const {
  return reading + kCompensatedWork * static_cast<double>(targets);
}

bool refine_rough_fits(Passes& passes, const Moments& moments, const TriangularFactor& solver,
                       const MinimumNormMap& penalty, const RoughCosts& costs, std::span<Regression> fits) {
  const RoughRefinement refinement(passes, moments, solver, penalty, costs);
  for (Regression& fit : fits) fit.error = INFINITY;
  if (costs.expects_no_step && std::ssize(fits) > 2 * kProbes) refinement.probe(fits);
  return refinement.refine(fits);
}

}  // namespace linreg
