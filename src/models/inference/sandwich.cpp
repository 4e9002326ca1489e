#include "models/inference/sandwich.hpp"

#include "data/checks.hpp"
#include "models/inference/absorbed.hpp"
#include "models/inference/clusters.hpp"
#include "models/inference/serial.hpp"

namespace linreg {

Sandwich::Sandwich(RowPasses& rows, const Projection& projection, const SummaryOptions& wanted, double n,
                   double df_residual, AbsorbedRows* absorbed)
    : df(df_residual) {
  const Covariance kind = wanted.covariance;
  if (kind == Covariance::hac) lags = choose_lags(wanted.lags, static_cast<Index>(n));
  const Index width = projection.width();
  check_memory(4 * static_cast<double>(projection.targets * width * width), rows.rows());
  double correction = kind == Covariance::hc1 || kind == Covariance::hac ? n / df_residual : 1;
  if (std::isnan(df_residual)) {
    correction = kUnknown;
  } else if (kind == Covariance::cluster) {
    // The pairs of two ways may be as many as the rows, and so have no table of their own.
    const bool has_table = absorbed != nullptr && wanted.second_clusters.count == 0;
    ClusterMeat meat = has_table ? cluster_meat(*absorbed, projection) : cluster_meat(rows, projection);
    if (absorbed != nullptr) df_residual += static_cast<double>(absorbed->nested_parameters());
    cluster_counts = meat.counts;
    const double clusters = std::ranges::min(meat.counts);
    df = clusters > 1 ? clusters - 1 : kUnknown;
    correction = clusters / df * (n - 1) / df_residual;
    middles = std::move(meat.squares);
  } else if (kind == Covariance::hac) {
    SerialSums sums = serial_sums(rows, projection, lags);
    middles = std::move(sums.meat);
    differences = std::move(sums.differences);
  } else {
    const int leverage_power = kind == Covariance::hc2 ? 1 : kind == Covariance::hc3 ? 2 : 0;
    middles = to_vector(map_of(fetch(rows.robust_meat(projection, leverage_power))));
  }
  middles.resize(projection.targets * width * width);
  for (Index t = 0; t < projection.targets; ++t) {
    auto middle = Matrix::Map(&middles[t * width * width], width, width);
    middle = Matrix(middle.selfadjointView<Eigen::Lower>()) * correction;
  }
}

std::span<const Responder> summary_passes() {
  static const std::array kPasses{cluster_pass(), serial_pass()};
  return kPasses;
}

}  // namespace linreg
