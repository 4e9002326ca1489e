// The middle of the cluster-robust sandwich (Liang and Zeger, 1986).
#pragma once

#include "data/row_passes.hpp"

namespace linreg {

struct ClusterMeat {
  /// For each target in turn, the sum over clusters of u^T u, where u is the sum of q s r over a cluster's rows. The
  /// lower triangle of each square counts. It is empty until a cluster is added.
  std::vector<double> squares;
  Index clusters = 0;  ///< That have weight.

  auto tie() { return std::tie(squares, clusters); }
};

/// One pass, over the rows in the order of their labels.
ClusterMeat cluster_meat(RowPasses& passes, const Projection& projection);

/// What `cluster_meat` asks of the other ranks.
std::span<const Responder> cluster_passes();

}  // namespace linreg
