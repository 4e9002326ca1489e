#include "solve/refine.hpp"

#include <algorithm>
#include <limits>

namespace linreg {
namespace {

/// A step gains three digits even at the limit of the rank rule.
constexpr int kMostSteps = 12;

/// A pass is being paid for anyway, so aim at each coefficient's own digits, down to what pairs can resolve.
double goal(const Regression& regression, const Moments& moments, bool small) {
  return (small ? 1e-5 : 1) *
         std::max(kSafeError * regression.smallest_term(moments), 1e-19 * regression.largest_term(moments));
}

}  // namespace

bool is_small(const Rows& rows) { return rows.count() * rows.predictors() <= (Index{1} << 15) / rows.y.cols; }

void refine(Passes& passes, const Moments& moments, std::vector<Refinement> jobs, const MinimumNormMap* penalty) {
  const bool small = is_small(passes.rows());
  std::vector<double> last_errors(jobs.size(), std::numeric_limits<double>::infinity());
  for (int round = 0; round < kMostSteps && !jobs.empty(); ++round) {
    std::vector<Regression*> regressions(jobs.size());
    std::ranges::transform(jobs, regressions.begin(), &Refinement::regression);
    std::vector<Slope> slopes = exact_slopes(passes, moments, regressions);

    std::size_t unfinished = 0;
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      Regression& regression = *jobs[i].regression;
      const Vector plain = rounded(slopes[i].centred);
      if (penalty != nullptr) penalty->add_penalty_slope(regression.w, slopes[i].centred);
      const Vector step = -jobs[i].solver->solve(rounded(slopes[i].centred));
      regression.advance(moments, step, slopes[i].mean_residual);
      regression.squares = slopes[i].squares_after(moments, step, plain);
      // Steps that no longer shrink are the gradient's own rounding.
      const double error = jobs[i].solver->error_of_step(step);
      if (error > goal(regression, moments, small) && error < 0.5 * last_errors[i]) {
        jobs[unfinished] = jobs[i];
        last_errors[unfinished++] = error;
      }
    }
    jobs.resize(unfinished);
  }
}

}  // namespace linreg
