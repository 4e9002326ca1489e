#include "cpu/filter_bands.hpp"

#include "backend/accuracy.hpp"
#include "base/host_algebra.hpp"

namespace linreg::cpu {
namespace {

/// Within this ratio of eigenvalues, each further rank gains 1.4 digits. Narrower bands would save little rank, and
/// each must be mixed for every penalty.
constexpr double kBandRatio = 2;
/// A band of a panel's columns then stays in the second cache.
constexpr Index kWidestBand = 320;
/// What subtracting one filter from another leaves uncertain.
constexpr double kFilterRounding = 8 * kRoundoff;

/// By Gram-Schmidt with column pivoting. It gives up once a product with the factors would be no cheaper.
void compress(FilterBand& band, Matrix left, bool from_first) {
  const Index penalties = left.cols();
  const Index most = band.count * penalties / (band.count + penalties);
  if (most < 2) return;
  Matrix shapes(band.count, most);
  Matrix mixtures(most, penalties);
  Index rank = 0;
  double rounding = 0;
  if (from_first) {
    shapes.col(0) = left.col(0);
    mixtures.row(rank++).setOnes();
    left.colwise() -= shapes.col(0);
    rounding = kFilterRounding * shapes.col(0).norm();
  }
  const Eigen::RowVectorXd allowed = kContractError * left.colwise().norm().array() + rounding;
  for (Index pivot = 0; left.colwise().norm().cwiseQuotient(allowed).maxCoeff(&pivot) > 1; ++rank) {
    if (rank == most) return;
    shapes.col(rank) = left.col(pivot).normalized();
    for (Index l = 0; l < penalties; ++l) {
      mixtures(rank, l) = shapes.col(rank).dot(left.col(l));
      left.col(l) -= mixtures(rank, l) * shapes.col(rank);
    }
  }
  band = {band.first, band.count, rank, to_vector(shapes.leftCols(rank)), to_vector(mixtures.topRows(rank))};
}

}  // namespace

std::vector<FilterBand> split_into_bands(const MatrixRef& filters, bool from_first) {
  const auto all = Matrix::Map(filters.data, filters.rows, filters.cols);
  std::vector<FilterBand> bands;
  for (Index first = 0, count = 1; first < all.rows(); first += std::exchange(count, 1)) {
    while (first + count < all.rows() && count < kWidestBand &&
           is_within(all(first + count, 0) / all(first, 0), kBandRatio))
      ++count;
    FilterBand band{first, count, all.cols(), {}, {}};
    compress(band, all.middleRows(first, count), from_first);
    const bool joins = band.mixtures.empty() && !bands.empty() && bands.back().mixtures.empty() &&
                       bands.back().count + count <= kWidestBand;
    joins ? void(bands.back().count += count) : bands.push_back(std::move(band));
  }
  for (FilterBand& band : bands) {
    if (band.mixtures.empty()) band.shapes = to_vector(all.middleRows(band.first, band.count));
  }
  return bands;
}

}  // namespace linreg::cpu
