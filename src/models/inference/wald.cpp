// In the summary's basis B, the restricted sums R c have the covariance unit^2 A M A^T, where A = R B and M is the
// middle. Forming that would square the condition of A. So A^T = Q T, and with the misses e = T^-T (R c - values) /
// unit, the statistic is e^T (Q^T M Q)^-1 e.
#include "models/inference/wald.hpp"

#include "backend/algebra.hpp"
#include "base/errors.hpp"
#include "data/lease.hpp"
#include "models/inference/distributions.hpp"

namespace linreg {
namespace {

/// In elimination, what is left of a number under this share of it is rounding.
constexpr double kLeastRemainder = 1e-12;
/// A restriction is estimable if its product with the relations among the columns cancels to this share, which is R's
/// tolerance for dependence.
constexpr double kMostBreach = 1e-7;
/// As in the summary's own F test: a pivot under this share of the largest variance is rounding.
constexpr double kLeastPivot = 1e-12;

/// Drops those that follow from the ones before them, by Gaussian elimination. Zeros cost nothing, and units do not
/// matter.
void drop_redundant(Restrictions& restrictions) {
  Restrictions kept;
  std::vector<std::pair<Index, std::vector<double>>> pivots;
  for (std::vector<double>& given : restrictions) {
    std::vector<double> row = given;
    for (const auto& [column, pivot] : pivots) {
      const double share = row[column] / pivot[column];
      for (std::size_t j = 0; j < row.size() && share != 0; ++j) {
        const double left = row[j] - share * pivot[j];
        row[j] = std::abs(left) > kLeastRemainder * std::abs(row[j]) ? left : 0;
      }
    }
    const auto largest = std::ranges::max_element(row.begin(), row.end() - 1, {}, [](double v) { return std::abs(v); });
    if (*largest == 0 && row.back() != 0) fail(ErrorCode::invalid_argument, "the restrictions contradict each other");
    if (*largest == 0) continue;
    const Index column = largest - row.begin();
    pivots.emplace_back(column, std::move(row));
    kept.push_back(std::move(given));
  }
  if (kept.empty()) fail(ErrorCode::invalid_argument, "the restrictions are all zero, and so restrict nothing");
  restrictions = std::move(kept);
}

/// Each restriction as a column like z = [1, x - centre] in Uncertainty.
Matrix centred(const Restrictions& restrictions, const std::vector<double>& centre) {
  const Index d = std::ssize(centre);
  Matrix z(1 + d, restrictions.size());
  for (Index i = 0; i < z.cols(); ++i) {
    const std::vector<double>& row = restrictions[i];
    z.col(i) << row[d], Vector::Map(row.data(), d) - row[d] * Vector::Map(centre.data(), d);
  }
  return z;
}

bool are_estimable(const Matrix& z, const std::vector<double>& outside) {
  if (outside.empty()) return true;
  const auto relations = Vector::Map(outside.data(), z.rows());
  return ((z.transpose() * relations).array().abs() <=
          kMostBreach * (z.cwiseAbs().transpose() * relations.cwiseAbs()).array())
      .all();
}

/// R c - values, as a row.
Matrix misses_of(const Restrictions& restrictions, const Summary& summary, Index target) {
  const Index d = features_of(summary);
  Matrix misses(1, restrictions.size());
  for (Index i = 0; i < misses.cols(); ++i) {
    const std::vector<double>& row = restrictions[i];
    DoubleDouble miss = two_product(row[d], summary.intercepts[target]) - DoubleDouble{row.back()};
    for (Index j = 0; j < d; ++j) {
      if (row[j] != 0) miss += two_product(row[j], summary.coefficients[target * d + j]);
    }
    misses(0, i) = rounded(miss);
  }
  return misses;
}

/// NaN if the covariance of the restricted sums is not positive definite.
double wald_statistic(const Summary& summary, Index target, const Matrix& z, Matrix misses) {
  const Uncertainty& parts = summary.uncertainty;
  const Index width = std::ssize(parts.basis) / z.rows();
  if (z.cols() > width) return kUnknown;
  const std::unique_ptr<Backend> host = make_host_backend(Lease::threads_of(Device()));
  Indices involved;
  for (Index j = 0; j < z.rows(); ++j) {
    if (!z.row(j).isZero(0)) involved.push_back(j);
  }
  const DenseMatrix basis = upload(*host, Matrix::Map(parts.basis.data(), z.rows(), width)(involved, Eigen::all));
  const DenseMatrix q = product(transposed(basis), upload(*host, z(involved, Eigen::all)));
  const Vector lengths = map_of(q).colwise().stableNorm();
  map_of(q).array().rowwise() /= lengths.array().transpose();
  misses.array() /= lengths.array().transpose();
  const DenseMatrix t = qr_triangle(copy_of(q));
  host->trsm(ref_of(misses), t);
  misses /= parts.units[target];
  if (parts.middles.empty()) return misses.squaredNorm();

  host->trsm(q, t);
  const auto middle = Matrix::Map(&parts.middles[target * width * width], width, width);
  const DenseMatrix inner = product(transposed(q), product(lend(*host, middle), q));
  // Decay makes some variances tiny and leaves them accurate, so there each pivot is measured against its own.
  Eigen::ArrayXd variances = map_of(inner).diagonal();
  if (!has_reason(summary.reasons, Reason::decayed)) variances = middle.diagonal().maxCoeff();
  const DenseMatrix root = cholesky(inner);
  if (!(map_of(root).diagonal().array().square() > kLeastPivot * variances).all()) return kUnknown;
  host->trsm(ref_of(misses), root);
  return misses.squaredNorm();
}

}  // namespace

JointTest wald_test(const Summary& summary, Restrictions restrictions, Index target) {
  const Index d = features_of(summary);
  const auto has = [&](Reason reason) { return has_reason(summary.reasons, reason); };
  if (std::ranges::any_of(restrictions, [&](const std::vector<double>& row) { return row[d] != 0; })) {
    if (has(Reason::no_intercept))
      fail(ErrorCode::invalid_argument, "a restriction involves the intercept, but none was fitted");
    if (has(Reason::absorbed))
      fail(ErrorCode::invalid_argument, "a restriction involves the intercept, which the categories have absorbed");
  }
  drop_redundant(restrictions);
  // Version 0.1 stored no `df_test`.
  JointTest test{kUnknown, kUnknown, static_cast<double>(restrictions.size()),
                 summary.df_test != 0 ? summary.df_test : summary.df_residual};
  const auto fails_for = [&](Reason reason, bool applies) {
    if (applies) test.reasons = static_cast<Index>(reason);
    return applies;
  };
  for (const Reason reason : {Reason::penalised, Reason::one_cluster, Reason::full_leverage}) {
    if (fails_for(reason, has(reason))) return test;
  }
  if (fails_for(Reason::no_residual_df, !(summary.df_residual > 0))) return test;
  if (fails_for(Reason::few_clusters, has(Reason::few_clusters) && test.df_numerator > test.df_denominator))
    return test;
  const Matrix z = centred(restrictions, summary.uncertainty.centre);
  if (fails_for(has(Reason::faded_column) ? Reason::faded_column : Reason::dependent_columns,
                !are_estimable(z, summary.uncertainty.outside))) {
    return test;
  }
  test.f_statistic = wald_statistic(summary, target, z, misses_of(restrictions, summary, target)) / test.df_numerator;
  fails_for(Reason::singular_covariance, std::isnan(test.f_statistic));
  test.p_value = f_tail(test.f_statistic, test.df_numerator, test.df_denominator);
  return test;
}

}  // namespace linreg
