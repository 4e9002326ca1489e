// The middle of the cluster-robust sandwich (Liang and Zeger, 1986), in one way or two (Cameron, Gelbach and Miller,
// 2011).
#pragma once

#include "data/row_passes.hpp"

namespace linreg {

struct ClusterMeat {
  /// For each target in turn, the sum over clusters of u^T u, where u is the sum of q s r over a cluster's rows. The
  /// lower triangle of each square counts. For two ways, it is the sum of theirs less that of their intersections.
  std::vector<double> squares;
  std::vector<double> counts;  ///< Of the clusters that have weight, in each way.
};

/// One pass, over the rows in the order of their labels; or three, if they have second labels.
ClusterMeat cluster_meat(RowPasses& passes, const Projection& projection);

/// What `cluster_meat` asks of the other ranks.
Responder cluster_pass();

}  // namespace linreg
