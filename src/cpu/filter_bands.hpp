// The filters 1 / (s_j + penalty_l) of a ridge path form a Cauchy matrix. Over eigenvalues s_j that lie close together
// it has a low numerical rank, however many penalties there are (Beckermann and Townsend, 2017). So a few products with
// each band of eigenvectors serve all penalties.
#pragma once

#include <vector>

#include "backend/matrix_ref.hpp"

namespace linreg::cpu {

/// Consecutive rows of the filters, as the product of `shapes` and `mixtures`. Both are column-major.
struct FilterBand {
  Index first, count, rank;
  std::vector<double> shapes;    ///< count x rank.
  std::vector<double> mixtures;  ///< rank x penalties. If it is empty, the shapes are the filters themselves.
};

/// Each filter is kept to eleven digits. With `from_first`, it is its difference from the first filter that is kept so,
/// which leaves a residual its digits however well the first penalty fits.
std::vector<FilterBand> split_into_bands(const MatrixRef& filters, bool from_first);

}  // namespace linreg::cpu
