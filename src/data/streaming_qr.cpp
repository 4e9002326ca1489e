#include "data/streaming_qr.hpp"

#include <cmath>

#include "data/triangle_update.hpp"

namespace linreg {
namespace {

/// From this many rows on, reflections take them in faster than rotations do.
constexpr Index kLeastRowsForReflections = 8;

/// The length of (a, b). std::hypot alone would take a third of the time of a row, so it is kept for squares that leave
/// the range of f64.
double length(double a, double b) {
  constexpr double kSafeRange = 1e290;  // Within it, a square that underflows is under the rounding of the other.
  const double squares = a * a + b * b;
  return squares > 1 / kSafeRange && squares < kSafeRange ? std::sqrt(squares) : std::hypot(a, b);
}

}  // namespace

double StreamingQr::size() const { return RowTotals::size(std::sqrt(columns()) * r().cwiseAbs().maxCoeff()); }

StreamingQr StreamingQr::with_height(Index rows) && {
  if (rows == height()) return std::move(*this);
  const Index d = std::min(rows, height()) - 1;
  const Index k = columns() - d;
  StreamingQr other(columns(), rows);
  auto to = RowMatrix::Map(other.triangle.data(), rows, columns());
  to.topRows(d) = r().topRows(d);
  for (Index t = 0; t < k; ++t) to(std::min(d + t, rows - 1), d + t) = r().col(d + t).tail(height() - d).stableNorm();
  static_cast<RowTotals&>(other) = *this;
  return other;
}

/// `lengths` are those of further residuals of the columns past the pivots.
void StreamingQr::add_to_residuals(const Eigen::Ref<const Vector>& lengths) {
  auto last = Vector::Map(triangle.data(), std::ssize(triangle)).tail(lengths.size());
  last = last.binaryExpr(lengths, &length);
}

/// Givens rotations take the row, which is zero before `first`, into the triangle.
void StreamingQr::givens_update(Vector& row, Index first) {
  const Index m = columns();
  double* const z = row.data();
  for (Index i = first, end = pivots(); i < end; ++i) {
    if (z[i] == 0) continue;
    double* const top = &triangle[i * m];
    const double both = length(top[i], z[i]);
    const double cosine = top[i] / both;
    const double sine = z[i] / both;
    top[i] = both;
    for (Index j = i + 1; j < m; ++j) {
      const double above = top[j];
      top[j] = cosine * above + sine * z[j];
      z[j] = cosine * z[j] - sine * above;
    }
  }
  if (is_trapezoid()) add_to_residuals(row.tail(m - pivots()));
}

/// Takes many rows, given as columns, into the triangle by blocks of reflections. Does nothing, and returns false, if
/// that would lose digits.
bool StreamingQr::householder_update(Matrix turned, bool is_triangle, Backend& host) {
  const Index m = columns();
  Vector mine = Vector::Zero(m);
  for (Index i = 0; i < height(); ++i)
    mine.tail(m - i) = mine.tail(m - i).cwiseMax(r().row(i).tail(m - i).transpose().cwiseAbs());
  Vector theirs = Vector::Zero(m);
  for (const auto& row : turned.colwise()) theirs = theirs.cwiseMax(row.cwiseAbs());
  if (!are_balanced(mine, theirs)) return false;
  std::vector<double> grown = triangle;  // The update may be interrupted.
  const Vector left = update_triangle(grown, pivots(), std::move(turned), is_triangle, mine.cwiseMax(theirs), host);
  triangle = std::move(grown);
  add_to_residuals(left);
  return true;
}

void StreamingQr::add(const Eigen::Ref<const Matrix>& rows, Backend& host) {
  const auto s = rows.col(0).array();
  const auto data = rows.rightCols(columns());
  const auto sizes = data.cwiseAbs().rowwise().maxCoeff().array() * s.sqrt().max(1.0);
  check_totals(weight.high + s.sum(), size() + (s > 0).select(sizes, 0.0).sum());
  Vector scratch(columns());
  DoubleDoubles values(columns());
  Indices kept = first_indices(rows.rows() >= kLeastRowsForReflections ? rows.rows() : 0);
  std::erase_if(kept, [&](Index i) { return !(s[i] > 0); });
  const Eigen::ArrayXd weights = s(kept);
  if (weights.size() >= kLeastRowsForReflections && weights.minCoeff() > kSmallestTotal &&
      weights.maxCoeff() <= kMostImbalance * weights.minCoeff()) {
    DoubleDouble total;
    for (const double own : weights) total += DoubleDouble{own};
    Matrix centred = data(kept, Eigen::all).rowwise() - data.row(kept[0]);
    const Eigen::RowVectorXd offsets = (weights / total.high).matrix().transpose() * centred;
    centred = (centred.rowwise() - offsets).array().colwise() * weights.sqrt().eval();
    for (Index j = 0; j < columns(); ++j) values[j] = two_sum(data(kept[0], j), offsets[j]);
    if (!householder_update(centred.transpose(), false, host)) {
      for (const auto& row : centred.rowwise()) givens_update(scratch = row, 0);
    }
    pool_means(values, total, scratch);
    givens_update(scratch, 0);
  } else {
    for (Index i = 0; i < rows.rows(); ++i) {
      if (!(s[i] > 0)) continue;
      for (Index j = 0; j < columns(); ++j) values[j].high = data(i, j);
      pool_means(values, {s[i]}, scratch);
      givens_update(scratch, 0);
    }
  }
  for (Index j = 0; j < columns(); ++j) digits[j].merge(ColumnDigits::of(ref_of(rows), 1 + j, 1));
  for (const double own : s) {
    if (own > 0) totals.merge({1, std::log(own)});
  }
}

void StreamingQr::merge_by_rotations(const StreamingQr& other) {
  Vector row(columns());
  for (Index i = 0; i < height(); ++i) givens_update(row = other.r().row(i), i);
  pool(other, row);
  givens_update(row, 0);
}

void StreamingQr::merge(const StreamingQr& other, Backend& host) {
  if (other.empty()) return;
  check_totals(weight.high + other.weight.high, size() + other.size());
  if (empty()) {
    *this = StreamingQr(other);
    return;
  }
  Vector gap(columns());
  if (height() < kLeastOrderForReflections || !householder_update(other.r().transpose(), true, host))
    return merge_by_rotations(other);
  pool(other, gap);
  givens_update(gap, 0);
}

void StreamingQr::decay(double factor) {
  if (weight.high * factor < kSmallestTotal) {  // No weight is left.
    *this = cleared();
    return;
  }
  weight = weight * factor;
  for (ColumnDigits& own : digits) own.decay(factor);
  totals.log_weights += static_cast<double>(totals.rows) * std::log(factor);
  Vector::Map(triangle.data(), std::ssize(triangle)) *= std::sqrt(factor);
}

}  // namespace linreg
