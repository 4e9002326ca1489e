// The pass that scores every penalty and target of a ridge path, in memory that does not grow with the rows.
#pragma once

#include "backend/dense_matrix.hpp"
#include "backend/frame.hpp"

namespace linreg {

/// For each row z = [1 x], as the frame sees it and unweighted, and each penalty l and target t:
///
///   q = z basis,   f = sum_j q_j filters(j, l) products(j, t),   g = sum_j q_j^2 filters(j, l).
///
/// The matrices are packed. Filters are positive, and fall as l grows. The pass is fastest where their rows are sorted.
struct RidgePath {
  /// What a row's error is.
  enum class Kind {
    residual,  ///< y - f.
    left_out,  ///< (y - f) / (1 - s g), its error when it is left out of the fit (Allen, 1974).
    dual,      ///< f / g. The rows are eigenvectors of the rows' Gram matrix: q = x, and there is no basis and no y.
  };

  Kind kind = Kind::left_out;
  Frame frame{0};
  DenseMatrix basis{}, filters{}, products{};

  auto tie() { return std::tie(kind, frame, basis, filters, products); }
  [[nodiscard]] Index width() const { return filters.rows; }
  [[nodiscard]] Index penalties() const { return filters.cols; }
  [[nodiscard]] Index targets() const { return products.cols; }
};

/// What divides the error of a row of weight s.
LINREG_HOST_DEVICE inline double divisor_of(RidgePath::Kind kind, double s, double g) {
  return kind == RidgePath::Kind::dual ? g : kind == RidgePath::Kind::left_out ? 1 - s * g : 1;
}

struct PathErrors {
  std::vector<double> sums;  ///< The weighted sum of squared errors: for each penalty, one for each target.
  /// The sum of 1 / divisor^2 at the first penalty, over the rows that have weight. It shows what cancellation has
  /// cost.
  double magnification = 0;

  auto tie() { return std::tie(sums, magnification); }
  void merge(const PathErrors& other) {
    sums.resize(std::max(sums.size(), other.sums.size()));
    for (std::size_t i = 0; i < other.sums.size(); ++i) sums[i] += other.sums[i];
    magnification += other.magnification;
  }
};

}  // namespace linreg
