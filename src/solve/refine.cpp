#include "solve/refine.hpp"

#include <algorithm>
#include <limits>

#include "backend/accuracy.hpp"

namespace linreg {
namespace {

/// A step gains three digits even at the limit of the rank rule.
constexpr double kLeastGain = 1e3;
constexpr int kMostSteps = 12;

/// Up to this many values of X for each target, a pass takes mere microseconds.
constexpr Index kMostValuesOfSmall = Index{1} << 15;
/// Refining this much further reaches the last digit of f64, with room for a low estimate.
constexpr double kEveryDigit = 1e-5;
/// A term under this share of the largest is as good as zero in a fit.
constexpr double kResolution = 1e-19;
/// The compensated gradient resolves no term to less than this share of the largest.
constexpr double kDoubleDoubleResolution = 1e-28;

/// A pass is being paid for anyway, so it aims at each coefficient's own digits.
double wanted_error(const Regression& regression, const Moments& moments, Goal goal) {
  if (goal == Goal::double_double) return kDoubleDoubleResolution * regression.largest_term(moments);
  return (goal == Goal::every_digit ? kEveryDigit : 1) *
         std::max(kSafeError * regression.smallest_term(moments), kResolution * regression.largest_term(moments));
}

}  // namespace

bool is_small(const Rows& rows) { return rows.count() * rows.predictors() <= kMostValuesOfSmall / rows.y.cols; }

int steps_to_meet_contract(double error) {
  int steps = 0;
  for (; steps < kMostSteps && !meets_contract(error, 1); ++steps) error /= kLeastGain;
  return steps;
}

void refine(Passes& passes, const Moments& moments, std::vector<Refinement> jobs, const MinimumNormMap* penalty,
            Goal goal) {
  std::vector<double> last_errors(jobs.size(), std::numeric_limits<double>::infinity());
  for (int round = 0; round < kMostSteps && !jobs.empty(); ++round) {
    std::vector<Regression*> regressions(jobs.size());
    std::ranges::transform(jobs, regressions.begin(), &Refinement::regression);
    std::vector<Slope> slopes = exact_slopes(passes, moments, regressions);

    std::size_t unfinished = 0;
    for (std::size_t first = 0, end = 0; first < jobs.size(); first = end) {
      // Neighbouring jobs that have one solver share a solve.
      const TriangularFactor& solver = *jobs[first].solver;
      while (end < jobs.size() && jobs[end].solver == &solver) ++end;
      Matrix plain(solver.columns().size(), end - first);
      Matrix penalised(plain.rows(), plain.cols());
      for (std::size_t i = first; i < end; ++i) {
        plain.col(i - first) = rounded(slopes[i].centred);
        if (penalty != nullptr) penalty->add_penalty_slope(regressions[i]->w, slopes[i].centred);
        penalised.col(i - first) = rounded(slopes[i].centred);
      }
      const Matrix steps = solver.solve(-penalised);
      for (std::size_t i = first; i < end; ++i) {
        Regression& regression = *regressions[i];
        const Vector step = steps.col(i - first);
        regression.advance(moments, step, slopes[i].mean_residual);
        regression.squares = slopes[i].squares_after(moments, step, plain.col(i - first));
        const double error = solver.error_of_step(step, penalised.col(i - first));
        const bool shrinks = converges(error, last_errors[i]);
        regression.error = solver.error().of_compensated_gradient(*regression.squares) +
                           (shrinks ? error : regression.largest_change(moments, step));
        if (error > wanted_error(regression, moments, goal) && shrinks) {
          jobs[unfinished] = jobs[i];
          last_errors[unfinished++] = error;
        }
      }
    }
    jobs.resize(unfinished);
  }
}

}  // namespace linreg
