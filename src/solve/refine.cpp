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

/// A sum of products errs by the roundoff times the lengths of its two columns only if nothing cancels and all its
/// roundings agree. A gradient near the solution cancels entirely, and stays under this share of that.
constexpr double kShareOfSumBound = 0.1;
/// The errors of all columns mix in each term, but the worst column's counts for at least this share.
constexpr double kShareOfWorstColumn = 0.125;
/// Narrower fits are read coefficient by coefficient, and so keep the digits that a compensated pass adds to each.
constexpr Index kLeastColumnsForPlainStep = 64;
/// A plain step is taken if it saves a compensated one for so many targets, beyond its own cost.
constexpr double kLeastSparedTargets = 3;

/// A pass is being paid for anyway, so it aims at each coefficient's own digits.
double wanted_error(const Regression& regression, const Moments& moments, Goal goal) {
  if (goal == Goal::double_double) return kDoubleDoubleResolution * regression.largest_term(moments);
  return (goal == Goal::every_digit ? kEveryDigit : 1) *
         std::max(kSafeError * regression.smallest_term(moments), kResolution * regression.largest_term(moments));
}

/// Two trials of the gradient's rounding may both come out this much too low.
constexpr double kTrialMargin = 2;

/// How far the compensated gradient's own rounding moves a term, by trial, as in stochastic arithmetic (Vignes, 1993):
/// odd multiples of the residuals round differently, so their gradients differ from the multiples of its gradient by
/// rounding alone. It takes three passes. Unlike the bound, it sees when the data's sums are exact.
double measure_rounding(Passes& passes, const Moments& moments, const Refinement& job) {
  const Regression& regression = *job.regression;
  const auto gradient_of = [&](double multiple) {
    Combinations residuals = residuals_of({&job.regression, 1});
    for (DoubleDouble& coefficient : residuals.coefficients) coefficient = coefficient * multiple;
    return passes.exact_gradient(unshifted(moments.frame), residuals);
  };
  const DoubleDoubles plain = gradient_of(1);
  double largest = 0;
  for (const double multiple : {3.0, 5.0}) {
    const DoubleDoubles other = gradient_of(multiple);
    const auto difference = [&](Index term) { return rounded(other[term] - plain[term] * multiple) / multiple; };
    Vector centred(regression.w.size());
    for (Index i = 0; i < centred.size(); ++i)
      centred[i] = difference(2 + i) - rounded(moments.centre(regression.columns[i])) * difference(0);
    largest = std::max(largest, regression.largest_change(moments, job.solver->solve(centred).col(0)));
  }
  return kTrialMargin * largest;
}

/// The bound on that rounding, or the trial where the bound would deny the contract.
double own_rounding(Passes& passes, const Moments& moments, const Refinement& job) {
  const double bound = job.solver->error().of_compensated_gradient(*job.regression->squares);
  if (bound <= kContractError * job.regression->largest_term(moments) || !passes.has_rows()) return bound;
  return std::min(bound, measure_rounding(passes, moments, job));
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
        regression.error = shrinks ? error : regression.largest_change(moments, step);
        if (error > wanted_error(regression, moments, goal) && shrinks) {
          jobs[unfinished] = jobs[i];
          last_errors[unfinished++] = error;
        } else if (goal != Goal::double_double) {
          // A step that no longer shrinks is one more trial of the same rounding, so the two do not add up.
          regression.error = std::max(regression.error, own_rounding(passes, moments, jobs[i]));
        }
      }
    }
    jobs.resize(unfinished);
  }
}

Matrix with_penalty(const MinimumNormMap& penalty, std::span<Regression* const> fits, std::span<Slope> slopes) {
  Matrix right(penalty.kept().size(), fits.size());
  for (Index i = 0; i < right.cols(); ++i) {
    penalty.add_penalty_slope(fits[i]->w, slopes[i].centred);
    right.col(i) = rounded(slopes[i].centred);
  }
  return right;
}

// The sums of the gradient are not centred. The rounding of each residual averages out over the rows.
double error_of_plain_gradient(const Passes& passes, const Moments& moments, const TriangularFactor& solver,
                               const Regression& fit, double squares) {
  const Eigen::ArrayXd ratios = moments.size(solver.columns()).cwiseQuotient(solver.norm());
  const double uncentred = std::max(std::sqrt(ratios.square().mean()), kShareOfWorstColumn * ratios.maxCoeff());
  const double of_residuals = std::sqrt(fit.term_squares(moments) / static_cast<double>(passes.rows().count()));
  return moments.peak_excess * solver.error().sensitivity *
         (kShareOfSumBound * uncentred * std::sqrt(squares) + of_residuals);
}

void refine_plainly(Passes& passes, const Moments& moments, std::vector<Refinement>& jobs,
                    const MinimumNormMap& penalty, double allowed) {
  if (jobs.empty() || !passes.has_rows() || std::ssize(penalty.kept()) < kLeastColumnsForPlainStep) return;
  const TriangularFactor& solver = *jobs[0].solver;
  const auto rounding = [&](const Regression& fit, double squares) {
    return kEstimateMargin * error_of_plain_gradient(passes, moments, solver, fit, squares);
  };
  std::vector<Regression*> fits;
  for (const Refinement& job : jobs) {
    Regression& fit = *job.regression;
    double squares = std::pow(moments.norm[fit.target], 2);  // That of the residuals is no more.
    if (moments.cross.size() > 0) {
      const auto cross = moments.cross.col(fit.target - moments.features)(solver.columns());
      squares = std::max(0.0, squares - rounded(fit.w).dot(cross));
    }
    // A step gains as many digits as the first solution had.
    const double largest = fit.largest_term(moments);
    if (rounding(fit, squares) + fit.error * (fit.error / largest) <= allowed * largest) fits.push_back(&fit);
  }
  const double cost = kPlainWork / kCompensatedWork * static_cast<double>(moments.targets());
  if (static_cast<double>(fits.size()) < cost + kLeastSparedTargets) return;

  std::vector<Slope> slopes = plain_slopes(passes, moments, fits);
  if (slopes.empty()) return;
  const Matrix right = with_penalty(penalty, fits, slopes);
  const Matrix steps = solver.solve(-right);
  for (Index i = 0; i < steps.cols(); ++i) {
    fits[i]->advance(moments, steps.col(i), slopes[i].mean_residual);
    fits[i]->error =
        rounding(*fits[i], slopes[i].squares) + kEstimateMargin * solver.error_of_step(steps.col(i), right.col(i));
  }
  std::erase_if(jobs, [&](const Refinement& job) {
    return job.regression->error <= allowed * job.regression->largest_term(moments);
  });
}

}  // namespace linreg
