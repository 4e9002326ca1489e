#include "solve/measured_errors.hpp"

#include <algorithm>

#include "backend/accuracy.hpp"

namespace linreg {
namespace {

/// The root mean square of so many products is under a third of the length for one fit in a thousand or fewer. That
/// length is itself several times the error of any term, unless all of it is in one.
constexpr Index kErrorProbes = 7;
constexpr double kErrorProbeMargin = 3;
/// On embeddings of hundreds to thousands of columns, the measured bound is about this many times under the estimate.
constexpr double kUsualGainOfMeasuring = 16;
/// The passes must promise to save this many times their own work, to repay their risk.
constexpr double kLeastReturnOfMeasuring = 1.5;

bool repays_measuring(const Passes& passes, const Moments& moments, std::span<const Refinement> jobs, double allowed) {
  const double reading = passes.backend().gram_rates().reading;
  const auto work_of_step = [&](Index fits) {
    return std::min(kPlainWork * static_cast<double>(moments.targets()), kCompensatedWork * static_cast<double>(fits));
  };
  const Index hopeless = std::ranges::count_if(jobs, [&](const Refinement& job) {
    return !(job.regression->error <= kUsualGainOfMeasuring * allowed * job.regression->largest_term(moments));
  });
  // The targets of the jobs are columns of the pass too.
  const double width = 1 + static_cast<double>(jobs.size()) / static_cast<double>(moments.features);
  return work_of_step(std::ssize(jobs)) - work_of_step(hopeless) >=
         kLeastReturnOfMeasuring * (reading + width * kCompensatedWork * (kErrorProbes + 1));
}

/// The product of each job's step with each column of Z, up to its sign. It has a row for each job.
Matrix products_with_steps(Passes& passes, const Moments& moments, std::span<const Refinement> jobs,
                           const MinimumNormMap& penalty, const Matrix& z) {
  const Indices& columns = jobs[0].solver->columns();
  const Matrix v = jobs[0].solver->solve(z);
  // Each combination is the centred X v. The targets are among its terms only to be multiplied by it.
  Combinations fitted;
  for (const auto& probe : v.colwise()) {
    const Index constant = std::ssize(fitted.columns);
    fitted.columns.push_back(0);
    fitted.coefficients.emplace_back();
    for (Index i = 0; i < probe.size(); ++i) {
      fitted.columns.push_back(1 + columns[i]);
      fitted.coefficients.push_back({probe[i]});
      fitted.coefficients[constant] -= moments.centre(columns[i]) * probe[i];
    }
    for (const Refinement& job : jobs) fitted.columns.push_back(1 + job.regression->target);
    fitted.coefficients.resize(fitted.columns.size());
    fitted.starts.push_back(std::ssize(fitted.columns));
  }
  const DoubleDoubles sums = passes.exact_gradient(unshifted(moments.frame), fitted);

  Matrix on_w(v.rows(), v.cols());  // H v, with the digits that the Gram matrix lacks.
  Matrix products(jobs.size(), v.cols());
  for (Index c = 0; c < v.cols(); ++c) {
    const Index constant = fitted.starts[c];
    const auto centred = [&](Index term) {
      return sums[constant + 1 + term] - moments.centre(fitted.columns[constant + 1 + term] - 1) * sums[constant];
    };
    DoubleDoubles slope(v.rows());
    for (Index i = 0; i < v.rows(); ++i) slope[i] = centred(i);
    penalty.add_penalty_slope(to_double_doubles(Vector(v.col(c))), slope);
    on_w.col(c) = rounded(slope);
    for (Index t = 0; t < products.rows(); ++t) products(t, c) = rounded(centred(v.rows() + t));
  }
  for (Index t = 0; t < products.rows(); ++t) products.row(t) -= rounded(jobs[t].regression->w).transpose() * on_w;
  return products;
}

}  // namespace

void measure_errors(Passes& passes, const Moments& moments, std::vector<Refinement>& jobs,
                    const MinimumNormMap& penalty, double allowed) {
  if (jobs.empty() || penalty.kept().empty() || !passes.has_rows() || passes.rows().x.is_sparse() ||
      !repays_measuring(passes, moments, jobs, allowed))
    return;
  const TriangularFactor& solver = *jobs[0].solver;
  const Indices& columns = solver.columns();
  // The contract's own peaks are several times the typical sizes that stand for them elsewhere.
  const std::vector<double> largest = passes.scan();
  const auto peak = [&](Index j) { return largest[1 + j] * moments.scale(j); };
  const Vector peaks = Vector::NullaryExpr(std::ssize(columns), [&](Index i) { return peak(columns[i]); });

  Matrix z(peaks.size(), kErrorProbes + 1);
  passes.host().run(unified::Probes{ref_of(z)});
  z.array().colwise() *= peaks.array();
  for (Index i = 0; i < z.rows(); ++i) z(i, kErrorProbes) = rounded(moments.centre(columns[i]));  // For the intercept.
  const Matrix products = products_with_steps(passes, moments, jobs, penalty, z);
  if (!products.allFinite()) return;

  for (Index t = 0; t < products.rows(); ++t) {
    Regression& fit = *jobs[t].regression;
    const Vector w = rounded(fit.w);
    const double measured = std::max(products.row(t).head(kErrorProbes).stableNorm() / std::sqrt(double{kErrorProbes}),
                                     std::abs(products(t, kErrorProbes)));
    // The intercept also has the rounding of the means, which no step of the slopes shows.
    const double of_means =
        normal_equations_error(moments.roundoff / std::sqrt(moments.weight), moments.norm[fit.target],
                               w.cwiseProduct(moments.norm(columns)).norm());
    const double share =
        (kErrorProbeMargin * measured + kEstimateMargin * of_means) /
        std::max({peak(fit.target), std::abs(fit.b.high), w.cwiseProduct(peaks).lpNorm<Eigen::Infinity>()});
    if (share <= allowed) fit.error = share * fit.largest_term(moments);
  }
  std::erase_if(jobs, [&](const Refinement& job) {
    return job.regression->error <= allowed * job.regression->largest_term(moments);
  });
}

}  // namespace linreg
