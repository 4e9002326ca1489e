#include "models/inference/absorbed.hpp"

#include "models/inference/summary.hpp"

namespace linreg {

// Demeaned columns and residuals have means of zero, so the constant's row and column of the middle stay zero.
ClusterMeat cluster_meat(AbsorbedRows& rows, const Projection& projection) {
  const Index d = projection.basis.rows - 1;
  const Index width = projection.width();
  ClusterMeat meat{std::vector<double>(projection.targets * width * width), {static_cast<double>(rows.clusters())}};
  if (width == 1) return meat;
  const DenseMatrix scores =
      rows.cluster_scores(projection.frame, projection.coefficients.block(1, 0, d, projection.targets));
  for (Index t = 0; t < projection.targets; ++t) {
    const DenseMatrix in_basis = product(scores.share(scores.block(t * d, 0, d, scores.cols).transposed()),
                                         projection.basis.block(1, 1, d, width - 1));
    Matrix::Map(&meat.squares[t * width * width], width, width).bottomRightCorner(width - 1, width - 1) =
        to_host(gram_of(in_basis));
  }
  return meat;
}

Summary summarize(RowPasses& passes, AbsorbedRows& absorbed, const Options& options, const SummaryOptions& wanted) {
  const Evidence evidence{
      .rows = &passes, .given_rows = passes.rows().count() - absorbed.singletons(), .absorbed = &absorbed};
  Summary summary = summarize(passes, evidence, options, wanted);
  summary.singletons = absorbed.singletons();
  summary.reasons |= static_cast<Index>(Reason::absorbed);
  summary.within_r_squared = summary.r_squared;
  const double adjustment =
      summary.df_residual > 0 ? static_cast<double>(summary.rows - 1) / summary.df_residual : kUnknown;
  for (Index t = 0; t < passes.rows().y.cols; ++t) {
    // The residual standard deviation, where there is one, stays in range when its square does not.
    const double length = summary.df_residual > 0 ? summary.residual_std[t] * std::sqrt(summary.df_residual)
                                                  : std::sqrt(summary.residual_squares[t]);
    const double total = absorbed.total_length(t);
    const double unexplained = total > 0 ? std::pow(length / total, 2) : kUnknown;
    summary.r_squared[t] = 1 - unexplained;
    summary.adjusted_r_squared[t] = 1 - adjustment * unexplained;
  }
  return summary;
}

}  // namespace linreg
